"""Ops that combine the elements along axes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.reduction import ArgReduce, Reduce, Reduction
from oarlock.core.types import BOOL, FLOAT64, check_axis
from oarlock.frontends.common.axes import along, counted_axes, drop_axes, extent, flipped, length
from oarlock.frontends.common.cumulative import running_totals
from oarlock.frontends.onnx.flow import FlowBuilder
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx


def _fold(g: Builder, kind: Reduction, x: Value, axes: Sequence[int], keeps: bool) -> Value:
    if kind == "mean" and x.dtype.kind != "f":
        count = g.cast(g.scalar(extent(g, x, axes)), x.dtype)
        return g.div(g.reduce("sum", x, axes, keeps), count)
    if kind in ("max", "min") and x.dtype == BOOL:
        return g.reduce("any" if kind == "max" else "all", x, axes, keeps)
    if kind in ("max", "min") and not all(x.shape[axis] for axis in axes):
        return g.emit(Reduce(kind, tuple(sorted(axes)), keeps, takes_empty=True), x)
    return g.reduce(kind, x, axes, keeps)


def _log_sum_exp(g: Builder, x: Value, axes: Sequence[int], keeps: bool) -> Value:
    peak = _fold(g, "max", x, axes, True)
    peak = g.where(g.apply("is_inf", peak), 0, peak)
    total = g.reduce("sum", g.apply("exp", g.sub(x, peak)), axes, keepdims=True)
    y = g.add(g.apply("log", total), peak)
    return y if keeps else g.squeeze(y, axes)


def _reduced(g: Builder, kind: Any, x: Value, axes: Sequence[int], keeps: bool) -> Value:
    return (
        _log_sum_exp(g, x, axes, keeps) if kind == "log_sum_exp" else _fold(g, kind, x, axes, keeps)
    )


# What is done to each element, how they are combined, and what is done to the result.
_STEPS = {
    "ReduceL1": ("abs", "sum", None),
    "ReduceL2": ("square", "sum", "sqrt"),
    "ReduceLogSum": (None, "sum", "log"),
    "ReduceLogSumExp": (None, "log_sum_exp", None),
    "ReduceMax": (None, "max", None),
    "ReduceMean": (None, "mean", None),
    "ReduceMin": (None, "min", None),
    "ReduceProd": (None, "prod", None),
    "ReduceSum": (None, "sum", None),
    "ReduceSumSquare": ("square", "sum", None),
}


@lowers_onnx(*_STEPS)
def reduction(node: NodeReader, g: FlowBuilder) -> Value:
    given, axes, keeps = node.input(), node.ints(g, "axes", 1), bool(node.attr("keepdims"))
    before, kind, after = _STEPS[node.type]
    is_noop = node.attr("noop_with_empty_axes", 0)
    if axes is None or axes.type.size == 0:
        axes = g.ints([] if is_noop else range(given.rank))
    is_real = after or kind == "log_sum_exp" or (kind == "mean" and axes.constant is None)
    x = g.cast(given, FLOAT64) if is_real and given.dtype.kind != "f" else given
    if before:
        x = g.mul(x, x) if before == "square" else g.apply(before, x)
    axes = counted_axes(g, axes, x.rank)
    if axes.constant is not None:
        y = _reduced(g, kind, x, axes.constant.tolist(), keeps)
    else:
        y = _one_axis_at_a_time(g, kind, x, axes)
        y = y if keeps else drop_axes(g, y, axes)
    return g.cast(g.apply(after, y) if after else y, given.dtype)


def _one_axis_at_a_time(g: FlowBuilder, kind: str, x: Value, axes: Value) -> Value:
    def maybe_reduced(x: Value, axis: int) -> Value:
        is_named = g.reduce("any", g.apply("equal", axes, axis))
        return g.branch(is_named, lambda: [_reduced(g, kind, x, [axis], True)], lambda: [x])[0]

    length(axes)  # An empty list would mean all axes.
    return reduce(maybe_reduced, range(x.rank), x)


@lowers_onnx("ArgMax", "ArgMin")
def arg_extreme(node: NodeReader, g: Builder) -> Value:
    x = node.input()
    axis = check_axis(node.attr("axis"), x.rank)
    first = ArgReduce("max" if node.type == "ArgMax" else "min", axis, bool(node.attr("keepdims")))
    if not node.attr("select_last_index", 0):
        return g.emit(first, x)
    last = g.scalar(g.sub(g.dim(x, axis), 1))
    return g.sub(last, g.emit(first, flipped(g, x, [axis])))


@lowers_onnx("CumSum", "CumProd", "LogCumSumExp")
def cumulative(node: NodeReader, g: Builder) -> Value:
    def accumulate(x: Value, axis: int) -> Value:
        backwards, exclusive = bool(node.attr("reverse")), bool(node.attr("exclusive"))
        return running_totals(g, node.type.lower(), x, axis, backwards, exclusive)

    return along(g, node.input(), node.ints(g, "axis", 1) or node.input(1), accumulate)


@lowers_onnx("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: NodeReader, g: Builder) -> Value:
    x = node.input()
    return g.reduce("max" if "Max" in node.type else "mean", x, range(2, x.rank), keepdims=True)
