"""Random numbers."""

from __future__ import annotations

from typing import Literal

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.ops.shape import Expand
from oarlock.core.types import Array, DType, TensorType


@frozen
class Random(Op):
    """(shape) → float32 or float64 draws, uniform in [0, 1) or standard normal.

    A seed other than 0 gives the same numbers on every run.
    """

    distribution: Literal["uniform", "normal"]
    dtype: DType
    seed: int = 0
    deterministic = False

    def infer(self, shape: TensorType) -> TensorType:
        return Expand().infer(TensorType(self.dtype, ()), shape)

    def compute(self, shape: Array) -> Array:
        generator = np.random.default_rng(abs(self.seed) or None)
        draw = generator.random if self.distribution == "uniform" else generator.standard_normal
        return np.asarray(draw(shape.ravel().tolist(), self.dtype))
