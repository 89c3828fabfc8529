"""Ops on packed sequences: rows back to back, and int64 offsets that say where each starts."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from oarlock import limits
from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import INT64, Array, Dim, TensorType, check_dtypes
from oarlock.errors import OperandError


def count_sequences(offsets: TensorType, rows: Dim = None) -> Dim:
    """How many sequences `offsets` describes. Known contents are checked, against `rows` too."""
    if offsets.dtype != INT64 or offsets.rank != 1:
        raise OperandError(f"offsets are int64 of rank 1, got {offsets}")
    size, known = offsets.shape[0], offsets.constant
    if size == 0:
        raise OperandError("expected a ragged tensor, got a plain one")
    if known is not None:
        if known[0] != 0 or (known[1:] < known[:-1]).any():
            raise OperandError(f"offsets start at 0 and never decrease, got {known}")
        if rows is not None and known[-1] != rows:
            raise OperandError(f"the offsets end at {known[-1]}, but there are {rows} rows")
    return None if size is None else size - 1


class Schedule(NamedTuple):
    """An order in which to step through all sequences at once. Unfinished ones come first."""

    order: Array  # the sequences, longest first
    rows: Array  # every row, step by step
    steps: list[slice]  # each step's part of `rows`


def schedule(offsets: Array, reverse: bool = False) -> Schedule:
    lengths = np.diff(offsets)
    order = np.argsort(-lengths, kind="stable")
    going = len(lengths) - np.cumsum(np.bincount(lengths))[:-1]
    ends = np.cumsum(going)
    step = np.repeat(np.arange(len(going)), going)
    sequence = order[np.arange(len(step)) - (ends - going)[step]]
    rows = offsets[sequence + 1] - 1 - step if reverse else offsets[sequence] + step
    return Schedule(order, rows, list(map(slice, (ends - going).tolist(), ends.tolist())))


@frozen
class SegmentIds(Op):
    """(offsets) → for each row, the number of its sequence."""

    def infer(self, offsets: TensorType) -> TensorType:
        count_sequences(offsets)
        if offsets.constant is None:
            return TensorType(INT64, (None,))
        rows = int(offsets.constant[-1])
        limits.TENSOR_BYTES.check(rows * INT64.itemsize, "a ragged tensor")
        return TensorType(INT64, (rows,))

    def compute(self, offsets: Array) -> Array:
        return np.repeat(np.arange(len(offsets) - 1, dtype=INT64), np.diff(offsets))


@frozen
class SegmentReduce(Op):
    """(x, offsets) → one row for each sequence. An empty sequence gives zeros."""

    kind: Literal["sum", "max"]

    @property
    def name(self) -> str:
        return f"segment_{self.kind}"

    def infer(self, x: TensorType, offsets: TensorType) -> TensorType:
        if not x.rank:
            raise OperandError(f"expected rows, got {x}")
        count = count_sequences(offsets, x.shape[0])
        return TensorType(check_dtypes(x, kinds="if"), (count, *x.shape[1:]))

    def compute(self, x: Array, offsets: Array) -> Array:
        filled = offsets[1:] > offsets[:-1]
        result = np.zeros((len(filled), *x.shape[1:]), x.dtype)
        if filled.any():
            combine = np.add if self.kind == "sum" else np.maximum
            result[filled] = combine.reduceat(x, offsets[:-1][filled], axis=0)
        return result
