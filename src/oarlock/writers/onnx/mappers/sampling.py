"""Grid sampling: by ONNX's GridSample where the opset has it, and by gathering where not."""

from __future__ import annotations

import itertools

from oarlock.core.graph import Value
from oarlock.core.ops.indexing import GatherElements
from oarlock.core.ops.sampling import GridSample
from oarlock.core.types import FLOAT32, INT64
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.registry import maps


@maps(GridSample, since=11)
def grid_sample(op: GridSample, g: OnnxBuilder, x: Value, grid: Value) -> Value:
    if op.in_pixels:
        size = g.cast(g.ints([g.dim(x, axis) for axis in range(x.rank - 1, 1, -1)]), x.dtype)
        grid = g.sub(g.div(g.add(grid, 0.5), g.mul(size, 0.5)), 1)
        return g.emit(GridSample(op.mode, op.padding, align_corners=False), x, grid)
    # Runtimes round and reflect in ways of their own, which only blending hides.
    plain = op.mode == "linear" and op.padding != "reflection"
    if op.mode == "cubic" or (plain and g.opset >= 16 and x.rank == 4 and x.dtype == FLOAT32):
        mode, corners = op.mode if g.opset >= 20 else f"bi{op.mode}", op.align_corners
        return g.onnx(
            "GridSample", x, grid, align_corners=corners, mode=mode, padding_mode=op.padding
        )
    space = [g.dim(x, axis) for axis in range(2, x.rank)]
    points = g.reshape(grid, [0, 1, -1, len(space)])
    axes = [
        _taps(op, g, g.gather(points, g.constant(-1 - axis, INT64), 3), size)
        for axis, size in enumerate(space)
    ]
    pixels, y = g.reshape(x, [0, 0, -1]), None
    for corner in itertools.product(*axes):
        (place, weight), *later = corner
        for (index, share), size in zip(later, space[1:]):
            place, weight = g.add(g.mul(place, size), index), g.mul(weight, share)
        seen = g.emit(GatherElements(2), pixels, g.expand(place, [g.dim(x, 1), 1]))
        term = g.where(g.apply("equal", weight, 0), 0, g.mul(seen, weight))
        y = term if y is None else g.add(y, term)
    assert y is not None
    return g.reshape(y, [0, 0, g.narrow(g.shape(grid), 0, 1, -1)])


def _taps(
    op: GridSample, g: OnnxBuilder, coordinates: Value, size: Value
) -> list[tuple[Value, Value]]:
    """Indices on one axis, with weights that are 0 where the place lies outside."""
    last = g.cast(g.sub(size, 1), coordinates.dtype)
    span, margin = (last, 0.0) if op.align_corners else (g.add(last, 1), 0.5)

    def held(places: Value) -> Value:
        return g.apply("min", g.apply("max", places, 0), last)

    places = g.sub(g.mul(g.add(coordinates, 1), g.mul(span, 0.5)), margin)
    if op.padding == "reflection":
        period = g.apply("max", g.mul(span, 2), 1)
        folded = g.apply("fmod", g.apply("abs", g.add(places, margin)), period)
        places = g.sub(g.apply("min", folded, g.sub(period, folded)), margin)
    if op.padding != "zeros":
        places = held(places)
    taps: list[tuple[Value, Value | float]]
    if op.mode == "linear":
        below = g.apply("floor", places)
        above = g.add(below, 1)
        taps = [(below, g.sub(above, places)), (above, g.sub(places, below))]
    elif op.mode == "nearest":
        taps = [(g.apply("round", places), 1)]
    else:
        away = g.apply("floor", g.add(g.apply("abs", places), 0.5))
        taps = [(g.mul(g.apply("sign", places), away), 1)]
    return [
        (g.cast(held(at), INT64), g.mul(g.cast(g.apply("equal", held(at), at), at.dtype), weight))
        for at, weight in taps
    ]
