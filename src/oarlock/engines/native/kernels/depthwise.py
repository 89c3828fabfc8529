"""Depthwise 2-D convolution. Vectors run across channels; a tile is a run of pixels in one row."""

from __future__ import annotations

from typing import NamedTuple

from oarlock.core.ops.conv import Conv
from oarlock.core.types import Array
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.jit import Kernel
from oarlock.engines.native.codegen.target import Target
from oarlock.engines.native.codegen.terms import Mask, Pointer, Term
from oarlock.engines.native.kernels.sink import Cursor, Sink, SinkSpec
from oarlock.engines.native.kernels.windows import Windows, image_arguments
from oarlock.engines.native.plan.launches import Launches, Work
from oarlock.engines.native.plan.sizes import ceil_div
from oarlock.engines.native.plan.views import View
from oarlock.engines.native.runtime.arena import aligned_zeros

_PIXELS = 8
_ROWS = 4  # done one below the other for each vector, while their inputs are in the first cache


class _Spec(NamedTuple):
    window: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    ragged: bool
    sink: SinkSpec


class Depthwise:
    def __init__(self, target: Target, op: Conv, weight: Array) -> None:
        channels, self._op, self._window = len(weight), op, weight.shape[2:]
        vectors = ceil_div(channels, target.lanes)
        flat = aligned_zeros((vectors * target.lanes, weight[0].size))
        flat[:channels] = weight.reshape(channels, -1)
        packed = aligned_zeros((vectors, weight[0].size, target.lanes))
        packed[...] = flat.reshape(vectors, target.lanes, -1).swapaxes(1, 2)
        self._weights, self._zeros = View.of(packed), View.of(aligned_zeros((channels,)))
        self._ragged = channels % target.lanes != 0
        self._cycles = vectors * (weight[0].size + 6) // 2

    def launch(self, p: Launches, x: View, sink: Sink, top: int, left: int) -> None:
        images, height, width, _ = sink.out.shape
        op = self._op
        spec = _Spec(self._window, op.strides, op.dilations, self._ragged, sink.spec(2))
        arguments = [
            *image_arguments(x, self._zeros, top, left),
            *(self._weights, images, height, width, *sink.arguments()),
        ]
        work = Work(images * height, width * self._cycles, pixels=width, least=2)
        p.add("depthwise", _depthwise(p.target, spec), arguments, work, sink.out, sink.views, 3)


@Kernel
def _depthwise(k: Code, spec: _Spec) -> None:
    _Generator(k, spec).generate()


class _Generator:
    def __init__(self, k: Code, spec: _Spec) -> None:
        self.k, self.spec = k, spec
        # With gaps between its rows, a window shares none with the one below it.
        self.rows = _ROWS if spec.dilations[0] == 1 else 1
        most = (self.rows - 1) * spec.strides[0] + spec.window[0]
        self.windows = Windows(k, most, sorted(self._taps(_PIXELS)))
        self.weights, self.grid, self.width = k.pointer(), k.sizes(2), k.integer()
        self.sink = Cursor(k, spec.sink)

    def _taps(self, pixels: int) -> dict[int, list[tuple[int, int]]]:
        """For each input column, the (pixel, tap) pairs that use it."""
        (_, taps), (_, stride), (_, dilation), *_ = self.spec
        users: dict[int, list[tuple[int, int]]] = {}
        for pixel in range(pixels):
            for tap in range(taps):
                users.setdefault(pixel * stride + tap * dilation, []).append((pixel, tap))
        return users

    def generate(self) -> None:
        k, (stride_y, stride_x) = self.k, self.spec.strides
        for (image,), low, high in k.spans(self.grid):
            for top in k.range(low, high, self.rows):
                rows = (high - top).at_most(self.rows)
                sink = self.sink.at([image, top])
                for x in k.range(0, self.width, _PIXELS, never_empty=True):
                    corner = image, top * stride_y, x * stride_x
                    lines = (rows - 1) * stride_y + self.spec.window[0]
                    self.windows.aim(*corner, lines, self.spec.dilations[0])
                    is_short = self.width - x <= _PIXELS // 2
                    with k.when(is_short):
                        self._column(_PIXELS // 2, sink, x, rows)
                    with k.when(is_short ^ 1):
                        self._column(_PIXELS, sink, x, rows)

    def _column(self, pixels: int, sink: Cursor, x: Term, rows: Term) -> None:
        k, (height, width) = self.k, self.spec.window
        for channel, mask in k.heavy_vectors(self.windows.channels, self.spec.ragged):
            weights = self.weights + channel * (height * width)
            for y in k.range(0, rows, never_empty=True):
                sums = [k.vector(0)] * pixels
                lines = range(height) if height * width <= 9 else k.range(0, height, 1, sums, True)
                for line in lines:
                    row = y * self.spec.strides[0] + line
                    self._add_line(sums, row, weights + line * (width * k.lanes), channel, mask)
                out = sink.at([y], 1)
                # Pixels past the edge land on the last one, which is then written over.
                for pixel in reversed(range(pixels)):
                    place = out.at_pixel(2, (x + pixel).at_most(self.width - 1))
                    place.store(channel, sums[pixel], mask)

    def _add_line(
        self, sums: list[Term], row: Term, weights: Pointer, channel: Term, mask: Mask | None
    ) -> None:
        taps = [(weights + tap * self.k.lanes).load() for tap in range(self.spec.window[1])]
        for column, users in sorted(self._taps(len(sums)).items()):
            seen = (self.windows.place(row, column) + channel).load(mask)
            for pixel, tap in users:
                sums[pixel] = seen.fma(taps[tap], sums[pixel])
