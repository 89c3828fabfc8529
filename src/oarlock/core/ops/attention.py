"""Scaled dot-product attention with no mask."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.ops.reduction import Softmax
from oarlock.core.types import FLOAT32, Array, TensorType, differ
from oarlock.errors import OperandError

_ROWS = 256  # queries whose scores are held at a time


@frozen
class FullAttention(Op):
    """(queries, keys, values), all [token, head, size] → the same. Each token sees them all."""

    def infer(self, queries: TensorType, *others: TensorType) -> TensorType:
        for x in (queries, *others):
            if x.dtype != FLOAT32 or x.rank != 3 or any(map(differ, x.shape, queries.shape)):
                raise OperandError(f"cannot attend with {[queries, *others]}")
        return TensorType(FLOAT32, queries.shape)

    def compute(self, queries: Array, keys: Array, values: Array) -> Array:
        result, scale = np.empty_like(queries), queries.shape[2] ** -0.5
        for head in range(queries.shape[1]):
            for rows in (slice(start, start + _ROWS) for start in range(0, len(queries), _ROWS)):
                scores = queries[rows, head] @ keys[:, head].T * scale
                result[rows, head] = Softmax(1).compute(scores) @ values[:, head]
        return result

    def flops(self, operands: Sequence[TensorType], result: TensorType) -> int:
        return 4 * (result.size or 0) * (result.shape[0] or 0)
