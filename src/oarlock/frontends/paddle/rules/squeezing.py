"""`squeeze`, which passes over an axis whose size is not 1."""

from __future__ import annotations

import itertools

import numpy as np

from oarlock import limits
from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import NonZero
from oarlock.core.ops.shape import ExpectRank, Squeeze
from oarlock.core.types import INT64, Shape, check_axis
from oarlock.frontends.common.axes import counted_axes, drop_axes, length
from oarlock.frontends.common.checks import require
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


@lowers("squeeze", "squeeze2", pir="squeeze(x, axes)", ignores=["inplace"], any_rank=True)
def squeeze(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    axes = op.ints("axes", default=[])
    if x.type.dims is None and axes.shape != (0,) and (dims := op.declared_dims("x")) is not None:
        x = g.emit(ExpectRank(len(dims)), x)
    if x.type.dims == ():
        return x
    if axes.constant is None and not op.scope.shared.allows_dynamic_ranks:
        return drop_axes(g, x, axes)
    if axes.constant is None:
        result = _without_ones(op, g, x, counted_axes(g, axes, x.rank))
        _note_ranks(op, g, result, range(max(x.rank - length(axes), 0), x.rank + 1))
        return result
    if not axes.constant.size:
        return _squeeze_all(op, g, x)
    return _squeeze_named(op, g, x, {check_axis(axis, x.rank) for axis in axes.constant.tolist()})


def _squeeze_named(op: PaddleOp, g: Builder, x: Value, axes: set[int]) -> Value:
    sizes = _expected_sizes(op, x)
    for axis in sorted(axes):
        if sizes[axis] not in (1, -1):
            message = f"axis {axis} has size 1, which changes the rank that the file declares"
            x = require(g, x, g.apply("not_equal", g.dim(x, axis), 1), message)
    ones, dynamic = ([axis for axis in sorted(axes) if sizes[axis] == size] for size in (1, -1))

    def without_dynamic() -> Value:
        return op.as_written(g.squeeze(x, sorted(ones + dynamic)))

    if not (dynamic and op.scope.shared.allows_dynamic_ranks):
        return without_dynamic()
    limits.OPS.check(2 ** len(dynamic), "the shapes that it may give")
    rest = g.squeeze(x, ones)
    places = [axis - sum(one < axis for one in ones) for axis in dynamic]
    result = _without_ones(op, g, rest, g.ints(places))
    shapes = [
        _written_dims(op, g, tuple(n for axis, n in enumerate(rest.shape) if axis not in dropped))
        for count in range(len(places) + 1)
        for dropped in itertools.combinations(places, count)
    ]
    op.scope.shared.ranks.note(result, shapes, without_dynamic)
    return result


def _squeeze_all(op: PaddleOp, g: Builder, x: Value) -> Value:
    result = g.emit(Squeeze(None), x)
    if result.type.dims is not None:
        return op.as_written(result)
    declared = op.declared()
    if op.predates(2, 5) and not (declared and declared.dims == ()):
        result = g.expand(result, [1])  # Whatever the rank turns out to be, it is at least 1.
    if x.type.dims is not None and -1 in (sizes := _expected_sizes(op, x)):
        staying = x.rank - sizes.count(1)
        _note_ranks(op, g, result, range(staying - sizes.count(-1), staying + 1))
    return result


def _without_ones(op: PaddleOp, g: Builder, x: Value, axes: Value) -> Value:
    """x without those of `axes` that have size 1 in this run."""
    shape, places = g.shape(x), g.constant(np.arange(x.rank)[:, None], INT64)
    is_unnamed = g.reduce("all", g.apply("not_equal", places, axes), [1])
    stays = g.apply("or", is_unnamed, g.apply("not_equal", shape, 1))
    result = g.reshape(x, g.gather(shape, g.flatten(g.emit(NonZero(), stays))), zero_copies=False)
    may_empty = length(axes) >= x.rank
    return g.expand(result, [1]) if may_empty and _written_dims(op, g, ()) else result


def _note_ranks(op: PaddleOp, g: Builder, result: Value, ranks: range) -> None:
    if op.scope.shared.allows_dynamic_ranks:
        op.scope.shared.ranks.note(result, [_written_dims(op, g, (None,) * rank) for rank in ranks])


def _written_dims(op: PaddleOp, g: Builder, dims: Shape) -> Shape:
    return dims or op.as_written(g.constant(0)).shape


def _expected_sizes(op: PaddleOp, x: Value) -> list[int]:
    """Those known, or else those that the file declares. A dynamic one is -1."""
    declared = op.declared_dims("x")
    if not declared or len(declared) != x.rank:
        declared = (-1,) * x.rank
    return [stated if size is None else size for size, stated in zip(x.shape, declared)]
