"""Ops that read or write at indices, or find them."""

from __future__ import annotations

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import (
    Combine,
    GatherElements,
    GatherNd,
    NonZero,
    ScatterElements,
    ScatterNd,
)
from oarlock.core.ops.reduction import TopK
from oarlock.core.ops.unique import Unique
from oarlock.core.types import BOOL, FLOAT64, INT64, check_axis
from oarlock.errors import ModelError
from oarlock.frontends.common.axes import on_axis, positions, within
from oarlock.frontends.common.checks import require
from oarlock.frontends.onnx.flow import FlowBuilder
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx

_REDUCTIONS: dict[str, Combine] = {
    "none": "set",
    "add": "add",
    "mul": "mul",
    "max": "max",
    "min": "min",
}


@lowers_onnx("Gather")
def gather(node: NodeReader, g: Builder) -> Value:
    x, indices = node.inputs()
    return g.gather(x, indices, node.attr("axis"))


@lowers_onnx("GatherElements")
def gather_elements(node: NodeReader, g: Builder) -> Value:
    x, indices = node.inputs()
    return g.emit(GatherElements(check_axis(node.attr("axis"), x.rank)), x, indices)


@lowers_onnx("ReverseSequence")
def reverse_sequences(node: NodeReader, g: Builder) -> Value:
    (x, lengths), time = node.inputs(), node.choice("time_axis", {0: 0, 1: 1})
    batch, steps = node.choice("batch_axis", {1 - time: 1 - time}), g.dim(x, time)
    fits = within(g, lengths, 0, g.add(steps, 1))
    lengths = on_axis(g, require(g, lengths, fits, "a length is out of range"), batch, x.rank)
    places = on_axis(g, positions(g, steps), time, x.rank)
    sources = g.where(g.apply("less", places, lengths), g.sub(g.sub(lengths, 1), places), places)
    return g.emit(GatherElements(time), x, g.expand(sources, g.shape(x)))


@lowers_onnx("GatherND")
def gather_nd(node: NodeReader, g: FlowBuilder) -> list[Value]:
    (x, indices), batch_axes = node.inputs(), node.attr("batch_dims", 0)
    if not 0 <= batch_axes < min(x.rank, indices.rank):
        raise ModelError(f"batch_dims={batch_axes} does not suit {x.type} and {indices.type}")
    column = g.ints([g.narrow(g.shape(indices), 0, 0, -1), 1])
    leading = [
        g.expand(on_axis(g, positions(g, g.dim(x, axis)), axis, indices.rank), column)
        for axis in range(batch_axes)
    ]
    tuples = g.concat([*leading, g.cast(indices, INT64)], -1)
    return g.choose(
        g.dim(tuples, -1),
        range(1, x.rank + 1),
        lambda depth: [g.emit(GatherNd(), x, _with_depth(g, tuples, depth))],
    )


def _with_depth(g: Builder, tuples: Value, depth: int) -> Value:
    """The core must know how many coordinates a tuple has. A run with another count fails."""
    if tuples.shape[-1] == depth:
        return tuples
    tuples = require(
        g, tuples, g.apply("equal", g.dim(tuples, -1), depth), "the indices do not suit the data"
    )
    return g.reshape(tuples, [g.narrow(g.shape(tuples), 0, 0, -1), depth], zero_copies=False)


@lowers_onnx("Scatter", "ScatterElements", "ScatterND")
def scatter(node: NodeReader, g: Builder) -> Value:
    def scattered(combine: Combine, x: Value, updates: Value) -> Value:
        if node.type == "ScatterND":
            return g.emit(ScatterNd(combine), x, indices, updates)
        axis = check_axis(node.attr("axis"), x.rank)
        return g.emit(ScatterElements(axis, combine), x, indices, updates)

    x, indices, updates = node.inputs()
    if node.type == "ScatterND" and indices.shape[-1:] == (None,):
        indices = _with_depth(g, indices, indices.rank - 1 + x.rank - updates.rank)
    if node.attr("reduction") != "mean":
        return scattered(node.choice("reduction", _REDUCTIONS, "none"), x, updates)
    wide = FLOAT64 if x.dtype.kind == "f" else INT64
    totals = scattered("add", g.cast(x, wide), g.cast(updates, wide))
    counts = scattered("add", g.full(g.shape(x), 1, wide), g.full(g.shape(updates), 1, wide))
    return g.cast(g.apply("div" if wide == FLOAT64 else "floor_div", totals, counts), x.dtype)


@lowers_onnx("NonZero")
def non_zero(node: NodeReader, g: Builder) -> Value:
    return g.transpose(g.emit(NonZero(), node.input()), [1, 0])


@lowers_onnx("Compress")
def compress(node: NodeReader, g: Builder) -> Value:
    (x, condition), axis = node.inputs(), node.attr("axis")
    # The standard wants a vector, but Paddle2ONNX passes whole masks, and runtimes take them.
    kept = g.flatten(g.emit(NonZero(), g.flatten(condition)))
    return g.gather(g.flatten(x), kept) if axis is None else g.gather(x, kept, axis)


@lowers_onnx("OneHot")
def one_hot(node: NodeReader, g: Builder) -> Value:
    indices, depth, values = node.inputs()
    axis = check_axis(node.attr("axis"), indices.rank + 1)
    places, depth = g.unsqueeze(g.cast(indices, INT64), [axis]), g.scalar(g.cast(depth, INT64))
    if node.version >= 11:
        places = g.where(g.apply("less", places, 0), g.add(places, depth), places)
    is_on = g.apply("equal", places, on_axis(g, positions(g, depth), axis, places.rank))
    off, on = (g.gather(values, g.constant(n, INT64)) for n in (0, 1))
    return g.where(is_on, on, off)


@lowers_onnx("TopK", ignores=["sorted"])
def top_k(node: NodeReader, g: Builder) -> list[Value]:
    x, count = node.input(), node.ints(g, "k", 1) or node.input(1)
    best = TopK(check_axis(node.attr("axis"), x.rank), bool(node.attr("largest", 1)))
    return g.emit_all(best, x, count)


@lowers_onnx("Unique")
def unique(node: NodeReader, g: Builder) -> list[Value]:
    x, axis = node.input(), node.attr("axis")
    x, axis = (g.flatten(x), 0) if axis is None else (x, axis)
    rows = g.move_axis(g.cast(x, np.uint8) if x.dtype == BOOL else x, axis, 0)
    firsts, inverse, counts = g.emit_all(Unique(), rows)
    if not node.attr("sorted"):
        ascending, count = TopK(0, largest=False), g.shape(firsts)
        firsts, order = g.emit_all(ascending, firsts, count)
        inverse = g.gather(g.emit_all(ascending, order, count)[1], inverse)
        counts = g.gather(counts, order)
    return [g.gather(x, firsts, axis), firsts, inverse, counts]
