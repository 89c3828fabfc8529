"""Pooling: by ONNX's own ops where their windows are Paddle's, and by gathering where not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oarlock.core.graph import Value
from oarlock.core.ops.conv import Pads
from oarlock.core.ops.pool import AdaptivePool, Pool
from oarlock.core.ops.slicing import Pad
from oarlock.core.types import FLOAT64, Dim
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.mappers.conv import (
    flat_pads,
    known_same_padding,
    same_padding_at_run_time,
)
from oarlock.writers.onnx.registry import maps


@maps(Pool)
def pool(op: Pool, g: OnnxBuilder, x: Value) -> Value:
    op = replace(op, pads=op.pads or known_same_padding(x.shape[2:], op.window, op.strides))
    op_type = "MaxPool" if op.kind == "max" else "AveragePool"
    padded = op.pads is None or bool(np.any(op.pads))
    counts_padding = op.kind == "avg" and not op.exclusive and padded
    if x.dtype != FLOAT64 and x.rank <= 5:
        if pads := _floor_mode_padding(op, x.shape[2:], counts_padding):
            return g.onnx(
                op_type,
                x,
                count_include_pad=1 if counts_padding else None,
                kernel_shape=op.window,
                pads=flat_pads(pads),
                strides=op.strides,
            )
        overlapping = all(k >= stride for k, stride in zip(op.window, op.strides))
        if op.pads is None and overlapping and not (op.ceil_mode or counts_padding):
            return g.onnx(
                op_type, x, auto_pad="SAME_UPPER", kernel_shape=op.window, strides=op.strides
            )
    for axis in range(2, x.rank):
        x = _pool_axis(op, g, x, axis)
    return x


def _floor_mode_padding(op: Pool, space: Sequence[Dim], counts_padding: bool) -> Pads | None:
    """The padding with which ONNX, rounding down, has Paddle's windows and divisors, if any.

    ONNX's own ceil_mode drops a last window that Paddle keeps; more padding at the end does not.
    """
    if op.pads is None:
        return None
    pads = []
    for axis, (size, (before, after)) in enumerate(zip(space, op.pads)):
        window, stride = op.window[axis], op.strides[axis]
        if size is None:
            after += stride - 1 if op.ceil_mode else 0
            if counts_padding and stride > 1 and 1 + before + after < window:
                return None  # The divisor shrinks for an input smaller than the window.
        else:
            least = (op.count(axis, size) - 1) * stride + window - size - before
            after = before if least <= before < least + stride else max(least, 0)
        # Paddle counts no more padding at the end than it has at the start.
        if max(before, after) >= window or (counts_padding and after > before):
            return None
        pads.append((before, after))
    return tuple(pads)


def _pool_axis(op: Pool, g: OnnxBuilder, x: Value, axis: int) -> Value:
    """`Pool.windows`, worked out in the graph."""
    size, window, stride = g.dim(x, axis), op.window[axis - 2], op.strides[axis - 2]
    if op.pads is None:
        before, after = same_padding_at_run_time(g, size, g.ints([window]), stride)
    else:
        before, after = (g.ints([n]) for n in op.pads[axis - 2])
    room = g.add(size, g.add(g.add(before, after), (stride - 1 if op.ceil_mode else 0) - window))
    first = g.sub(g.mul(g.arange(g.add(g.div(room, stride), 1)), stride), before)
    last = g.apply("min", g.add(first, window), g.add(size, before))
    starts, ends = g.apply("max", first, 0), g.apply("min", last, size)
    divisors = g.sub(ends, starts) if op.exclusive else g.sub(last, first)
    return _gather_windows(g, op.kind, x, axis, starts, ends, divisors, g.ints([window]))


@maps(AdaptivePool)
def adaptive_pool(op: AdaptivePool, g: OnnxBuilder, x: Value) -> Value:
    if set(op.sizes) == {1}:
        if x.dtype == FLOAT64:
            return g.reduce("max" if op.kind == "max" else "mean", x, range(2, x.rank), True)
        return g.onnx("GlobalMaxPool" if op.kind == "max" else "GlobalAveragePool", x)
    even = [_even_windows(op, axis, size) for axis, size in enumerate(x.shape[2:])]
    window, strides = zip(*(steps or (1, 1) for steps in even))
    if max(window + strides) > 1:
        x = g.emit(Pool(op.kind, window, strides, ((0, 0),) * len(even)), x)
    for axis, count in enumerate(op.sizes, 2):
        if even[axis - 2]:
            continue
        if count == 1:
            x = g.reduce("max" if op.kind == "max" else "mean", x, [axis], keepdims=True)
            continue
        size, places = g.dim(x, axis), g.arange(count)
        starts = g.div(g.mul(places, size), count)
        ends = g.div(g.add(g.mul(g.add(places, 1), size), count - 1), count)
        lengths = g.sub(ends, starts)
        x = _gather_windows(g, op.kind, x, axis, starts, ends, lengths, g.reduce("max", lengths))
    return x


def _even_windows(op: AdaptivePool, axis: int, size: Dim) -> tuple[int, int] | None:
    """The window and stride of the plain pool that does the same on this axis, if there is one."""
    if size is None:
        return None
    starts, ends, _ = op.windows(axis, size)
    lengths, gaps = set((ends - starts).tolist()), set(np.diff(starts).tolist()) or {size}
    return (min(lengths), min(gaps)) if len(lengths) == len(gaps) == 1 and min(gaps) else None


def _gather_windows(
    g: OnnxBuilder,
    kind: str,
    x: Value,
    axis: int,
    starts: Value,
    ends: Value,
    divisors: Value,
    widest: Value,
) -> Value:
    later = x.rank - axis - 1
    places = g.add(g.unsqueeze(starts, [1]), g.arange(widest))
    # Short windows are filled up from one added element, as OpenCV 4 has no boolean tensors.
    filler = g.constant(np.finfo(x.dtype).min if kind == "max" else 0, x.dtype)
    added = g.ints([int(n == x.rank + axis) for n in range(2 * x.rank)])
    places = g.where(g.apply("less", places, g.unsqueeze(ends, [1])), places, g.dim(x, axis))
    seen = g.gather(g.emit(Pad(), x, added, filler), places, axis, wraps=False)
    if kind == "max":
        return g.reduce("max", seen, [axis + 1])
    total = g.reduce("sum", seen, [axis + 1])
    return g.div(total, g.unsqueeze(g.cast(divisors, x.dtype), range(1, 1 + later)))
