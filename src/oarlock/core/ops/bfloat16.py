"""The precision of bfloat16, in float32 tensors."""

from __future__ import annotations

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import FLOAT32, Array, TensorType
from oarlock.errors import OperandError


@frozen
class RoundToBfloat16(Op):
    """(x) → the nearest number that bfloat16 holds, ties to even; or the next one toward zero."""

    truncates: bool

    def infer(self, x: TensorType) -> TensorType:
        if x.dtype != FLOAT32:
            raise OperandError(f"expected float32, got {x}")
        return TensorType(FLOAT32, x.dims)

    def compute(self, x: Array) -> Array:
        # A bfloat16 is the upper half of a float32.
        bits = np.atleast_1d(x).view(np.uint32)
        if not self.truncates:
            bits = bits + (0x7FFF + (bits >> 16 & 1))
        return np.where(np.isnan(x), x, (bits & 0xFFFF0000).view(FLOAT32).reshape(x.shape))
