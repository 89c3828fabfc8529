"""Pooling, with and without indices, and its reverse."""

from __future__ import annotations

import math
from typing import Literal

from oarlock import limits
from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.indexing import GatherElements, ScatterElements
from oarlock.core.ops.pool import AdaptivePool, Pool
from oarlock.core.ops.reduction import ArgReduce
from oarlock.core.types import FLOAT32, INT32, INT64
from oarlock.frontends.common.axes import positions
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.layout import of_rank, spatial_sizes
from oarlock.frontends.paddle.layout import (
    as_nchw,
    channel_axis,
    counted,
    from_nchw,
    window_pads,
)
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers

Spans = tuple[Value, Value]  # on one axis, where each window starts and where it ends


def _window(op: PaddleOp) -> tuple[int, ...]:
    return tuple(op.static_ints("ksize", "kernel_size"))


def _sliding(op: PaddleOp, kind: Literal["max", "avg"], exclusive: bool) -> Pool:
    window, rounds_up = _window(op), bool(op.attr("ceil_mode", False))
    pads = window_pads(op, len(window))
    return Pool(kind, window, tuple(op.attr("strides")), pads, rounds_up, exclusive)


def _even_spans(g: Builder, size: Value, count: Value) -> Spans:
    edges = g.mul(positions(g, g.add(count, 1)), size)
    ends = g.div(g.add(g.narrow(edges, 0, 1), g.sub(count, 1)), count)
    return g.div(g.narrow(edges, 0, 0, -1), count), ends


def _adaptive_spans(g: Builder, x: Value, sizes: Value) -> list[Spans]:
    counts = (g.narrow(sizes, 0, axis, axis + 1) for axis in range(x.rank - 2))
    return [_even_spans(g, g.dim(x, axis), count) for axis, count in enumerate(counts, 2)]


def _span_means(g: Builder, x: Value, spans: list[Spans]) -> Value:
    for axis, (starts, ends) in enumerate(spans, 2):
        places = g.unsqueeze(positions(g, g.dim(x, axis)), [1])
        covered = g.apply(
            "and", g.apply("less_equal", starts, places), g.apply("less", places, ends)
        )
        shares = g.div(g.cast(covered, x.dtype), g.cast(g.sub(ends, starts), x.dtype))
        x = g.move_axis(g.matmul(g.move_axis(x, axis, -1), shares), -1, axis)
    return x


def _span_maxima(g: Builder, x: Value, spans: list[Spans]) -> tuple[Value, Value]:
    """Each window's first maximum, and its place in the flattened image."""
    space = spatial_sizes(g, x)
    index = g.reshape(positions(g, g.reduce("prod", space), INT32), space)
    index = g.expand(index, g.shape(x))
    for axis, (starts, ends) in reversed(list(enumerate(spans, 2))):
        starts, ends = g.apply("max", starts, 0), g.apply("min", ends, g.dim(x, axis))
        filled = g.apply("less", starts, ends)
        starts = require(g, starts, filled, "a window lies wholly outside the input")
        taps = positions(g, g.reduce("max", g.sub(ends, starts)))
        last = g.unsqueeze(g.sub(ends, 1), [1])
        places = g.apply("min", g.add(g.unsqueeze(starts, [1]), taps), last)
        windows = [g.gather(source, places, axis) for source in (x, index)]
        winner = g.emit(ArgReduce("max", axis + 1, keepdims=True), windows[0])
        pick = GatherElements(axis + 1)
        x, index = (g.squeeze(g.emit(pick, seen, winner), [axis + 1]) for seen in windows)
    return x, index


def _pooled(op: PaddleOp, g: Builder, x: Value, kind: Literal["max", "avg"]) -> Value:
    sizes, adaptive = op.ints("ksize", "kernel_size"), op.attr("adaptive", False)
    to_one = sizes.constant is not None and (sizes.constant == 1).all()
    if op.attr("global_pooling", False) or (adaptive and to_one):
        return g.reduce("max" if kind == "max" else "mean", x, range(2, x.rank), keepdims=True)
    if not adaptive:
        return g.emit(_sliding(op, kind, bool(op.attr("exclusive", True))), x)
    if sizes.constant is not None:
        return g.emit(AdaptivePool(kind, _window(op)), x)
    spans = _adaptive_spans(g, x, sizes)
    return _span_means(g, x, spans) if kind == "avg" else _span_maxima(g, x, spans)[0]


@lowers(
    "pool2d",
    "pool3d",
    pir=["pool2d(x, kernel_size)", "pool3d(x)"],
    ignores=["ceil_mode", "exclusive", "paddings", "padding_algorithm", "strides", "is_test"],
)
def pool(op: PaddleOp, g: Builder) -> Value:
    kind = op.choice("pooling_type", {"max": "max", "avg": "avg"})
    return from_nchw(op, g, _pooled(op, g, as_nchw(op, g, op.input("x")), kind))


