"""A fully connected layer whose weight stays as a checkpoint stores it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.ops.bfloat16 import widened
from oarlock.core.types import FLOAT32, Array, TensorType, differ
from oarlock.errors import OperandError

HADAMARD_SIZE = 64
_HADAMARD = reduce(np.kron, [np.array([[1, 1], [1, -1]], FLOAT32)] * 6)


@frozen
class Linear(Op):
    """(x [row, depth], weight [column, depth]) → x @ weight.T in float32.

    The weight is bfloat16, float16 or float32.
    """

    is_sensitive: bool = False  # if so, int8 leaves it in float

    def infer(self, x: TensorType, weight: TensorType) -> TensorType:
        if x.dtype != FLOAT32 or x.rank != 2 or differ(x.shape[1], weight.shape[1]):
            raise OperandError(f"cannot multiply {x} by the transpose of {weight}")
        return TensorType(FLOAT32, (x.shape[0], weight.shape[0]))

    def compute(self, x: Array, weight: Array) -> Array:
        return np.asarray(x @ widened(weight).T)

    def flops(self, operands: Sequence[TensorType], result: TensorType) -> int:
        return 2 * (result.size or 0) * (operands[1].shape[1] or 0)


@frozen
class Hadamard(Op):
    """(x [row, depth], signs) → the Walsh-Hadamard transform of each block of x * signs.

    Rows are first padded with zeros to the length of `signs`, which is whole blocks. Transforming
    both of a matmul's operands multiplies its result by the size of a block.
    """

    def infer(self, x: TensorType, signs: TensorType) -> TensorType:
        (rows, depth), (padded,) = x.shape, signs.shape
        if padded is None or padded % HADAMARD_SIZE or (depth or 0) > padded:
            raise OperandError(f"cannot transform {x} with the signs {signs}")
        return TensorType(FLOAT32, (rows, padded))

    def compute(self, x: Array, signs: Array) -> Array:
        if x.shape[1] < len(signs):
            x = np.pad(x, [(0, 0), (0, len(signs) - x.shape[1])])
        return np.asarray((x * signs).reshape(-1, HADAMARD_SIZE) @ _HADAMARD).reshape(x.shape)
