"""Ops that read or write a regular part of a tensor."""

from __future__ import annotations

from functools import partial
from itertools import pairwise

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.reduction import CumSum
from oarlock.core.ops.slicing import END, SetSlice
from oarlock.core.types import check_axes
from oarlock.errors import ModelError
from oarlock.frontends.common.axes import along, element, length, sizes, with_rank
from oarlock.frontends.common.checks import require
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers
from oarlock.frontends.paddle.rules.creation import listed_values


def _bounds(op: PaddleOp, name: str) -> Value:
    return op.ints(f"{name}_tensor", f"{name}_tensor_list", name)


def _reaching_last(g: Builder, x: Value, axes: list[int], dropped: list[int], ends: Value) -> Value:
    """The index -1 arrives as the bounds -1 and 0 when it was not known at export."""
    if not dropped or (ends.constant is not None and ends.constant.all()):
        return ends
    # One axis at a time, so that no huge end meets a Where in the run: OpenVINO's overflows.
    ends, reached = g.reshape(ends, [len(axes)]), []
    for index, axis in enumerate(axes):
        end = g.gather(ends, g.ints([index]))
        if axis in dropped:
            last = g.ints([END]) if end.constant is not None else g.dim(x, axis)
            end = g.where(g.apply("equal", end, 0), last, end)
        reached.append(end)
    return g.ints(reached)


@lowers("slice", pir="slice(input, starts, ends)", ignores=["infer_flags"])
def slice_tensor(op: PaddleOp, g: Builder) -> Value:
    x = op.input("input")
    axes = list(check_axes(op.attr("axes"), x.rank))
    dropped = list(check_axes(op.attr("decrease_axis", []), x.rank))
    starts, ends = _bounds(op, "starts"), _bounds(op, "ends")
    if len(axes) == 1 and dropped == axes and (x.rank == 1 or starts.constant is None):
        y = g.gather(x, g.scalar(starts), axes[0])
    elif axes:
        y = g.squeeze(g.slice(x, axes, starts, _reaching_last(g, x, axes, dropped, ends)), dropped)
    else:
        y = x
    return op.as_written(y)


def _runs_forward(steps: Value) -> bool:
    return steps.constant is not None and bool((steps.constant > 0).all())


def _backward_ends(op: PaddleOp, g: Builder, ends: Value, steps: Value) -> Value:
    """Going backwards, the end -1 meant "through the first element" until 3.0."""
    if not op.predates(3, 0) or _runs_forward(steps):
        return ends
    return g.where(
        g.apply("and", g.apply("less", steps, 0), g.apply("equal", ends, -1)), -END, ends
    )


@lowers("strided_slice", pir="strided_slice(input, starts, ends, strides)", ignores=["infer_flags"])
def strided_slice(op: PaddleOp, g: Builder) -> Value:
    x = op.input("input")
    axes = list(check_axes(op.attr("axes"), x.rank))
    dropped = list(check_axes(op.attr("decrease_axis", []), x.rank))
    starts, ends, steps = (_bounds(op, name) for name in ("starts", "ends", "strides"))
    if op.predates(3, 0) and not op.predates(2, 5) and not _runs_forward(steps):
        # These releases stop short of the first element, however far before it the end lies.
        early = g.apply("less", g.add(ends, sizes(g, x, axes)), 0)
        ends = g.where(g.apply("and", early, g.apply("less", ends, -1)), 0, ends)
    ends = _backward_ends(op, g, _reaching_last(g, x, axes, dropped, ends), steps)
    y = g.squeeze(g.slice(x, axes, starts, ends, steps), dropped)
    return op.as_written(y)


