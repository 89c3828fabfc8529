"""A KV cache, and attention over it.

A cache is [entry, 2, KV head, size]: a key and a value for each token. Entries are only appended,
and the sequences of a batch share them. `previous` links each entry to the one before it in its
sequence, or is -1. So nothing is padded, and no shape depends on how long a sequence has become.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock import limits
from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.ops.reduction import Softmax
from oarlock.core.types import FLOAT32, INT64, Array, TensorType, differ
from oarlock.errors import OperandError

BAD_LINK = "entry {} is out of range for {}"
_LEAST_GROWTH = 1024  # rows


@frozen
class Reserve(Op):
    """(length, *buffers) → the buffers, with at least that many rows. New rows are zeros.

    They double when they grow, so that appending seldom copies or changes a shape.
    """

    folds_early = False

    def infer(self, length: TensorType, *buffers: TensorType) -> tuple[TensorType, ...]:
        return tuple(TensorType(x.dtype, (None, *x.shape[1:])) for x in buffers)

    def compute(self, length: Array, *buffers: Array) -> Any:
        if length.item() > (rows := min(map(len, buffers))):
            rows = max(length.item(), 2 * rows, rows + _LEAST_GROWTH)
            row_bytes = sum(x.itemsize * int(np.prod(x.shape[1:])) for x in buffers)
            limits.check_tensor(rows * row_bytes, "a growing cache")
            buffers = tuple(_grown(x, rows) for x in buffers)
        return buffers if len(buffers) > 1 else buffers[0]


def _grown(x: Array, rows: int) -> Array:
    # Its pages come as they are used.
    larger = np.zeros((max(rows, len(x)), *x.shape[1:]), x.dtype)
    larger[: len(x)] = x
    return larger


@frozen
class CachedAttention(Op):
    """(queries [row, head, size], cache, previous, lasts [row]) → [row, head, size].

    A row sees its entry in `lasts`, and all that lead up to it. Neighboring heads share a KV head.
    """

    def infer(
        self, queries: TensorType, cache: TensorType, previous: TensorType, lasts: TensorType
    ) -> TensorType:
        (rows, heads, size), (entries, pair, kv_heads, kv_size) = queries.shape, cache.shape
        if (
            [x.dtype for x in (queries, cache, previous, lasts)] != [FLOAT32] * 2 + [INT64] * 2
            or not (heads and kv_heads and size)
            or heads % kv_heads
            or (pair, kv_size, previous.rank, lasts.rank) != (2, size, 1, 1)
            or differ(previous.size, entries)
            or differ(lasts.size, rows)
        ):
            raise OperandError(f"cannot attend with {[queries, cache, previous, lasts]}")
        return TensorType(FLOAT32, queries.shape)

    def compute(self, queries: Array, cache: Array, previous: Array, lasts: Array) -> Array:
        kv_heads, size = cache.shape[2:]
        links, result = previous.tolist(), np.empty_like(queries)
        for row, last in enumerate(lasts.tolist()):
            keys, values = cache[_leading_to(last, links)].transpose(1, 2, 0, 3)
            scores = queries[row].reshape(kv_heads, -1, size) @ keys.swapaxes(1, 2)
            result[row] = (Softmax(2).compute(scores * size**-0.5) @ values).reshape(-1, size)
        return result


def _leading_to(entry: int, previous: list[int]) -> list[int]:
    entries, bound = list[int](), len(previous)
    while entry != -1 or not entries:
        if not 0 <= entry < bound:  # Links only lead back, so the walk ends.
            raise OperandError(BAD_LINK.format(entry, bound))
        entries.append(entry)
        entry, bound = previous[entry], entry
    return entries
