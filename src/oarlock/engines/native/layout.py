"""Allocates a segment's tensors. A concat's inputs are written straight into its output."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from oarlock.core.graph import Node, Value
from oarlock.core.ops.slicing import Concat
from oarlock.core.types import DType
from oarlock.engines.native.base.sizes import Sizes
from oarlock.engines.native.base.views import View
from oarlock.engines.native.schedule.launches import Launches

_DEEPEST_CONCATS = 8


class _Slice(NamedTuple):
    """A value's position inside a concat's output, where that is static."""

    whole: Value
    axis: int
    start: int
    total: int


class MemoryLayout:
    def __init__(
        self, nodes: Sequence[Node], in_row_order: set[Value], storage: Mapping[Value, DType]
    ) -> None:
        self._slices = _concat_slices(nodes)
        self._in_row_order, self._storage = in_row_order, storage

    def allocator(self, launches: Launches) -> Callable[..., View]:
        """For one plan.

        With a value bound as its first argument, it is that value's `Allocator`.
        """
        return partial(self._allocate, launches, {})

    def _allocate(
        self,
        launches: Launches,
        wholes: dict[Value, View],
        value: Value,
        shape: Sizes,
        dtype: DType,
        order: Sequence[int],
    ) -> View:
        if value in wholes and wholes[value].shape == shape:
            return wholes[value]
        place, stored = self._slices.get(value), self._storage.get(value, dtype)
        if place and stored == self._storage.get(place.whole, dtype):
            if place.whole not in wholes:
                full = (*shape[: place.axis], place.total, *shape[place.axis + 1 :])
                wholes[place.whole] = self._allocate(
                    launches, wholes, place.whole, full, dtype, order
                )
            part = wholes[place.whole].narrowed(place.axis, place.start, shape[place.axis])
            if part.shape == shape and part.strides[order[-1]] == 1:
                return part
        return launches.allocate(shape, stored, () if value in self._in_row_order else order)


def _concat_slices(nodes: Sequence[Node]) -> dict[Value, _Slice]:
    slices: dict[Value, _Slice] = {}
    depths: dict[Value, int] = {}
    for node in reversed(nodes):
        if not isinstance(node.op, Concat):
            continue
        axis = node.op.axis % node.output.rank
        total, depth = node.output.shape[axis], depths.get(node.output, 0) + 1
        if total is None or depth >= _DEEPEST_CONCATS:
            continue
        start = 0
        for part in node.inputs:
            if part not in slices:
                slices[part], depths[part] = _Slice(node.output, axis, start, total), depth
            start += part.shape[axis] or 0
    return slices
