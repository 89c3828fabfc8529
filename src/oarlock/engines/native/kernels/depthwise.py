"""Depthwise 2-D convolution and small-window pooling, on NHWC images.

Vectors run across channels, and a tile is a few adjacent pixels of one output row.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import Literal, NamedTuple

from oarlock.core.types import FLOAT32, INT32
from oarlock.engines.native.base.dtypes import INT8
from oarlock.engines.native.base.sizes import Size, ceil_div
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields, vector_math
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import I32
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.pointers import LaneMask
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Index, Term
from oarlock.engines.native.kernels.epilogue import (
    Epilogue,
    EpilogueArguments,
    PendingStore,
    store_all,
)
from oarlock.engines.native.kernels.taps import Column, Fours, Taps, add_floats, line_length
from oarlock.engines.native.kernels.windows import AddressTable, PaddedImage, lowest
from oarlock.engines.native.schedule.launches import Launches, Work, reaching

_FEW = 4  # pixels in the tile that ends a row
_ROWS = 4  # output rows done together for each vector, while their inputs are in L1


class Sliding(NamedTuple):
    kind: Literal["conv", "max", "avg"]
    window: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...] = (1, 1)

    def fits(self) -> bool:
        """Whether a row of taps can be unrolled, and a window's addresses kept on the stack."""
        return (
            len(self.window) == 2
            and self.window[1] <= 13
            and max(self.window[0], *self.strides) < 64
        )


class _Slide(Record):
    how = fields.fixed(Sliding)
    has_tail = fields.fixed(bool)  # whether the channels end in a partial vector
    image = fields.nested(PaddedImage)
    taps = fields.optional(fields.pointer(FLOAT32, INT8))
    in_fours = fields.fixed(bool)
    first_sums = fields.optional(fields.pointer(FLOAT32, INT32))
    factors = fields.several(fields.pointer(FLOAT32))  # an average's, for each y and for each x
    epilogue = fields.nested(EpilogueArguments)


def slide(
    launches: Launches,
    how: Sliding,
    x: View,
    epilogue: Epilogue,
    corner: tuple[Size, Size],
    taps: Taps | None = None,
    factors: Sequence[View] = (),
) -> None:
    """`corner` is the padding above and to the left."""
    images, height, width, channels = epilogue.out.shape
    lanes, (top, left) = launches.target.lanes, corner
    outside: float = taps.zero_point if taps else 0
    if how.kind == "max":
        outside = lowest(x.dtype)
    call = _slide(
        how=how,
        has_tail=channels % lanes != 0,
        image=PaddedImage.of(x, outside, top, left),
        taps=taps and taps.view,
        in_fours=bool(taps and taps.in_fours),
        first_sums=taps and taps.first_sums,
        factors=factors,
        epilogue=epilogue.encode(pixel_axis=2),
    )
    cycles = ceil_div(channels, lanes) * (math.prod(how.window) + 6) // 2
    extent = (how.window[0] - 1) * how.dilations[0] + 1
    launches.add(
        "depthwise" if how.kind == "conv" else "pool",
        call,
        Work(images * height, width * cycles, pixels=width, least=2),
        epilogue.out,
        by_pixel=epilogue.views,
        pixel_axes=3,
        reaches=reaching(x, height, width, how.strides[0], extent, top),
    )


@kernel(_Slide)
def _slide(code: KernelCode, args: _Slide) -> None:
    with code.flushing() if args.how.kind == "conv" else nullcontext():
        _Generator(code, args).generate()


