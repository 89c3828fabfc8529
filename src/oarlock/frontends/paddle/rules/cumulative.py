"""Running totals along an axis."""

from __future__ import annotations

from functools import partial

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import INT64
from oarlock.frontends.common.axes import along, on_axis, positions
from oarlock.frontends.common.cumulative import running_totals, scan
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


@lowers(
    "cumsum", "cumprod", "logcumsumexp", pir=["cumsum(x, axis)", "cumprod(x)", "logcumsumexp(x)"]
)
def running_total(op: PaddleOp, g: Builder) -> Value:
    given = op.input("x")
    backwards, exclusive = op.attr("reverse", False), op.attr("exclusive", False)

    def accumulate(x: Value, axis: int) -> Value:
        return running_totals(g, op.type, x, axis, backwards, exclusive)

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
    best = scan(g, x, axis, partial(g.apply, op.type.removeprefix("cum")))
    is_best = g.apply("or", g.apply("equal", x, best), g.apply("not_equal", x, x))
    places = g.where(is_best, on_axis(g, positions(g, g.dim(x, axis)), axis, x.rank), 0)
    return best, g.cast(scan(g, places, axis, partial(g.apply, "max")), op.dtype(default=INT64))
