"""Resize, and Upsample before it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.op import Op
from oarlock.core.ops.integer import Saturate
from oarlock.core.ops.resample import CropAndResample, Resample
from oarlock.core.types import BOOL, FLOAT32, FLOAT64, check_axes, differ
from oarlock.errors import ModelError, OperandError
from oarlock.frontends.common.axes import extent, sizes
from oarlock.frontends.common.layout import spatial_sizes
from oarlock.frontends.onnx.elements import SizeOf, trace_element
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx

_MAPPINGS = (
    "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric "
    "tf_half_pixel_for_nn tf_crop_and_resize"
)


@lowers_onnx("Resize", "Upsample")
def resize(node: NodeReader, g: Builder) -> Value:
    x = node.input()
    how, target = _earlier_form(node, g) if node.version < 11 else _later_form(node, g)
    named = check_axes(node.attr("axes") or range(x.rank), x.rank)
    if differ(target.type.size, len(named)):
        raise OperandError(f"expected a scale or a size for {len(named)} axes, got {target.type}")
    crops, fill = how.mapping == "tf_crop_and_resize", node.attr("extrapolation_value")
    may_skip = not crops and how.aspect == "stretch"
    kept = {axis for n, axis in enumerate(named) if may_skip and _keeps(x, axis, target, n)}
    if kept >= {0, 1} or len(named) == len(kept):  # Images keep the layout that kernels take.
        kept &= {0, 1}
    places = [n for n, axis in sorted(enumerate(named), key=lambda p: p[1]) if axis not in kept]
    if not places:
        return x
    leading = [n for n in places if named[n] < 2]
    if may_skip and leading and len(places) > 2 and (x.dtype.kind == "f" or how.mode == "nearest"):
        # Most likely these stay as they are. Apart from them, the rest suits the kernels.
        first = [_picked(g, target, leading, len(named))]
        x = _along_axes(g, x, [named[n] for n in leading], how, first)
        places = places[len(leading) :]
    operands = [_picked(g, target, places, len(named))]
    op: Op = how
    if crops:
        ends = [n + len(named) for n in places]
        operands.append(g.gather(g.cast(node.input(1), FLOAT32), g.ints(places + ends)))
        op = CropAndResample(how, fill)
    return _along_axes(g, x, [named[n] for n in places], op, operands)


def _earlier_form(node: NodeReader, g: Builder) -> tuple[Resample, Value]:
    scales = node.attr("scales")
    mode = node.choice("mode", {"nearest": "nearest", "linear": "linear", "bilinear": "linear"})
    target = g.constant(scales, FLOAT32) if scales else node.input(1)
    return Resample(mode, "asymmetric", "simple"), target  # type: ignore[arg-type]


def _later_form(node: NodeReader, g: Builder) -> tuple[Resample, Value]:
    given = [x for x in (node.optional(2), node.optional(3)) if x and x.type.size != 0]
    if len(given) != 1:
        raise ModelError("expected either scales or sizes")
    mode = node.word("mode", "nearest linear cubic")
    aspect = node.word("keep_aspect_ratio_policy", "stretch not_larger not_smaller", "stretch")
    is_scaled = given[0].dtype.kind == "f"
    how = Resample(
        mode,
        node.word("coordinate_transformation_mode", _MAPPINGS),
        node.word("nearest_mode", "floor ceil round_prefer_floor round_prefer_ceil"),
        node.attr("cubic_coeff_a"),
        bool(node.attr("exclude_outside")),
        bool(node.attr("antialias", 0)) and mode != "nearest",
        "stretch" if is_scaled else aspect,
    )
    return how, given[0]


def _keeps(x: Value, axis: int, target: Value, place: int) -> bool:
    """Whether the axis is known to stay as it is."""
    source = trace_element(target, place)
    if target.dtype.kind == "f":
        return source == 1
    return source is not None and source in (x.shape[axis], SizeOf(x, axis))


def _picked(g: Builder, target: Value, places: Sequence[int], count: int) -> Value:
    """Some of its elements, as constants where they are known."""
    known = [trace_element(target, place) for place in places]
    if all(isinstance(number, int | float) for number in known):
        return g.constant(known, target.dtype)
    return target if places == list(range(count)) else g.gather(target, g.ints(places))


def _along_axes(g: Builder, x: Value, axes: list[int], op: Op, operands: Sequence[Value]) -> Value:
    """The op resizes every axis but the first two."""
    others = [axis for axis in range(x.rank) if axis not in axes]
    order = others + axes
    image = g.transpose(x, order)
    if len(others) != 2:
        lead = [extent(g, x, others), g.ints([1]), sizes(g, x, axes)]
        image = g.reshape(image, lead, zero_copies=False)
    how = op.how if isinstance(op, CropAndResample) else op
    if isinstance(how, Resample) and how.mode != "nearest" and x.dtype.kind in "iu":
        bounds = np.iinfo(x.dtype)
        blended = g.emit(op, g.cast(image, FLOAT64), *operands)
        y = g.emit(Saturate(x.dtype, bounds.min, bounds.max, ties_to_even=True), blended)
    elif x.dtype == BOOL:
        y = g.cast(g.emit(op, g.cast(image, np.uint8), *operands), BOOL)
    else:
        y = g.emit(op, image, *operands)
    if len(others) != 2:
        y = g.reshape(y, [sizes(g, x, others), spatial_sizes(g, y)], zero_copies=False)
    return g.transpose(y, list(map(order.index, range(x.rank))))