@lowers(pir="lp_pool2d(x, kernel_size)", ignores=["exclusive", "pooling_type"])
def power_pool(op: PaddleOp, g: Builder) -> Value:
    x, power = as_nchw(op, g, op.input("x")), op.attr("norm_type")
    for flag in ("adaptive", "global_pooling"):
        op.choice(flag, {False: None}, False)
    if power == math.inf:
        return from_nchw(op, g, g.emit(_sliding(op, "max", True), x))
    # Sums over windows are a convolution with ones, and rounding up is more padding at the end.
    sliding = _sliding(op, "avg", True)
    limits.TENSOR_BYTES.check(math.prod(sliding.window) * 8, "the window of lp_pool2d")
    pads, strides = sliding.pads, sliding.strides
    if sliding.ceil_mode:
        if pads is None:
            raise op.unsupported("ceil_mode with padding_algorithm", "SAME")
        pads = tuple((before, after + n - 1) for (before, after), n in zip(pads, strides))
    planes = g.reshape(g.apply("pow", x, power), [-1, 1, spatial_sizes(g, x)])
    ones = g.full([1, 1, *sliding.window], 1, x.dtype)
    total = g.emit(Conv(strides, pads, (1, 1)), planes, ones)
    total = g.reshape(total, [g.dim(x, 0), g.dim(x, 1), spatial_sizes(g, total)])
    return from_nchw(op, g, g.apply("pow", total, g.div(g.constant(1, x.dtype), power)))


@lowers(
    "max_pool2d_with_index",
    "max_pool3d_with_index",
    pir=["max_pool2d_with_index(x)", "max_pool3d_with_index(x)"],
    outputs=["Out", "Mask"],
    ignores=["ceil_mode", "paddings", "strides"],
)
def max_pool_with_index(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    x = op.input("x")
    y = _pooled(op, g, x, "max")
    if op.attr("global_pooling", False) or op.attr("adaptive", False):
        return y, _span_maxima(g, x, _adaptive_spans(g, x, spatial_sizes(g, y)))[1]
    sliding, spans = _sliding(op, "max", True), []
    for axis, (before, _) in enumerate(sliding.pads or ()):
        starts = g.sub(g.mul(positions(g, g.dim(y, 2 + axis)), sliding.strides[axis]), before)
        spans.append((starts, g.add(starts, sliding.window[axis])))
    return y, _span_maxima(g, x, spans)[1]


def _fractional_spans(g: Builder, size: Value, count: int, window: int, phase: float) -> Spans:
    def real(number: Value) -> Value:
        return g.cast(number, FLOAT32)

    step = g.div(real(g.sub(size, window)), count - (window > 0))
    shift = g.constant([phase], FLOAT32)
    if not window:  # The phase is scaled so that no window is more than one wider than another.
        base = g.div(size, count)
        first = g.sub(g.div(real(g.add(base, 2)), step), 1)
        last = g.sub(g.div(real(g.sub(g.add(size, 1), base)), step), count - 1)
        shift = g.mul(shift, g.apply("min", first, last))
    edges = g.cast(g.mul(g.add(positions(g, count + 1, FLOAT32), shift), step), INT64)
    edges = g.sub(edges, g.narrow(edges, 0, 0, 1))
    starts = g.narrow(edges, 0, 0, -1)
    return starts, g.add(starts, window) if window else g.narrow(edges, 0, 1)


@lowers(pir=["fractional_max_pool2d(x)", "fractional_max_pool3d(x)"], ignores=["return_mask"])
def fractional_max_pool(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    x, phase = of_rank(op.input("x"), 4, 5), op.attr("random_u", 0)
    if not 0 < phase < 1:  # Paddle would draw one afresh for each run.
        raise op.unsupported("random_u", phase)
    shapes = zip(counted(op, "output_size", x.rank - 2), counted(op, "kernel_size", x.rank - 2))
    spans = [_fractional_spans(g, g.dim(x, i), *shape, phase) for i, shape in enumerate(shapes, 2)]
    return _span_maxima(g, x, spans)


@lowers(
    "unpool",
    "unpool3d",
    pir=["unpool(x, indices, output_size)", "unpool3d(x, indices)"],
    ignores=["ksize", "paddings", "padding", "strides"],
)
def unpool(op: PaddleOp, g: Builder) -> Value:
    x, indices = of_rank(op.input("x"), 4, 5), op.input("indices")
    op.choice("unpooling_type", {"max": None}, "max")
    if channel_axis(op) != 1:
        raise op.unsupported("data_format", op.attr("data_format"))
    sizes = op.ints("output_size", default=[])
    if sizes.constant is not None and not (sizes.constant > 0).any():
        pads = g.mul(op.ints("paddings", "padding"), 2)
        spread = g.mul(g.sub(spatial_sizes(g, x), 1), op.ints("strides"))
        sizes = g.sub(g.add(spread, op.ints("ksize")), pads)
    sizes = g.reshape(sizes, [x.rank - 2])
    blank = g.full([g.dim(x, 0), g.dim(x, 1), g.reduce("prod", sizes)], 0, x.dtype)
    flat = (g.reshape(part, [0, 0, -1]) for part in (indices, x))
    return g.reshape(g.emit(ScatterElements(2), blank, *flat), [0, 0, sizes])
