"""Pooling and resizing of channels-last images, driven by one small table for each axis."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oarlock.engines.native.codegen import maths
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.jit import Kernel
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.sink import Cursor, Sink, SinkSpec
from oarlock.engines.native.plan.launches import Arguments, Launches, Work
from oarlock.engines.native.plan.sizes import ceil_div
from oarlock.engines.native.plan.views import View


def _work(p: Launches, sink: Sink, cycles: int) -> Work:
    images, height, width, channels = sink.out.shape
    return Work(images * height, width * ceil_div(channels, p.target.lanes) * cycles, width)


def pool(p: Launches, kind: str, x: View, tables: Sequence[View], sink: Sink) -> None:
    """For any windows. `tables` are for y, then x: int64 rows of (start, end, divisor)."""
    arguments = [x, *x.strides[:3], *tables, *sink.out.shape, *sink.arguments()]
    kernel, work = (
        _pool(p.target, kind == "max", sink.spec(2)),
        _work(p, sink, 6 + x.size // sink.out.size),
    )
    p.add("pool", kernel, arguments, work, sink.out, sink.views, 3)


def resize(
    p: Launches, taps: int, x: View, down: Sequence[View], across: Sequence[View], sink: Sink
) -> None:
    """Each axis has [place, tap] int64 indices and float32 weights, or nothing if it stays."""
    images, height, width, channels = sink.out.shape
    views = x, *sink.views
    if not across and all(view.strides[2] == channels * view.strides[3] for view in views):
        width, channels = 1, width * channels  # One run, whatever the number of channels.
    arguments: Arguments = [x, *x.strides[:3], *down, *across, images, height, width, channels]
    kernel = _resize(p.target, taps * bool(down), taps * bool(across), sink.spec(2))
    work = _work(p, sink, 2 + taps)
    p.add("resize", kernel, arguments + sink.arguments(), work, sink.out, sink.views, 3)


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


class _Axis:
    def __init__(self, k: Code, taps: int, stride: Term) -> None:
        self._taps, self._stride = taps, stride
        self._tables = [k.pointer("i64"), k.pointer()] if taps else []

    def at(self, place: Term) -> tuple[list[Term], list[Term]]:
        """The offsets that this output place draws on, and their shares."""
        if not self._taps:
            return [place * self._stride], []
        indices, weights = (
            [(table + place * self._taps + tap).get() for tap in range(self._taps)]
            for table in self._tables
        )
        return [index * self._stride for index in indices], [share.splat() for share in weights]


@Kernel
def _resize(k: Code, y_taps: int, x_taps: int, spec: SinkSpec) -> None:
    source, (image_stride, row_stride, pixel_stride) = k.pointer(), k.sizes(3)
    down, across = _Axis(k, y_taps, row_stride), _Axis(k, x_taps, pixel_stride)
    grid, (width, channels), sink = k.sizes(2), k.sizes(2), Cursor(k, spec)
    for (image,), low, high in k.spans(grid):
        for y in k.range(low, high):
            line, (rows, y_shares) = sink.at([image, y]), down.at(y)
            for x in k.range(0, width):
                place, (columns, x_shares) = line.at_pixel(2, x), across.at(x)
                start = source + image * image_stride
                pixels = [[start + row + column for column in columns] for row in rows]
                for channel, mask in k.vectors(channels):
                    seen = [[(pixel + channel).load(mask) for pixel in row] for row in pixels]
                    blended = blend([blend(row, x_shares) for row in seen], y_shares)
                    place.store(channel, blended, mask)


def blend(values: Sequence[Term], shares: Sequence[Term]) -> Term:
    if len(values) == 1:
        return values[0]
    total = values[0] * shares[0]
    for value, share in zip(values[1:], shares[1:]):
        total = value.fma(share, total)
    return total
