"""Ops that find distinct values, count them, or place them in bins."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import GatherElements, NonZero, ScatterElements
from oarlock.core.ops.reduction import CumSum
from oarlock.core.ops.unique import Unique
from oarlock.core.types import FLOAT32, FLOAT64, INT32, INT64
from oarlock.frontends.common.checks import require
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers
from oarlock.frontends.paddle.rules.sorting import sort

# These say which outputs are wanted; one that nothing reads costs nothing.
_WANTED = ("return_index", "return_inverse", "return_counts")


def _items(op: PaddleOp, g: Builder) -> tuple[Value, int]:
    x, axes = op.input("x"), op.attr("axis", [])
    return (x, axes[0]) if axes else (g.flatten(x), 0)


@lowers(
    *("unique", "unique_with_counts"),
    pir="unique(x)",
    outputs=["Out", "Indices", "Index", "Counts", "Count"],
    ignores=_WANTED,
)
def unique(op: PaddleOp, g: Builder) -> tuple[Value, ...]:
    (x, axis), dtype = _items(op, g), op.dtype(default=INT64)
    first, inverse, counts = g.emit_all(Unique(), g.move_axis(x, axis, 0))
    if not op.attr("is_sorted", False):  # Values come in the order that they first appear.
        first, order = sort(g, first, 0)
        inverse, counts = g.gather(sort(g, order, 0)[1], inverse), g.gather(counts, order)
    numbers = [g.cast(y, dtype) for y in (first, inverse, counts, counts)]
    return g.gather(x, first, axis), *numbers


@lowers(
    "unique_consecutive",
    pir="unique_consecutive(x)",
    outputs=["Out", "Index", "Counts"],
    ignores=_WANTED,
)
def unique_consecutive(op: PaddleOp, g: Builder) -> tuple[Value, ...]:
    (x, axis), dtype = _items(op, g), op.dtype(default=INT64)
    rows, size = g.move_axis(x, axis, 0), g.dim(x, axis)
    changes = g.apply("not_equal", g.narrow(rows, 0, 1), g.narrow(rows, 0, 0, -1))
    changes = g.reduce("any", changes, range(1, rows.rank))
    opens = g.narrow(g.concat([g.constant([True]), changes], 0), 0, 0, size)
    first = g.flatten(g.emit(NonZero(), opens))
    inverse = g.sub(g.emit(CumSum(0), g.cast(opens, INT64)), 1)
    counts = g.sub(g.narrow(g.ints([first, size]), 0, 1), first)
    return g.gather(x, first, axis), g.cast(inverse, dtype), g.cast(counts, dtype)


@lowers("searchsorted", pir="searchsorted(sorted_sequence, values)")
def searchsorted(op: PaddleOp, g: Builder) -> Value:
    edges, given = op.input("sorted_sequence"), op.input("values")
    values = g.flatten(given) if edges.rank == 1 else given
    if edges.dtype != values.dtype:
        edges, values = g.cast(edges, FLOAT64), g.cast(values, FLOAT64)
    # Sorting both together and counting the edges needs no table of every pair.
    right, last = op.attr("right", False), edges.rank - 1
    _, order = sort(g, g.concat([edges, values] if right else [values, edges], last), last)
    boundary = g.dim(edges if right else values, last)
    is_edge = g.apply("less" if right else "greater_equal", order, boundary)
    passed = g.emit(CumSum(last), g.cast(is_edge, INT64))
    passed = g.emit(GatherElements(last), passed, sort(g, order, last)[1])
    found = g.narrow(passed, last, boundary) if right else g.narrow(passed, last, 0, boundary)
    found = g.reshape(found, g.shape(given), zero_copies=False)
    return g.cast(found, INT32 if op.attr("out_int32", False) else INT64)


def _tally(g: Builder, bins: Value, count: Value | int, weights: Value) -> Value:
    return g.emit(ScatterElements(0, "add"), g.full([count], 0, weights.dtype), bins, weights)


@lowers("bincount", pir="bincount(x, weights, minlength)")
def bincount(op: PaddleOp, g: Builder) -> Value:
    x, weights = g.cast(op.input("x"), INT64), op.optional("weights")
    x = require(g, x, g.apply("greater_equal", x, 0), "a value to count is negative")
    count = g.reduce("max", g.ints([g.add(x, 1), op.ints("minlength", default=0)]))
    if weights is None:
        return _tally(g, x, count, g.full(g.shape(x), 1, INT64))
    return _tally(g, x, count, g.cast(weights, FLOAT32 if weights.dtype == FLOAT32 else FLOAT64))


@lowers("histogram", pir="histogram(x, weight)")
def histogram(op: PaddleOp, g: Builder) -> Value:
    x, count, weights = g.flatten(op.input("x")), op.attr("bins", 100), op.optional("weight")
    low, high = (g.constant(op.attr(name, 0), x.dtype) for name in ("min", "max"))
    if low.constant == high.constant:
        low, high = g.reduce("min", x), g.reduce("max", x)
    margin = g.cast(g.apply("equal", low, high), x.dtype)
    low, high = g.sub(low, margin), g.add(high, margin)
    inside = g.apply("and", g.apply("greater_equal", x, low), g.apply("less_equal", x, high))
    bins = g.div(g.mul(g.sub(g.where(inside, x, low), low), count), g.sub(high, low))
    shares = (
        g.where(inside, g.cast(g.flatten(weights), FLOAT32), 0)
        if weights
        else g.cast(inside, INT64)
    )
    y = _tally(g, g.apply("min", g.cast(bins, INT64), count - 1), count, shares)
    if not op.attr("density", False):
        return y
    y, width = g.cast(y, FLOAT32), g.div(g.cast(g.sub(high, low), FLOAT32), count)
    return g.div(y, g.mul(g.reduce("sum", y), width))
