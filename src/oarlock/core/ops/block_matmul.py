"""Matmul by a weight of few bits, with a scale and a zero point for each block of a column."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import FLOAT32, Array, TensorType, differ
from oarlock.errors import OperandError


def unpacked(packed: Array, bits: int) -> Array:
    """The numbers in the bytes of the last axis. A byte's low bits come first."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    return np.asarray(packed[..., None] >> shifts & (2**bits - 1)).reshape(*packed.shape[:-1], -1)


@frozen
class BlockMatMul(Op):
    """(a [..., depth], bytes [column, block, byte], scales, zero points) → a @ the weight.

    Scales and zero points are float32, of shape [column, block]. The last block may be partial.
    """

    bits: int
    depth: int

    def infer(self, a: TensorType, packed: TensorType, *by_block: TensorType) -> TensorType:
        if a.dtype != FLOAT32 or a.rank < 2 or differ(a.shape[-1], self.depth):
            raise OperandError(f"expected rows of {self.depth} in float32, got {a}")
        return TensorType(FLOAT32, (*a.shape[:-1], packed.shape[0]))

    def compute(self, a: Array, packed: Array, scales: Array, zeros: Array) -> Array:
        blocks = (unpacked(packed, self.bits) - zeros[..., None]) * scales[..., None]
        return np.asarray(a @ blocks.reshape(len(packed), -1)[:, : self.depth].T)

    def flops(self, operands: Sequence[TensorType], result: TensorType) -> int:
        return 2 * (result.size or 0) * self.depth