class _Generator:
    def __init__(self, code: KernelCode, args: _Slide) -> None:
        self.code, self.args, self.how = code, args, args.how
        self.images, self.height, self.width, self.channels = args.epilogue.shape
        self.pixels = 12 if code.isa.vectors.registers > 16 else 8
        # With gaps between its rows, a window shares none with the one below it.
        self.rows = _ROWS if self.how.dilations[0] == 1 else 1
        most_lines = (self.rows - 1) * self.how.strides[0] + self.how.window[0]
        self.table = AddressTable(code, args.image, most_lines, sorted(self._users(self.pixels)))
        self.epilogue = args.epilogue.cursor(code)
        self.add_taps = Fours(code).add if args.in_fours else add_floats

    def _users(self, pixels: int) -> dict[int, list[tuple[int, int]]]:
        """For each input column, the (pixel, tap) pairs that use it."""
        stride, dilation = self.how.strides[1], self.how.dilations[1]
        users: dict[int, list[tuple[int, int]]] = {}
        for pixel in range(pixels):
            for tap in range(self.how.window[1]):
                users.setdefault(pixel * stride + tap * dilation, []).append((pixel, tap))
        return users

    def generate(self) -> None:
        code, width, pixels = self.code, self.width, self.pixels
        # A long remainder is one more whole tile, which overlaps the one before it.
        spare = width % pixels
        whole = ((spare > pixels - _FEW) & (width > spare)).select(width, width - spare)
        for (image,), low, high in code.spans([self.images, self.height]):
            for top in code.range(low, high, self.rows):
                rows = (high - top).at_most(self.rows)
                for x in code.range(0, whole, pixels):
                    self._column(pixels, image, top, rows, x.at_most(width - pixels), None)
                for x in code.range(whole, width, _FEW):
                    self._column(_FEW, image, top, rows, x, width - 1)

    def _column(
        self, pixels: int, image: Term, top: Term, rows: Term, x: Term, last: Term | None
    ) -> None:
        """A tile, and those below it. Pixels past `last` are not stored."""
        code, how = self.code, self.how
        stride_y, stride_x = how.strides
        lines = (rows - 1) * stride_y + how.window[0]
        self.table.aim(image, top * stride_y, x * stride_x, lines, how.dilations[0])
        epilogue = self.epilogue.at([image, top])
        for channel, mask in code.heavy_vectors(self.channels, self.args.has_tail):
            for y in code.range(0, rows, never_empty=True):
                sums = [self._first_sum(channel)] * pixels
                for line in self._lines((top + y) * stride_y, sums):
                    self._add_line(sums, y * stride_y + line, line, channel, mask)
                    sums[:] = code.settled(sums)
                if how.kind == "avg":
                    sums = self._averages(sums, top + y, x)
                places = epilogue.at([y], first_axis=1).run_of_pixels(2, x, pixels, last)
                stores = [PendingStore(place, channel, x, mask) for place, x in zip(places, sums)]
                store_all(code, stores if last is None else stores[::-1])

    def _first_sum(self, channel: Term) -> Term:
        if self.args.first_sums is not None:
            return (self.args.first_sums + channel).load()
        if self.args.in_fours:
            return self.code.vector(0, I32)
        return self.code.vector(lowest(self.args.image.x.dtype) if self.how.kind == "max" else 0)

    def _lines(self, y: Term, sums: list[Term]) -> Iterable[Index]:
        """Unroll a small window. Loop over a large one, skipping padding rows that add nothing."""
        height, width = self.how.window
        if height * width <= 9:
            return range(height)
        if self.how.dilations[0] > 1 or self.args.first_sums is not None:
            return self.code.range(0, height, carry=sums, never_empty=True)
        first, end = self.table.inside(y, height)
        return self.code.range(first, end, carry=sums)

    def _add_line(
        self, sums: list[Term], row: Term, line: Index, channel: Term, mask: LaneMask | None
    ) -> None:
        height, width = self.how.window
        columns = (
            Column(number, self.table.place(row, number) + channel, mask, users)
            for number, users in sorted(self._users(len(sums)).items())
        )
        if self.args.taps is not None:
            length, lanes = line_length(width, self.args.in_fours), self.code.lanes
            weights = self.args.taps + channel * (height * length) + line * (length * lanes)
            self.add_taps(sums, weights, width, columns)
            return
        combine = vector_math.maximum if self.how.kind == "max" else Term.__add__
        for column in columns:
            seen = column.channels.floats(mask)
            for pixel, _ in column.users:
                sums[pixel] = combine(seen, sums[pixel])

    def _averages(self, sums: list[Term], y: Term, x: Term) -> list[Term]:
        by_y, by_x = self.args.factors
        down = (by_y + y).get().splat()
        across = (by_x + (x + i).at_most(self.width - 1) for i in range(len(sums)))
        return [total * down * factor.get().splat() for total, factor in zip(sums, across)]