@lowers(
    "set_value",
    pir=[
        "set_value(input, starts, ends, steps)",
        "set_value_with_tensor(input, value_tensor, starts, ends, steps)",
    ],
    ignores=["dtype"],
)
def set_value(op: PaddleOp, g: Builder) -> Value:
    x = op.input("input")
    axes = list(check_axes(op.attr("axes"), x.rank))
    dropped = list(check_axes(op.attr("decrease_axes", []), x.rank))
    starts, ends = _bounds(op, "starts"), _bounds(op, "ends")
    steps = op.ints("steps_tensor_list", "steps", default=[1] * len(axes))
    ends = _backward_ends(op, g, ends, steps)
    given = op.optional("value_tensor")
    update = g.cast(given, x.dtype) if given else listed_values(op, g, x.dtype)
    update = _fitted(g, update, x.rank, dropped, op.attr("none_axes", []))
    return g.emit(SetSlice(tuple(axes)), x, update, starts, ends, steps)


def _fitted(g: Builder, update: Value, rank: int, dropped: list[int], added: list[int]) -> Value:
    """An update shaped like `x[index]`, given the rank of x again."""
    if update.type.size == 1:
        return g.scalar(update)
    # The axes of x[index]: None for one that the index adds, otherwise x's axis.
    seen: list[int | None] = []
    for axis in range(rank + 1):
        seen += [None] * added.count(axis)
        seen += [axis] if axis < rank and axis not in dropped else []
    seen += [None] * sum(axis > rank for axis in added)
    update = with_rank(g, update, len(seen))
    return g.unsqueeze(g.squeeze(update, [i for i, a in enumerate(seen) if a is None]), dropped)


@lowers("crop", "crop_tensor", pir="crop(x, shape, offsets)")
def crop(op: PaddleOp, g: Builder) -> Value:
    x, model = op.input("x"), op.optional("y")
    dims = op.ints("shape_tensor", "shape", default=[])
    dims = g.shape(model) if model else dims
    starts = op.ints("offsets_tensor", "offsets", default=[])
    starts = g.ints([0] * x.rank) if starts.shape == (0,) else starts
    ends = g.where(g.apply("less", dims, 0), g.shape(x), g.add(starts, dims))
    inside = g.apply(
        "and", g.apply("greater_equal", starts, 0), g.apply("less_equal", ends, g.shape(x))
    )
    return g.slice(require(g, x, inside, "the crop leaves the input"), range(x.rank), starts, ends)


@lowers("split", pir=["split(x, sections, axis)", "split_with_num(x, axis)"])
def split(op: PaddleOp, g: Builder) -> list[Value]:
    x = op.input("x")
    axis, count = op.ints("axis_tensor", "axis", default=0), op.attr("num", 0)
    sections = op.ints("sections_tensor_list", "sections", default=[])
    total = g.gather(g.shape(x), axis)
    if count > 0:
        if count != _output_count(op):
            raise ModelError(f"num is {count}, but there are {_output_count(op)} outputs")
        sections = g.expand(g.div(total, count), [count])
    elif sections.constant is None or -1 in sections.constant:
        rest = g.sub(g.sub(total, g.reduce("sum", sections)), 1)
        sections = g.where(g.apply("equal", sections, -1), rest, sections)
    ends = g.emit(CumSum(0), sections)
    fits = g.apply("equal", g.gather(ends, g.ints([-1])), total)
    fits = g.apply("and", fits, g.apply("greater_equal", sections, 0))
    x = require(g, x, fits, "the size of the axis does not match the sections")
    cuts = [g.ints([0]), *(element(g, ends, index) for index in range(length(ends)))]
    return [
        along(g, x, axis, partial(g.narrow, start=start, end=end)) for start, end in pairwise(cuts)
    ]


def _output_count(op: PaddleOp) -> int:
    declared = op.declared()
    return declared.members if op.is_pir and declared else len(op.output_names())


@lowers("unstack", "unbind", pir=["unstack(x)", "unbind(x)"], ignores=["num"])
def unstack(op: PaddleOp, g: Builder) -> list[Value]:
    x, axis, count = op.input("x"), op.attr("axis", 0), _output_count(op)
    fits = g.apply("equal", g.dim(x, axis), count)
    x = require(g, x, fits, f"axis {axis} does not have size {count}")
    return [op.as_written(g.squeeze(g.narrow(x, axis, i, i + 1), [axis])) for i in range(count)]
