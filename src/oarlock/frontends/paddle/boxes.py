"""What the detection rules share. A box is (x1, y1, x2, y2) on the last axis."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.reduction import CumSum, TopK
from oarlock.core.types import INT64
from oarlock.errors import ModelError
from oarlock.frontends.common.axes import positions
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.lod_value import LodValue


def halves(g: Builder, boxes: Value) -> tuple[Value, Value]:
    return g.narrow(boxes, -1, 0, 2), g.narrow(boxes, -1, 2, 4)


def center_and_size(g: Builder, boxes: Value, pixel_offset: bool) -> tuple[Value, Value]:
    low, high = halves(g, boxes)
    size = g.add(g.sub(high, low), pixel_offset)
    return g.add(low, g.mul(size, 0.5)), size


def decoded(
    g: Builder, anchors: Value, deltas: Value, pixel_offset: bool, growth: float | None = None
) -> Value:
    """Anchors moved and scaled by `deltas`. `growth` caps the logarithm of the scale."""
    center, size = center_and_size(g, anchors, pixel_offset)
    shift, stretch = halves(g, deltas)
    stretch = stretch if growth is None else g.apply("min", stretch, growth)
    center = g.add(g.mul(shift, size), center)
    reach = g.mul(g.mul(g.apply("exp", stretch), size), 0.5)
    return g.concat([g.sub(center, reach), g.sub(g.add(center, reach), pixel_offset)], -1)


def clipped(g: Builder, boxes: Value, image_shape: Value, pixel_offset: bool) -> Value:
    """`image_shape` starts with (height, width) on its last axis."""
    limit = g.sub(g.gather(image_shape, g.ints([1, 0, 1, 0]), -1), pixel_offset)
    return g.apply("max", g.apply("min", boxes, limit), 0)


def sides_cross(g: Builder, polygons: Value, corners: int) -> Value:
    """For each polygon, given as (x, y) for each corner on the last axis."""
    pairs = [(i, j) for j in range(corners) for i in range(j - 1) if j - i < corners - 1]
    a, b, c, d = (
        [
            g.gather(polygons, g.ints([(p[side] + end) % corners * 2 + xy for p in pairs]), -1)
            for xy in (0, 1)
        ]
        for side in (0, 1)
        for end in (0, 1)
    )

    def separates(start: list[Value], end: list[Value], *points: list[Value]) -> Value:
        run, rise = map(g.sub, end, start)
        turns = (
            g.sub(g.mul(run, g.sub(y, start[1])), g.mul(rise, g.sub(x, start[0])))
            for x, y in points
        )
        return g.apply("less", g.mul(*turns), 0)

    return g.reduce("any", g.apply("and", separates(a, b, c, d), separates(c, d, a, b)), [-1])


def rounded(g: Builder, x: Value) -> Value:
    """Halves go away from zero."""
    return g.mul(g.apply("sign", x), g.apply("floor", g.add(g.apply("abs", x), 0.5)))


def original_shape(g: Builder, image_info: Value) -> Value:
    """From (height, width, scale) after resizing."""
    return rounded(g, g.div(g.narrow(image_info, -1, 0, 2), g.narrow(image_info, -1, 2, 3)))


def best(g: Builder, scores: Value, count: int | None) -> tuple[Value, Value]:
    """The highest scores on the last axis, at most `count`, with their indices."""
    available = g.dim(scores, -1)
    taken = available if count is None else g.apply("min", available, count)
    values, indices = g.emit_all(TopK(scores.rank - 1), scores, taken)
    return values, indices


def ascending(g: Builder, keys: Value) -> Value:
    """The order that sorts 1-D `keys`, stably."""
    return g.emit_all(TopK(0, largest=False), keys, g.shape(keys))[1]


def offsets_from(g: Builder, counts: Value) -> Value:
    return g.pad(g.emit(CumSum(0), g.ints(counts)), {0: (1, 0)})


def row_images(g: Builder, rows: LodValue, counts: Value | None) -> tuple[Value, Value]:
    """Each row's image, and the number of images: by `counts` if given, or else by the LoD."""
    if counts is None and not rows.lod:
        raise ModelError("the boxes come with neither a LoD nor a count for each image")
    if counts is None:
        offsets = rows.lod[-1]
    else:
        counts = require(g, counts, g.apply("greater_equal", counts, 0), "a count is negative")
        offsets = offsets_from(g, counts)
    total = g.dim(rows.value, 0)
    adds_up = g.apply("equal", g.narrow(offsets, 0, -1), total)
    offsets = require(g, offsets, adds_up, "the counts for each image do not add up to the boxes")
    ends = g.narrow(offsets, 0, 1)
    passed = g.apply("greater_equal", g.unsqueeze(positions(g, total), [1]), ends)
    return g.reduce("sum", g.cast(passed, INT64), [1]), g.shape(ends)


def membership(g: Builder, labels: Value, count: int | Value) -> Value:
    """[..., n] → [..., count, n]: whether each row has each label."""
    return g.apply("equal", g.unsqueeze(labels, [-2]), g.unsqueeze(positions(g, count), [1]))


def tally(g: Builder, labels: Value, count: int | Value) -> Value:
    return g.reduce("sum", g.cast(membership(g, labels, count), INT64), [-1])
