"""Pooling and resizing of channels-last images, driven by one small table for each axis."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oarlock.engines.native.codegen import maths
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.jit import Kernel
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.sink import Cursor, Sink, SinkSpec
from oarlock.engines.native.plan.launches import Launches, Work
from oarlock.engines.native.plan.sizes import ceil_div
from oarlock.engines.native.plan.views import View


def _launch(
    p: Launches, label: str, kernel: int, x: View, tables: Sequence[View], sink: Sink, taps: int
) -> None:
    images, height, width, channels = sink.out.shape
    arguments = [x, *x.strides[:3], *tables, images, height, width, channels, *sink.arguments()]
    work = Work(images * height, width * ceil_div(channels, p.target.lanes) * (2 + taps), width)
    p.add(label, kernel, arguments, work, sink.out, sink.views, 3)


def pool(p: Launches, kind: str, x: View, tables: Sequence[View], sink: Sink) -> None:
    """`tables` are for y, then x: int64 rows of (start, end, divisor)."""
    taps = 4 + x.size // sink.out.size
    _launch(p, "pool", _pool(p.target, kind == "max", sink.spec(2)), x, tables, sink, taps)


def resize(p: Launches, taps: int, x: View, tables: Sequence[View], sink: Sink) -> None:
    """`tables` are for y, then x: [place, tap] int64 indices, and float32 weights."""
    _launch(p, "resize", _resize(p.target, taps, sink.spec(2)), x, tables, sink, taps * taps)


@Kernel
def _pool(k: Code, is_max: bool, spec: SinkSpec) -> None:
    source, (image_stride, row_stride, pixel_stride) = k.pointer(), k.sizes(3)
    y_table, x_table = k.pointer("i64"), k.pointer("i64")
    grid, (width, channels), sink = k.sizes(2), k.sizes(2), Cursor(k, spec)
    neutral = k.vector(float(np.finfo(np.float32).min) if is_max else 0)
    for (image,), low, high in k.spans(grid):
        for y in k.range(low, high):
            top, bottom, y_divisor = ((y_table + y * 3 + i).get() for i in range(3))
            line = sink.at([image, y])
            for x in k.range(0, width):
                left, right, x_divisor = ((x_table + x * 3 + i).get() for i in range(3))
                share = (1 / (y_divisor * x_divisor).convert("sitofp", "float")).splat()
                for channel, mask in k.heavy_vectors(channels):
                    total = [neutral]
                    for row in k.range(top, bottom, carry=total):
                        start = source + image * image_stride + row * row_stride + channel
                        part = [neutral]
                        for column in k.range(left, right, carry=part):
                            seen = (start + column * pixel_stride).load(mask)
                            part[0] = maths.maximum(part[0], seen) if is_max else part[0] + seen
                        total[0] = maths.maximum(*total, *part) if is_max else total[0] + part[0]
                    result = total[0] if is_max else total[0] * share
                    line.at_pixel(2, x).store(channel, result, mask)


@Kernel
def _resize(k: Code, taps: int, spec: SinkSpec) -> None:
    source, (image_stride, row_stride, pixel_stride) = k.pointer(), k.sizes(3)
    y_indices, y_weights, x_indices, x_weights = map(k.pointer, ("i64", "float") * 2)
    grid, (width, channels), sink = k.sizes(2), k.sizes(2), Cursor(k, spec)
    for (image,), low, high in k.spans(grid):
        for y in k.range(low, high):
            line, start = sink.at([image, y]), source + image * image_stride
            rows = [start + (y_indices + y * taps + i).get() * row_stride for i in range(taps)]
            y_shares = [(y_weights + y * taps + i).get().splat() for i in range(taps)]
            for x in k.range(0, width):
                columns = [(x_indices + x * taps + j).get() * pixel_stride for j in range(taps)]
                x_shares = [(x_weights + x * taps + j).get().splat() for j in range(taps)]
                place = line.at_pixel(2, x)
                for channel, mask in k.vectors(channels):
                    seen = [[(row + at + channel).load(mask) for at in columns] for row in rows]
                    result = seen[0][0]
                    if taps > 1:
                        result = _blend([_blend(row, x_shares) for row in seen], y_shares)
                    place.store(channel, result, mask)


def _blend(values: Sequence[Term], shares: Sequence[Term]) -> Term:
    total = values[0] * shares[0]
    for value, share in zip(values[1:], shares[1:]):
        total = value.fma(share, total)
    return total
