"""Quadrilaterals of a feature map, warped upright."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import INT32
from oarlock.frontends.common.deformable import sample_pixels
from oarlock.frontends.common.layout import cell_coordinates
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle import boxes as geometry
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers
from oarlock.frontends.paddle.rules.roi import regions

_SLACK = 1e-4  # pixels


def _next_corner(g: Builder, corners: Value) -> Value:
    return g.gather(corners, g.ints([1, 2, 3, 0]), -2)


def _cross(g: Builder, a: Value, b: Value) -> Value:
    terms = g.mul(a, g.gather(b, g.ints([1, 0]), -1))
    return g.sub(g.narrow(terms, -1, 0, 1), g.narrow(terms, -1, 1))


def _homographies(g: Builder, corners: Value, height: int, width: int) -> Value:
    """[n, 4, 2] → [n, 3, 3], which takes a row (x, y, 1) of the output to one of the input."""
    edges = g.sub(_next_corner(g, corners), corners)
    lengths = g.apply("sqrt", g.reduce("sum", g.mul(edges, edges), [2]))
    opposite = g.add(*geometry.halves(g, lengths))
    down = max(height, 2) - 1
    across = g.div(g.mul(g.narrow(opposite, 1, 0, 1), down), g.narrow(opposite, 1, 1))
    across = g.apply("clip", geometry.rounded(g, across), parameters=(1, max(width, 2) - 1))

    first, second, third, fourth = (g.narrow(corners, 1, i, i + 1) for i in range(4))
    right, bottom = g.sub(second, third), g.sub(fourth, third)
    skew = g.sub(g.add(g.sub(first, second), third), fourth)
    determinant = g.add(_cross(g, right, bottom), 1e-5)

    def row(tilt: Value, corner: Value, steps: Value | int) -> Value:
        tilt = g.div(tilt, determinant)
        return g.div(g.concat([g.add(g.sub(corner, first), g.mul(tilt, corner)), tilt], 2), steps)

    along_x = row(_cross(g, skew, bottom), second, g.unsqueeze(across, [2]))
    along_y = row(_cross(g, right, skew), fourth, down)
    return g.concat([along_x, along_y, g.pad(first, {2: (0, 1)}, fill=1)], 1)


def _within(g: Builder, points: Value, corners: Value) -> Value:
    """[n, m, 2], [n, 4, 2] → [n, m]: on an edge, or left of an odd number of them."""

    def x_and_y(pairs: Value, axis: int) -> list[Value]:
        return [g.squeeze(g.narrow(g.unsqueeze(pairs, [axis]), 3, i, i + 1), [3]) for i in (0, 1)]

    def close(a: Value, b: Value) -> Value:
        return g.apply("less", g.apply("abs", g.sub(a, b)), _SLACK)

    def between(place: Value, a: Value, b: Value) -> Value:
        nearest = g.apply("min", g.apply("max", place, g.apply("min", a, b)), g.apply("max", a, b))
        return close(place, nearest)

    (x, y), (x0, y0), (x1, y1) = (
        x_and_y(points, 2),
        x_and_y(corners, 1),
        x_and_y(_next_corner(g, corners), 1),
    )
    level = close(y0, y1)
    meeting = g.add(g.div(g.mul(g.sub(y, y0), g.sub(x1, x0)), g.where(level, 1, g.sub(y1, y0))), x0)
    beside = g.apply("and", between(y, y0, y1), g.apply("not", level))
    on_level = g.apply("and", g.apply("and", level, close(y, y0)), between(x, x0, x1))
    on_edge = g.apply("or", on_level, g.apply("and", beside, close(meeting, x)))
    crossed = g.apply("and", beside, g.apply("not", close(y, g.apply("min", y0, y1))))
    crossed = g.apply("and", crossed, g.apply("greater", meeting, x))
    odd = g.apply("equal", g.apply("mod", g.reduce("sum", g.cast(crossed, INT32), [2]), 2), 1)
    return g.apply("or", g.reduce("any", on_edge, [2]), odd)


@lowers("roi_perspective_transform", outputs=["Out", "Mask", "TransformMatrix"])
def roi_perspective_transform(op: PaddleOp, g: Builder) -> tuple[LodValue, Value, Value]:
    x, quads, images = regions(op, g)
    height, width = op.attr("transformed_height"), op.attr("transformed_width")
    corners = g.reshape(g.mul(quads, op.attr("spatial_scale", 1)), [0, 4, 2])
    matrices = _homographies(g, corners, height, width)
    cells = g.reshape(cell_coordinates(g, [height, width], x.dtype), [-1, 2])
    projected = g.matmul(g.pad(cells, {1: (0, 1)}, fill=1), matrices)
    points = g.div(g.narrow(projected, 2, 0, 2), g.narrow(projected, 2, 2))

    size = g.cast(g.ints([g.dim(x, 3), g.dim(x, 2)]), x.dtype)
    nearest = g.apply("min", g.apply("max", points, 0), g.sub(size, 1))
    on_map = g.apply("less_equal", g.apply("abs", g.sub(points, nearest)), 0.5 - _SLACK)
    shown = g.apply("and", g.reduce("all", on_map, [2]), _within(g, points, corners))

    # The images are stacked into one, so that no box needs a copy of its own.
    tall = g.reshape(g.move_axis(x, 0, 1), [1, g.dim(x, 1), -1, g.dim(x, 3)])
    drop = g.mul(
        g.cast(g.unsqueeze(images, [1, 2]), x.dtype), g.mul(size, g.constant([0, 1], x.dtype))
    )
    sampled = sample_pixels(g, tall, g.unsqueeze(g.add(nearest, drop), [0]))
    y = g.move_axis(g.squeeze(g.where(shown, sampled, 0), [0]), 1, 0)
    mask = g.reshape(g.cast(shown, INT32), [0, 1, height, width])
    matrix = g.reshape(g.transpose(matrices, [0, 2, 1]), [0, 9])
    return LodValue(g.reshape(y, [0, 0, height, width]), op.tensor("rois").lod), mask, matrix
