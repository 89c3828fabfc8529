"""The overlap of polygons in ONNX, by the method of `core.ops.polygons`."""

from __future__ import annotations

from oarlock.core.graph import Value
from oarlock.core.ops.polygons import NEGLIGIBLE
from oarlock.core.types import FLOAT64
from oarlock.writers.onnx.builder import OnnxBuilder


def polygon_overlap(g: OnnxBuilder, a: Value, b: Value, corners: int) -> Value:
    """[rows, 1 or n, 2 * corners] twice → intersection over union, [rows, n]."""
    first, second = (_sides(g, g.cast(x, FLOAT64), corners) for x in (a, b))
    gaps = _gaps(g, [g.unsqueeze(x, [3]) for x in first], [g.unsqueeze(x, [2]) for x in second])
    shared = g.mul(g.apply("abs", g.reduce("sum", gaps, [2, 3])), 0.5)
    areas = _area(g, first), _area(g, second)
    ratio = g.div(shared, g.sub(g.add(*areas), shared))
    solid = g.apply("greater", g.mul(*areas), 0)
    counts = g.apply("and", solid, g.apply("greater", ratio, NEGLIGIBLE))
    return g.cast(g.where(counts, ratio, 0), a.dtype)


def _sides(g: OnnxBuilder, polygons: Value, corners: int) -> list[Value]:
    x, y, next_x, next_y = (
        g.gather(polygons, g.ints([(2 * i + offset) % (2 * corners) for i in range(corners)]), 2)
        for offset in range(4)
    )
    return [x, y, g.sub(next_x, x), g.sub(next_y, y)]


def _area(g: OnnxBuilder, sides: list[Value]) -> Value:
    _, y, run, rise = sides
    return g.apply("abs", g.reduce("sum", g.mul(run, g.add(y, g.mul(rise, 0.5))), [2]))


def _gaps(g: OnnxBuilder, first: list[Value], second: list[Value]) -> Value:
    both = first, second
    ends = [(x, g.add(x, run)) for x, _, run, _ in both]
    left = g.apply("max", *(g.apply("min", *pair) for pair in ends))
    right = g.apply("min", *(g.apply("max", *pair) for pair in ends))
    near, far = (
        g.sub(*(g.add(y, g.mul(g.div(rise, run), g.sub(at, x))) for x, y, run, rise in both))
        for at in (left, right)
    )
    spread = g.add(g.apply("abs", near), g.apply("abs", far))
    mean = g.add(g.mul(spread, 0.5), g.div(g.apply("min", g.mul(near, far), 0), spread))
    areas = g.mul(g.mul(g.apply("sign", g.mul(first[2], second[2])), g.sub(right, left)), mean)
    counts = g.apply("and", g.apply("greater", right, left), g.apply("greater", spread, 0))
    return g.where(counts, areas, 0)
