"""Boxes, and sampling at computed coordinates."""

from __future__ import annotations

import math

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import NonZero
from oarlock.core.ops.nms import Nms, NmsByOperand
from oarlock.core.ops.regions import RoiAlign, RoiAlignMax, RoiMaxPool
from oarlock.core.ops.sampling import GridSample
from oarlock.core.ops.unique import Unique
from oarlock.core.types import FLOAT32, FLOAT64, INT64
from oarlock.frontends.common.axes import positions
from oarlock.frontends.common.layout import of_rank
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx

# A box that touches no other.
_NOWHERE = (1e30, 1e30, -1e30, -1e30)


@lowers_onnx("NonMaxSuppression")
def suppression(node: NodeReader, g: Builder) -> Value:
    boxes, scores = of_rank(node.input(), 3), of_rank(node.input(1), 3)
    most, overlap, least_score = (x and g.scalar(x) for x in map(node.optional, (2, 3, 4)))
    most, overlap = most or g.constant(0, INT64), overlap or g.constant(0, FLOAT32)
    corners = g.unsqueeze(
        _corners(g, boxes, node.choice("center_point_box", {0: False, 1: True})), [1]
    )
    floor = -math.inf
    if least_score and least_score.constant is not None and overlap.constant is not None:
        floor = least_score.constant.item()
    elif least_score:
        scores = g.where(g.apply("greater", scores, least_score), scores, -math.inf)
    if overlap.constant is None:
        found = g.emit(NmsByOperand(), corners, scores, overlap)
    else:
        nms = Nms(overlap.constant.item(), score_threshold=floor, order="class_then_score")
        found = g.emit_all(nms, corners, scores)[1]
    count = scores.shape[2]
    if most.constant is not None and count is not None and most.constant.item() >= count:
        return found
    image, label = (g.gather(found, g.constant(column, INT64), 1) for column in (0, 1))
    firsts, groups, _ = g.emit_all(Unique(), g.add(g.mul(image, g.dim(scores, 1)), label))
    standing = g.sub(positions(g, g.dim(found, 0)), g.gather(firsts, groups))
    return g.gather(found, g.flatten(g.emit(NonZero(), g.apply("less", standing, most))))


def _corners(g: Builder, boxes: Value, is_centered: bool) -> Value:
    """The low corner, then the high one. An empty box neither suppresses nor is suppressed."""
    first, second = g.narrow(boxes, 2, 0, 2), g.narrow(boxes, 2, 2)
    if is_centered:
        first, second = (combine(first, g.mul(second, 0.5)) for combine in (g.sub, g.add))
    low, high = g.apply("min", first, second), g.apply("max", first, second)
    sides = g.sub(high, low)
    has_area = g.apply("greater", g.mul(g.narrow(sides, 2, 0, 1), g.narrow(sides, 2, 1)), 0)
    return g.where(has_area, g.concat([low, high], 2), g.constant(_NOWHERE, boxes.dtype))


@lowers_onnx("RoiAlign")
def roi_align(node: NodeReader, g: Builder) -> Value:
    kind = node.choice("mode", {"avg": RoiAlign, "max": RoiAlignMax})
    mappings = {"half_pixel": True, "output_half_pixel": False}
    aligned = node.choice("coordinate_transformation_mode", mappings, "output_half_pixel")
    bins, samples = (
        (node.attr("output_height"), node.attr("output_width")),
        node.attr("sampling_ratio"),
    )
    return g.emit(kind(bins, node.attr("spatial_scale"), max(samples, 0), aligned), *node.inputs())


@lowers_onnx("MaxRoiPool")
def roi_max_pool(node: NodeReader, g: Builder) -> Value:
    (x, rois), (height, width) = node.inputs(), node.attr("pooled_shape")
    images = g.cast(g.gather(rois, g.constant(0, INT64), 1), INT64)
    pool = RoiMaxPool((height, width), node.attr("spatial_scale"))
    return g.emit(pool, x, g.narrow(rois, 1, 1), images)


@lowers_onnx("GridSample")
def grid_sample(node: NodeReader, g: Builder) -> Value:
    x, grid = node.inputs()
    mode = node.word("mode", "nearest linear bilinear cubic bicubic").removeprefix("bi")
    padding = node.word("padding_mode", "zeros border reflection")
    sample = GridSample(mode, padding, bool(node.attr("align_corners")))
    real = x.dtype if x.dtype.kind == "f" else FLOAT64
    return g.cast(g.emit(sample, g.cast(x, real), g.cast(grid, real)), x.dtype)
