"""Depthwise 2-D convolution, and pooling with a small window, which walks the image alike.

Vectors run across channels; a tile is a run of pixels in one row.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import Literal, NamedTuple

import numpy as np

from oarlock.core.types import Array
from oarlock.engines.native.codegen.code import Code, Index
from oarlock.engines.native.codegen.jit import Kernel
from oarlock.engines.native.codegen.maths import maximum
from oarlock.engines.native.codegen.target import Target
from oarlock.engines.native.codegen.terms import Mask, Term
from oarlock.engines.native.kernels.sink import Cursor, Sink, SinkSpec
from oarlock.engines.native.kernels.windows import Windows, image_arguments
from oarlock.engines.native.plan.launches import Launches, Work, reaching
from oarlock.engines.native.plan.sizes import ceil_div
from oarlock.engines.native.plan.views import View
from oarlock.engines.native.runtime.arena import aligned_zeros

_LOWEST = float(np.finfo(np.float32).min)
_FEW = 4  # pixels in the tile that ends a row
_ROWS = 4  # done one below the other for each vector, while their inputs are in the first cache


class Sliding(NamedTuple):
    kind: Literal["conv", "max", "avg"]
    window: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...] = (1, 1)

    def fits(self) -> bool:
        """A row of taps is unrolled, and a window's addresses lie on the stack."""
        return (
            len(self.window) == 2
            and self.window[1] <= 13
            and max(self.window[0], *self.strides) < 64
        )


def pack_taps(target: Target, weight: Array) -> View:
    """[channels, ...taps] as [vector of channels, tap, lane]."""
    channels, vectors = len(weight), ceil_div(len(weight), target.lanes)
    flat = np.zeros((vectors * target.lanes, weight[0].size), weight.dtype)
    flat[:channels] = weight.reshape(channels, -1)
    packed = aligned_zeros((vectors, weight[0].size, target.lanes))
    packed[...] = flat.reshape(vectors, target.lanes, -1).swapaxes(1, 2)
    return View.of(packed)


def slide(
    p: Launches, how: Sliding, x: View, tables: Sequence[View], sink: Sink, top: int, left: int
) -> None:
    """`tables` are a conv's packed taps, or an average's factors for each y and for each x."""
    images, height, width, channels = sink.out.shape
    outside = _LOWEST if how.kind == "max" else 0
    arguments = [*image_arguments(x, outside, top, left), *tables, images, height, width]
    cycles = ceil_div(channels, p.target.lanes) * (math.prod(how.window) + 6) // 2
    work = Work(images * height, width * cycles, pixels=width, least=2)
    kernel = _slide(p.target, how, channels % p.target.lanes != 0, sink.spec(2))
    label = "depthwise" if how.kind == "conv" else "pool"
    extent = (how.window[0] - 1) * how.dilations[0] + 1
    reaches = reaching(x, height, width, how.strides[0], extent, top)
    p.add(label, kernel, arguments + sink.arguments(), work, sink.out, sink.views, 3, reaches)


@Kernel
def _slide(k: Code, how: Sliding, ragged: bool, spec: SinkSpec) -> None:
    with k.flushing() if how.kind == "conv" else nullcontext():
        _Generator(k, how, ragged, spec).generate()


class _Generator:
    def __init__(self, k: Code, how: Sliding, ragged: bool, spec: SinkSpec) -> None:
        self.k, self.how, self.ragged = k, how, ragged
        self.pixels = 12 if k.target.registers > 16 else 8
        # With gaps between its rows, a window shares none with the one below it.
        self.rows = _ROWS if how.dilations[0] == 1 else 1
        most = (self.rows - 1) * how.strides[0] + how.window[0]
        self.windows = Windows(k, most, sorted(self._taps(self.pixels)))
        self.tables = [k.pointer() for _ in range({"max": 0, "conv": 1, "avg": 2}[how.kind])]
        self.grid, self.width, self.sink = k.sizes(2), k.integer(), Cursor(k, spec)

    def _taps(self, pixels: int) -> dict[int, list[tuple[int, int]]]:
        """For each input column, the (pixel, tap) pairs that use it."""
        _, (_, taps), (_, stride), (_, dilation) = self.how
        users: dict[int, list[tuple[int, int]]] = {}
        for pixel in range(pixels):
            for tap in range(taps):
                users.setdefault(pixel * stride + tap * dilation, []).append((pixel, tap))
        return users

    def generate(self) -> None:
        k, width = self.k, self.width
        for (image,), low, high in k.spans(self.grid):
            for top in k.range(low, high, self.rows):
                rows = (high - top).at_most(self.rows)
                # A long remainder is one more whole tile, which overlaps the one before it.
                spare = width % self.pixels
                whole = ((spare > self.pixels - _FEW) & (width > spare)).select(
                    width, width - spare
                )
                for x in k.range(0, whole, self.pixels):
                    self._column(
                        self.pixels, image, top, rows, x.at_most(width - self.pixels), None
                    )
                for x in k.range(whole, width, _FEW):
                    self._column(_FEW, image, top, rows, x, width - 1)

    def _column(
        self, pixels: int, image: Term, top: Term, rows: Term, x: Term, last: Term | None
    ) -> None:
        k, (kind, (height, _), (stride_y, stride_x), (gap, _)) = self.k, self.how
        self.windows.aim(image, top * stride_y, x * stride_x, (rows - 1) * stride_y + height, gap)
        sink = self.sink.at([image, top])
        for channel, mask in k.heavy_vectors(self.windows.channels, self.ragged):
            for y in k.range(0, rows, never_empty=True):
                sums = [k.vector(_LOWEST if kind == "max" else 0)] * pixels
                for line in self._lines((top + y) * stride_y, sums):
                    self._add_line(sums, y * stride_y + line, line, channel, mask)
                    k.fence()
                if kind == "avg":
                    sums = self._averages(sums, top + y, x)
                places = sink.at([y], 1).run_of_pixels(2, x, pixels, last)
                for place, total in list(zip(places, sums))[:: 1 if last is None else -1]:
                    place.store(channel, total, mask)

    def _lines(self, y: Term, sums: list[Term]) -> Iterable[Index]:
        """A small window is written out. A large one skips the padding, which adds nothing."""
        height, width = self.how.window
        if height * width <= 9:
            return range(height)
        if self.how.dilations[0] > 1:
            return self.k.range(0, height, 1, sums, never_empty=True)
        return self.k.range(*self.windows.inside(y, height), 1, sums)

    def _add_line(
        self, sums: list[Term], row: Term, line: Index, channel: Term, mask: Mask | None
    ) -> None:
        kind, (height, width), *_ = self.how
        if kind == "conv":
            weights = self.tables[0] + channel * (height * width) + line * (width * self.k.lanes)
            taps = [(weights + tap * self.k.lanes).load() for tap in range(width)]
        for column, users in sorted(self._taps(len(sums)).items()):
            seen = (self.windows.place(row, column) + channel).load(mask)
            for pixel, tap in users:
                if kind == "conv":
                    sums[pixel] = seen.fma(taps[tap], sums[pixel])
                else:
                    sums[pixel] = (
                        maximum(seen, sums[pixel]) if kind == "max" else sums[pixel] + seen
                    )

    def _averages(self, sums: list[Term], y: Term, x: Term) -> list[Term]:
        down = (self.tables[0] + y).get().splat()
        across = (self.tables[1] + (x + i).at_most(self.width - 1) for i in range(len(sums)))
        return [total * down * factor.get().splat() for total, factor in zip(sums, across)]
