"""Running totals along an axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.control import Loop
from oarlock.core.ops.reduction import CumSum
from oarlock.core.types import INT64, TensorType
from oarlock.frontends.common.axes import along, flipped, on_axis, positions
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers

Combiner = Callable[[Value, Value], Value]


def _scan(g: Builder, x: Value, axis: int, combine: Combiner) -> Value:
    """Each pass joins every element with the one a distance before it, and doubles the distance."""
    size, one = g.dim(x, axis), g.ints([1])
    types = [TensorType(INT64, (1,)), TensorType(x.dtype, x.shape)]
    distance, y = carried = [Value(held) for held in types]
    with g.region(carried) as body:
        later = combine(g.narrow(y, axis, 0, g.sub(size, distance)), g.narrow(y, axis, distance))
        joined, doubled = (
            g.concat([g.narrow(y, axis, 0, distance), later], axis),
            g.mul(distance, 2),
        )
        body.outputs = [g.apply("less", doubled, size), doubled, joined]
    return g.emit_regions(Loop(), [g.apply("less", one, size), one, x], [body], types)[1]


def _add_logarithms(g: Builder, x: Value, y: Value) -> Value:
    high, low = g.apply("max", x, y), g.apply("min", x, y)
    total = g.add(high, g.apply("log1p", g.apply("exp", g.sub(low, high))))
    return g.where(g.apply("is_inf", high), high, total)


@lowers(
    "cumsum", "cumprod", "logcumsumexp", pir=["cumsum(x, axis)", "cumprod(x)", "logcumsumexp(x)"]
)
def running_total(op: PaddleOp, g: Builder) -> Value:
    given = op.input("x")
    backwards, exclusive = op.attr("reverse", False), op.attr("exclusive", False)

    def accumulate(x: Value, axis: int) -> Value:
        x = flipped(g, x, [axis]) if backwards else x
        if op.type == "cumsum":
            y, neutral = g.emit(CumSum(axis), x), 0.0
        elif op.type == "cumprod":
            y, neutral = _scan(g, x, axis, g.mul), 1.0
        else:
            y, neutral = _scan(g, x, axis, partial(_add_logarithms, g)), -math.inf
        if exclusive:
            first = g.full(g.shape(g.narrow(y, axis, 0, 1)), neutral, y.dtype)
            y = g.concat([first, g.narrow(y, axis, 0, -1)], axis)
        return flipped(g, y, [axis]) if backwards else y

    axis = op.ints("axis", "dim", default=-1)
    x = g.cast(given, op.declared_dtype(given.dtype)) if op.is_pir else given
    if op.attr("flatten", False):
        return accumulate(g.flatten(x), 0)
    return along(g, x, axis, accumulate) if x.rank else g.scalar(accumulate(g.flatten(x), 0))


@lowers("cummax", "cummin", pir=["cummax(x)", "cummin(x)"], outputs=["out", "indices"])
def running_extreme(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    x, axis = op.input("x"), op.attr("axis", -1)
    if not x.rank:
        return x, g.constant(0, op.dtype(default=INT64))
    best = _scan(g, x, axis, partial(g.apply, op.type.removeprefix("cum")))
    is_best = g.apply("or", g.apply("equal", x, best), g.apply("not_equal", x, x))
    places = g.where(is_best, on_axis(g, positions(g, g.dim(x, axis)), axis, x.rank), 0)
    return best, g.cast(_scan(g, places, axis, partial(g.apply, "max")), op.dtype(default=INT64))
