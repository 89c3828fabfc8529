"""Features for each region of interest."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import GatherNd
from oarlock.core.ops.reduction import CumSum
from oarlock.core.ops.regions import RoiAlign, RoiMaxPool
from oarlock.core.types import FLOAT64, INT64
from oarlock.frontends.common.axes import positions
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.layout import of_rank, spatial_sizes
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle import boxes as geometry
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


def regions(op: PaddleOp, g: Builder) -> tuple[Value, Value, Value]:
    """The feature maps, the boxes, and each box's image."""
    x, boxes = of_rank(op.input("x"), 4), op.tensor("rois")
    if offsets := op.optional("rois_lod"):
        boxes = LodValue(boxes.value, (g.ints(offsets),))
    images, batch = geometry.row_images(g, boxes, op.optional("rois_num"))
    agree = g.apply("equal", batch, g.dim(x, 0))
    message = "the boxes and the feature maps are for different numbers of images"
    return x, of_rank(boxes.value, 2), require(g, images, agree, message)


def _sizes(op: PaddleOp) -> tuple[int, int]:
    return op.attr("pooled_height", 1), op.attr("pooled_width", 1)


@lowers("roi_align", pir="roi_align(x, rois, rois_num)")
def roi_align(op: PaddleOp, g: Builder) -> Value:
    samples, aligned = max(op.attr("sampling_ratio", -1), 0), bool(op.attr("aligned", False))
    pool = RoiAlign(_sizes(op), op.attr("spatial_scale", 1), samples, aligned)
    return g.emit(pool, *regions(op, g))


@lowers("roi_pool", pir="roi_pool(x, rois, rois_num)")
def roi_pool(op: PaddleOp, g: Builder) -> Value:
    return g.emit(RoiMaxPool(_sizes(op), op.attr("spatial_scale", 1)), *regions(op, g))


def _product(g: Builder, a: Value, b: Value) -> Value:
    """Rounded on its own: fused into the next sum, it could move a bin's edge by a pixel."""
    return g.cast(g.mul(g.cast(a, FLOAT64), g.cast(b, FLOAT64)), a.dtype)


@lowers("psroi_pool", pir="psroi_pool(x, rois, rois_num)")
def position_sensitive_pool(op: PaddleOp, g: Builder) -> Value:
    """Each bin averages channels of its own, read off a table of running sums."""
    (x, boxes, images), (rows, columns) = regions(op, g), _sizes(op)
    low, high = geometry.halves(g, geometry.rounded(g, boxes))
    scale = g.constant(op.attr("spatial_scale", 1), x.dtype)
    low, high = _product(g, low, scale), _product(g, g.add(high, 1), scale)
    step = g.div(g.apply("max", g.sub(high, low), 0.1), g.constant([columns, rows], x.dtype))

    def edges(coordinate: int, bins: int) -> list[Value]:
        """The starts and the ends, each shaped to broadcast to [boxes, rows, columns]."""
        start, stride = (g.narrow(v, 1, coordinate, coordinate + 1) for v in (low, step))
        lines = g.add(_product(g, positions(g, bins + 1, x.dtype), stride), start)
        bounds = g.apply("floor", g.narrow(lines, 1, 0, -1)), g.apply("ceil", g.narrow(lines, 1, 1))
        size = g.cast(g.dim(x, 3 - coordinate), x.dtype)
        inside = (g.apply("min", g.apply("max", bound, 0), size) for bound in bounds)
        return [g.unsqueeze(g.cast(bound, INT64), [1 + coordinate]) for bound in inside]

    sums = g.emit(CumSum(3), g.emit(CumSum(2), g.cast(x, FLOAT64)))
    sums = g.pad(sums, {2: (1, 0), 3: (1, 0)})
    channels = op.attr("output_channels", 1)
    sums = g.reshape(sums, [0, channels, rows, columns, spatial_sizes(g, sums)])
    table, bins = g.move_axis(sums, 1, -1), g.ints([g.dim(boxes, 0), rows, columns, 1])
    own = [g.unsqueeze(images, [1, 2]), g.unsqueeze(positions(g, rows), [1]), positions(g, columns)]

    def up_to(row: Value, column: Value) -> Value:
        index = [g.expand(g.unsqueeze(part, [-1]), bins) for part in (*own, row, column)]
        return g.emit(GatherNd(), table, g.concat(index, -1))

    (left, right), (top, bottom) = edges(0, columns), edges(1, rows)
    total = g.sub(*(g.sub(up_to(row, right), up_to(row, left)) for row in (bottom, top)))
    area = g.apply("max", g.mul(g.sub(bottom, top), g.sub(right, left)), 1)
    mean = g.div(total, g.unsqueeze(g.cast(area, FLOAT64), [-1]))
    return g.move_axis(g.cast(mean, x.dtype), -1, 1)
