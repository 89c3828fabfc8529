"""Ops that cut, join and pad along axes."""

from __future__ import annotations

from itertools import pairwise

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import ScatterElements
from oarlock.core.ops.reduction import CumSum
from oarlock.core.ops.slicing import END, Pad
from oarlock.core.types import INT64, check_axis, differ
from oarlock.errors import ModelError
from oarlock.frontends.common.axes import counted_axes, element, length, positions
from oarlock.frontends.common.checks import require
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx


def for_every_axis(g: Builder, values: Value, axes: Value, rank: int, otherwise: int) -> Value:
    """From one value for each of `axes` to one for each axis."""
    filled = g.full([rank], otherwise, INT64)
    return g.emit(ScatterElements(0), filled, counted_axes(g, axes, rank), values)


@lowers_onnx("Slice")
def slice_(node: NodeReader, g: Builder) -> Value:
    x = node.input()
    starts, ends = (
        node.ints(g, name, n) or node.input(n) for n, name in [(1, "starts"), (2, "ends")]
    )
    axes = node.ints(g, "axes", 3) or g.ints(range(length(starts)))
    steps = node.ints(g, "steps", 4) or g.full([length(axes)], 1, INT64)
    if steps.constant is None or (steps.constant < 0).any():
        # Going backwards from before the start, ONNX still takes the first element.
        first = g.apply("neg", g.gather(g.shape(x), axes))
        starts = g.apply("max", starts, first) if _may_pass(starts) else starts
    if axes.constant is not None:
        return g.slice(x, axes.constant.tolist(), starts, ends, steps)
    bounds = zip((starts, ends, steps), (0, END, 1))
    return g.slice(x, range(x.rank), *(for_every_axis(g, v, axes, x.rank, n) for v, n in bounds))


def _may_pass(starts: Value) -> bool:
    return starts.constant is None or bool((starts.constant < -1).any())


@lowers_onnx("Concat")
def concat(node: NodeReader, g: Builder) -> Value:
    return g.concat(node.inputs(), node.attr("axis"))


@lowers_onnx("Split")
def split(node: NodeReader, g: Builder) -> list[Value]:
    x, count, sizes = node.input(), node.output_count, node.ints(g, "split", 1)
    axis = check_axis(node.attr("axis"), x.rank)
    size = g.dim(x, axis)
    if node.attr("num_outputs", count) != count:
        raise ModelError(f"num_outputs is {node.attr('num_outputs')}, but it has {count} outputs")
    if sizes and sizes.type.size != 0:
        if differ(sizes.type.size, count):
            raise ModelError(f"expected {count} sizes, got {sizes.type}")
        edges = g.ints([0, g.emit(CumSum(0), sizes)])
        fits = g.apply("equal", element(g, edges, count), size)
        fits = g.apply("and", fits, g.apply("greater_equal", sizes, 0))
    else:
        step = g.div(g.add(size, count - 1), count)
        edges = g.mul(g.ints(range(count + 1)), step)
        # From opset 18, the last part may be smaller.
        fits = g.apply("less_equal", element(g, edges, count - (node.version >= 18)), size)
    edges = require(g, edges, fits, "the parts do not add up to the axis")
    bounds = [element(g, edges, n) for n in range(count + 1)]
    return [g.narrow(x, axis, start, end) for start, end in pairwise(bounds)]


@lowers_onnx("Pad")
def pad(node: NodeReader, g: Builder) -> Value:
    x, pads = node.input(), node.ints(g, "pads", 1) or node.input(1)
    fill = node.optional(2)
    if fill is None or fill.type.size == 0:
        fill = g.constant(node.attr("value", 0), x.dtype)
    if axes := node.ints(g, "axes", 3):
        sides = g.narrow(pads, 0, 0, length(axes)), g.narrow(pads, 0, length(axes))
        pads = g.ints([for_every_axis(g, side, axes, x.rank, 0) for side in sides])
    mode = node.word("mode", "constant reflect edge wrap")
    may_crop = pads.constant is None or (pads.constant < 0).any()
    if mode != "constant" and may_crop:  # What is cropped is no longer there to repeat.
        x, pads = g.emit(Pad(), x, g.apply("min", pads, 0), fill), g.apply("max", pads, 0)
    return g.emit(Pad(mode), x, pads, fill)


@lowers_onnx("Trilu")
def triangle(node: NodeReader, g: Builder) -> Value:
    x, offset = node.input(), node.ints(g, "k", 1) or g.ints([0])
    rows = g.unsqueeze(g.add(positions(g, g.dim(x, -2)), offset), [1])
    relation = "greater_equal" if node.attr("upper") else "less_equal"
    return g.where(g.apply(relation, positions(g, g.dim(x, -1)), rows), x, 0)
