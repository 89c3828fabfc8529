"""Ops that rank the elements along an axis."""

from __future__ import annotations

import math
from typing import Literal

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import GatherElements
from oarlock.core.ops.reduction import ArgReduce, TopK
from oarlock.core.types import INT64, check_axes, check_axis
from oarlock.frontends.common.axes import along, drop_axes, positions, with_rank
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


def sort(g: Builder, x: Value, axis: int, descending: bool = False) -> list[Value]:
    """The sorted values, and where each came from."""
    return g.emit_all(TopK(check_axis(axis, x.rank), descending), x, g.dim(x, axis))


@lowers("arg_max", "arg_min", pir=["argmax(x, axis)", "argmin(x, axis)"])
def arg_extreme(op: PaddleOp, g: Builder) -> Value:
    x, axis, keeps = op.input("x"), op.ints("axis", default=-1), op.attr("keepdims", False)
    kind: Literal["max", "min"] = "max" if op.type.endswith("max") else "min"
    if op.attr("flatten", False) or not x.rank:
        y = g.emit(ArgReduce(kind, 0), g.flatten(x))
        y = with_rank(g, y, x.rank if not op.predates(2, 5) else 1) if keeps else y
    elif axis.constant is not None:
        y = g.emit(ArgReduce(kind, check_axis(axis.constant.item(), x.rank), keeps), x)
    else:
        y = along(g, x, axis, lambda rows, at: g.emit(ArgReduce(kind, at, True), rows))
        y = y if keeps else drop_axes(g, y, axis)
    return op.as_written(g.cast(y, op.dtype(default=INT64)))


@lowers("top_k", "top_k_v2", pir="topk(x, k)", outputs=["Out", "Indices"], ignores=["sorted"])
def top_k(op: PaddleOp, g: Builder) -> tuple[Value, ...]:
    x, k = op.input("x"), op.ints("k", default=1)
    axis, largest = op.attr("axis", -1), op.attr("largest", True)
    if not x.rank:
        return x, g.constant(0, INT64)
    return tuple(g.emit_all(TopK(check_axis(axis, x.rank), largest), x, k))


@lowers("argsort", pir="argsort(x)", outputs=["Out", "Indices"], ignores=["stable"])
def argsort(op: PaddleOp, g: Builder) -> tuple[Value, ...]:
    x, axis, descending = op.input("x"), op.attr("axis", -1), op.attr("descending", False)
    if not x.rank:
        return x, g.constant(0, INT64)
    return tuple(sort(g, x, axis, descending))


def _chosen(op: PaddleOp, g: Builder, results: list[Value], axis: int) -> tuple[Value, ...]:
    keeps = op.attr("keepdim", False)
    return tuple(y if keeps else op.as_written(g.squeeze(y, [axis])) for y in results)


@lowers("kthvalue", pir="kthvalue(x)", outputs=["Out", "Indices"])
def kth_value(op: PaddleOp, g: Builder) -> tuple[Value, ...]:
    x, k = op.input("x"), op.attr("k")
    if not x.rank:
        return x, g.constant(0, INT64)
    axis = check_axis(op.attr("axis", -1), x.rank)
    smallest = g.emit_all(TopK(axis, largest=False), x, g.ints([k]))
    return _chosen(op, g, [g.narrow(y, axis, k - 1) for y in smallest], axis)


@lowers("mode", pir="mode(x)", outputs=["Out", "Indices"])
def mode(op: PaddleOp, g: Builder) -> tuple[Value, ...]:
    """The smallest of the commonest values, and its last place."""
    x, axis = op.input("x"), op.attr("axis", -1)
    if not x.rank:
        return x, g.constant(0, INT64)
    values, places = sort(g, g.move_axis(x, axis, -1), -1)
    same = g.apply("equal", g.unsqueeze(values, [-1]), g.unsqueeze(values, [-2]))
    steps = positions(g, g.dim(values, -1))
    earlier = g.apply("less_equal", steps, g.unsqueeze(steps, [1]))
    runs = g.reduce("sum", g.cast(g.apply("and", same, earlier), INT64), [-1])
    last = values.rank - 1
    best = g.emit(ArgReduce("max", last, keepdims=True), runs)
    found = [g.emit(GatherElements(last), y, best) for y in (values, places)]
    return _chosen(op, g, [g.move_axis(y, -1, axis) for y in found], axis)


@lowers(pir=["median(x)", "nanmedian(x)"])
def median(op: PaddleOp, g: Builder) -> tuple[Value, Value | None]:
    x = op.input("x")
    averages = op.choice("mode", {"avg": True, "min": False}, "avg")
    axes = sorted(check_axes(op.attr("axis") or range(x.rank), x.rank))
    others = [axis for axis in range(x.rank) if axis not in axes]
    rows = g.reshape(g.transpose(x, others + axes), [0] * len(others) + [-1])
    values, places = sort(g, rows, -1)  # NaN comes last.
    is_number = g.apply("equal", rows, rows)
    count = g.reduce("sum", g.cast(is_number, INT64), [-1], keepdims=True)
    low, high = g.div(g.apply("max", g.sub(count, 1), 0), 2), g.div(count, 2)
    take = GatherElements(len(others))
    y = g.cast(g.emit(take, values, low), op.declared_dtype(x.dtype))
    if averages:
        y = g.div(g.add(y, g.cast(g.emit(take, values, high), y.dtype)), 2)
    index = g.emit(take, places, low)
    if x.dtype.kind == "f" and op.type == "median":
        is_clean = g.reduce("all", is_number, [-1], keepdims=True)
        y = g.where(is_clean, y, math.nan)
        index = g.emit(take, places, g.where(is_clean, low, count))
    elif op.type == "nanmedian":
        index = g.where(g.apply("equal", count, 0), -1, index)
    kept = axes if op.attr("keepdim", False) else []
    y, index = (g.unsqueeze(g.squeeze(result, [-1]), kept) for result in (y, index))
    return y, None if averages else index
