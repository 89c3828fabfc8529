"""Matrix multiplication."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import Array, TensorType, broadcast, check_dtypes, differ
from oarlock.errors import OperandError


@frozen
class MatMul(Op):
    """(a, b), both of rank 2 or more; leading axes broadcast."""

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        left, right = a.shape, b.shape
        if len(left) < 2 or len(right) < 2 or differ(left[-1], right[-2]):
            raise OperandError(f"cannot multiply {a} by {b}")
        dims = (*broadcast(left[:-2], right[:-2]), left[-2], right[-1])
        return TensorType(check_dtypes(a, b, kinds="iufc"), dims)

    def compute(self, a: Array, b: Array) -> Any:
        return np.matmul(a, b)

    def flops(self, operands: Sequence[TensorType], result: TensorType) -> int:
        return 2 * (result.size or 0) * (operands[0].shape[-1] or 0)
