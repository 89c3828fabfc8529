"""Reads windows of a channels-last image through a table of addresses.

A place in the padding gets the address of a constant pixel, so borders need no code of their own.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from oarlock.engines.native.codegen.code import Code, Index
from oarlock.engines.native.codegen.terms import Pointer, Term
from oarlock.engines.native.plan.sizes import round_up
from oarlock.engines.native.plan.views import View
from oarlock.engines.native.runtime.arena import aligned_zeros


@lru_cache(maxsize=32)
def _padding(value: float, channels: int) -> View:
    pixel = aligned_zeros((channels,))
    pixel[:] = value
    return View.of(pixel)


def outside_pixel(x: View, value: float) -> View:
    return _padding(value, 1 << max(int(x.shape[3]), 1024).bit_length())


def image_arguments(x: View, outside: float, top: int, left: int) -> list[int | View]:
    return [x, *x.strides[:3], *x.shape[1:], outside_pixel(x, outside), top, left]


class Windows:
    """Making one reads what `image_arguments` wrote. `columns` are the x offsets in a window."""

    def __init__(self, k: Code, rows: int, columns: Sequence[int]) -> None:
        self._k, self._columns = k, list(columns)
        self._image, self._strides = k.pointer(), k.sizes(3)
        self._height, self._width, self.channels = k.sizes(3)
        self._outside, (self._top, self._left) = k.pointer(), k.sizes(2)
        self._lanes = k.lanes // 2  # addresses in a vector
        self._pitch = round_up(len(columns), self._lanes)
        self._table = k.stack("i64", rows * self._pitch)

    def aim(self, image: Term, y: Term, x: Term, rows: Index, row_step: int = 1) -> None:
        """Put the window's corner at (y, x), which count from the corner of the padding."""
        k, lanes = self._k, self._lanes
        image_stride, row_stride, pixel_stride = self._strides
        base = (self._image + image * image_stride).address.convert("ptrtoint", "i64")
        outside = self._outside.address.convert("ptrtoint", "i64").splat(lanes)
        parts = []
        for start in range(0, self._pitch, lanes):
            offsets = k.integers((self._columns[start:] + [0] * lanes)[:lanes])
            inside = ((x - self._left).splat(lanes) + offsets).within(self._width.splat(lanes))
            parts.append((start, offsets * (pixel_stride * 4).splat(lanes), inside))
        corner = base + (x - self._left) * pixel_stride * 4
        for row in k.range(0, rows, never_empty=True):
            line = y - self._top + row * row_step
            present = line.within(self._height)
            origin = (corner + line * row_stride * 4).splat(lanes)
            for start, offsets, inside in parts:
                addresses = present.select(inside.select(origin + offsets, outside), outside)
                (self._table + row * self._pitch + start).set(addresses)

    def inside(self, y: Term, rows: int) -> tuple[Term, Term]:
        """The range of a window's adjacent rows, from `y` on, that are not padding."""
        first = self._top - y
        return first.at_least(0), (first + self._height).at_most(rows)

    def place(self, row: Index, column: int) -> Pointer:
        """The first channel of a pixel. `column` is one of `columns`."""
        entry = self._table + row * self._pitch + self._columns.index(column)
        return Pointer(entry.get().convert("inttoptr", "ptr"), "float")
