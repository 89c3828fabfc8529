"""Shape arithmetic for rules, which also works on dynamic shapes and axes."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import DTypeLike

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.arange import Range
from oarlock.core.ops.indexing import NonZero
from oarlock.core.ops.shape import ExpectRank
from oarlock.core.ops.slicing import END
from oarlock.core.types import INT64, check_axes, check_axis, product
from oarlock.errors import OperandError, UnsupportedError
from oarlock.frontends.common.checks import require


def within(g: Builder, x: Value, start: int | Value, end: int | Value) -> Value:
    return g.apply("and", g.apply("greater_equal", x, start), g.apply("less", x, end))


def length(vector: Value) -> int:
    """A vector's static length. It must be known, since it decides a rank or a count of outputs."""
    count = vector.type.size
    if count is None:
        raise UnsupportedError(f"the length of {vector.name or 'a list'} is unknown before the run")
    return count


def element(g: Builder, vector: Value, index: int) -> Value:
    """One element, with shape [1]."""
    return vector if vector.shape == (1,) and index == 0 else g.gather(vector, g.ints([index]))


def sizes(g: Builder, x: Value, axes: Iterable[int]) -> Value:
    return g.gather(g.shape(x), g.ints(list(axes)))


def extent(g: Builder, x: Value, axes: Iterable[int]) -> Value:
    """The product of some of x's sizes, with shape [1]."""
    chosen = sizes(g, x, axes)
    return chosen if chosen.shape == (1,) else g.reduce("prod", chosen, [0], keepdims=True)


def positions(g: Builder, count: int | Value, dtype: DTypeLike = INT64) -> Value:
    """0, 1, … up to `count`."""
    bounds = (g.scalar(g.ints([bound])) for bound in (0, count, 1))
    return g.cast(g.emit(Range(), *bounds), dtype)


def on_axis(g: Builder, vector: Value, axis: int, rank: int) -> Value:
    """A vector shaped to broadcast along one axis of a tensor of this rank."""
    return g.unsqueeze(vector, range(1, rank - check_axis(axis, rank)))


def counted_axes(g: Builder, axes: Value, rank: int) -> Value:
    """`axes` with negative ones made positive, and checked against the rank."""
    if axes.constant is not None:
        return g.ints(check_axes(axes.constant.ravel().tolist(), rank))
    message = f"an axis is out of range for rank {rank}"
    return g.apply("mod", require(g, axes, within(g, axes, -rank, rank), message), rank)


def along(g: Builder, x: Value, axis: Value, work: Callable[[Value, int], Value]) -> Value:
    """`work(x, axis)`, for an axis that may be dynamic. It may change only that axis's size."""
    if length(axis) != 1:
        raise OperandError(f"expected one axis, got {axis.type}")
    axis = counted_axes(g, axis, x.rank)
    if axis.constant is not None:
        return work(x, axis.constant.item())
    shape, places = g.shape(x), g.constant(np.arange(x.rank), INT64)
    folded = [
        g.reduce("prod", g.where(g.apply(side, places, axis), shape, 1), [0])
        for side in ("less", "equal", "greater")
    ]
    result = work(g.reshape(x, folded, zero_copies=False), 1)
    shape = g.where(g.apply("equal", places, axis), g.dim(result, 1), shape)
    return g.reshape(result, shape, zero_copies=False)


def drop_axes(g: Builder, x: Value, axes: Value) -> Value:
    """x without `axes`, which have size 1."""
    axes = counted_axes(g, axes, x.rank)
    if axes.constant is not None:
        return g.squeeze(x, axes.constant.tolist())
    places = g.constant(np.arange(x.rank)[:, None], INT64)
    stays = g.reduce("all", g.apply("not_equal", places, axes), [1])
    shape = g.gather(g.shape(x), g.flatten(g.emit(NonZero(), stays)))
    return g.emit(ExpectRank(x.rank - length(axes)), g.reshape(x, shape, zero_copies=False))


def insert_axis(g: Builder, x: Value, axis: Value) -> Value:
    axis = counted_axes(g, axis, x.rank + 1)
    if axis.constant is not None:
        return g.unsqueeze(x, axis.constant.tolist())
    places = g.constant(np.arange(x.rank + 1), INT64)
    sources = g.where(g.apply("less", places, axis), places, g.sub(places, 1))
    sources = g.where(g.apply("equal", places, axis), x.rank, sources)
    return g.reshape(x, g.gather(g.ints([g.shape(x), 1]), sources), zero_copies=False)


def with_rank(g: Builder, x: Value, rank: int) -> Value:
    """x with leading axes of size 1 added or removed."""
    if x.rank > rank:
        return g.squeeze(x, range(x.rank - rank))
    return g.unsqueeze(x, range(rank - x.rank))


def swap_last(g: Builder, x: Value) -> Value:
    return g.move_axis(x, -1, -2)


def as_matrix(g: Builder, x: Value, boundary: int) -> Value:
    """The axes before `boundary` become rows, and the rest columns."""
    if not 0 <= boundary <= x.rank:
        raise OperandError(f"cannot divide the axes of {x.type} at {boundary}")
    if boundary == 1:
        return x if x.rank == 2 else g.reshape(x, [0, product(x.shape[1:]) or -1])
    columns = extent(g, x, range(boundary, x.rank))
    return g.reshape(x, [-1, columns], zero_copies=False)


def flipped(g: Builder, x: Value, axes: list[int]) -> Value:
    count = len(axes)
    return g.slice(x, axes, [-1] * count, [-END] * count, [-1] * count) if count and x.rank else x
