"""Ops that repeat, flip or roll a tensor's elements."""

from __future__ import annotations

from functools import reduce

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import ScatterElements
from oarlock.core.ops.reduction import CumSum
from oarlock.core.ops.shape import Tile
from oarlock.core.types import INT64, check_axis
from oarlock.errors import OperandError
from oarlock.frontends.common.axes import element, flipped, length, on_axis, positions, with_rank
from oarlock.frontends.common.checks import require
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


@lowers("expand_v2", pir="expand(x, shape)")
def expand(op: PaddleOp, g: Builder) -> Value:
    dims = op.ints("expand_shapes_tensor", "shape")
    return g.expand(op.input("x"), g.apply("abs", dims))  # -1 keeps a size, and so does 1.


@lowers("expand_as_v2", pir="expand_as(x, y)")
def expand_as(op: PaddleOp, g: Builder) -> Value:
    model, dims = op.optional("y", "target_tensor"), op.ints("target_shape", default=[])
    return g.expand(op.input("x"), g.shape(model) if model else g.apply("abs", dims))


@lowers("broadcast_tensors", pir="broadcast_tensors(x)")
def broadcast_together(op: PaddleOp, g: Builder) -> list[Value]:
    given = op.inputs("x")
    widest = reduce(lambda x, y: g.expand(x, g.shape(y)), given)
    return [g.expand(x, g.shape(widest)) for x in given]


@lowers("tile", "expand", pir="tile(x, repeat_times)")
def tile(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    counts = op.ints("repeat_times", "repeat_times_tensor", "expand_times", "expand_times_tensor")
    if (missing := x.rank - length(counts)) > 0:
        counts = g.ints([*[1] * missing, counts])
    return g.emit(Tile(), with_rank(g, x, length(counts)), counts)


@lowers("expand_as")
def tile_as(op: PaddleOp, g: Builder) -> Value:
    x, target = op.input("x"), g.shape(op.input("target_tensor", "target"))
    fits = g.apply("equal", g.apply("mod", target, g.shape(x)), 0)
    x = require(g, x, fits, "the target's sizes are not multiples of the input's")
    return g.emit(Tile(), x, g.div(target, g.shape(x)))


@lowers("meshgrid", pir="meshgrid(x)")
def meshgrid(op: PaddleOp, g: Builder) -> list[Value]:
    vectors = [g.flatten(x) for x in op.inputs("x")]
    dims = g.ints([g.shape(vector) for vector in vectors])
    return [g.expand(on_axis(g, x, axis, len(vectors)), dims) for axis, x in enumerate(vectors)]


@lowers(
    "repeat_interleave",
    pir=["repeat_interleave(x)", "repeat_interleave_with_tensor_index(x, repeats)"],
    ignores=["output_size"],
)
def repeat_interleave(op: PaddleOp, g: Builder) -> Value:
    x, given = op.input("x"), op.optional("repeats_tensor", "repeats")
    counts = g.ints(given or [op.attr("repeats")])
    axis = check_axis(op.attr(("dim", "axis"), 0), x.rank)
    counts = require(g, counts, g.apply("greater_equal", counts, 0), "a repeat count is negative")
    if counts.shape == (1,):
        sources = g.div(positions(g, g.mul(g.dim(x, axis), counts)), g.apply("max", counts, 1))
        return g.gather(x, sources, axis)
    # Mark where each element's run ends; the marks up to a place then count the runs before it.
    counts = g.expand(counts, g.dim(x, axis))
    ends, total = g.emit(CumSum(0), counts), g.reduce("sum", counts, keepdims=True)
    blank, ones = g.full(g.add(total, 1), 0, INT64), g.full(g.shape(ends), 1, INT64)
    marks = g.emit(ScatterElements(0, "add"), blank, ends, ones)
    return g.gather(x, g.narrow(g.emit(CumSum(0), marks), 0, 0, -1), axis)


@lowers("flip", "reverse", pir=["flip(x)", "reverse(x, axis)"])
def flip(op: PaddleOp, g: Builder) -> Value:
    return flipped(g, op.input("x"), op.static_ints("axis", "dims"))


@lowers("roll", pir="roll(x, shifts)")
def roll(op: PaddleOp, g: Builder) -> Value:
    x, shifts, axes = (
        op.input("x"),
        op.ints("shifts_tensor", "shifts"),
        op.attr(("axis", "dims"), []),
    )
    if length(shifts) != max(len(axes), 1):
        raise OperandError(f"expected a shift for each of the axes {axes}, got {shifts.type}")
    y = x if axes else g.flatten(x)
    for index, axis in enumerate(axes or [0]):
        size = g.apply("max", g.dim(y, axis), 1)
        cut = g.apply("mod", g.apply("neg", element(g, shifts, index)), size)
        y = g.concat([g.narrow(y, axis, cut), g.narrow(y, axis, 0, cut)], axis)
    return y if axes else g.reshape(y, g.shape(x), zero_copies=False)
