"""Between float32 and bfloat16."""

from __future__ import annotations

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import BFLOAT16, FLOAT32, Array, TensorType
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


def widened(stored: Array) -> Array:
    """Floats of any width as float32."""
    if stored.dtype != BFLOAT16:
        return stored.astype(FLOAT32, copy=False)
    return np.asarray(np.left_shift(stored.view(np.uint16), 16, dtype=np.uint32).view(FLOAT32))


@frozen
class Widen(Op):
    """(x), which is stored in 16 bits → the same numbers in float32."""

    def infer(self, x: TensorType) -> TensorType:
        if x.dtype not in (BFLOAT16, np.float16):
            raise OperandError(f"expected floats of 16 bits, got {x}")
        return TensorType(FLOAT32, x.dims)

    def compute(self, x: Array) -> Array:
        return widened(x)
