"""Reads windows of an NHWC image through an indirection table of pixel addresses.

A position in the padding gets the address of a constant pixel, so borders need no special code.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from oarlock.core.types import FLOAT32, DType
from oarlock.engines.native.base.dtypes import BYTES, FLOATS, stored_as
from oarlock.engines.native.base.sizes import Size, round_up
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.elements import I64
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.records import Encoded, Record
from oarlock.engines.native.codegen.terms import Index, Term


@lru_cache(maxsize=32)
def _constant_pixel(value: float, dtype: DType, channels: int) -> View:
    return View.of(stored_as(np.full(channels, value, FLOAT32), dtype))


def lowest(dtype: DType) -> float:
    """The identity of max pooling."""
    return float(np.iinfo(dtype).min if dtype in BYTES else np.finfo(np.float32).min)


def outside_pixel(x: View, value: float) -> View:
    """A constant pixel for the padding, of x's dtype and with at least x's channels."""
    channels = 2048
    while x.shape[3] > channels:
        channels *= 2
    return _constant_pixel(value, x.dtype, channels)


class PaddedImage(Record):
    x = fields.tensor(*FLOATS, *BYTES, rank=4)  # [image, y, x, channel]
    outside = fields.tensor(like="x", rank=1)
    top = fields.integer()
    left = fields.integer()

    @staticmethod
    def of(x: View, outside: float, top: Size, left: Size) -> Encoded:
        return PaddedImage.encode(x=x, outside=outside_pixel(x, outside), top=top, left=left)


class AddressTable:
    """The pixels of one window. `columns` are the x offsets in it that will be asked for."""

    def __init__(self, code: Code, image: PaddedImage, rows: int, columns: Sequence[int]) -> None:
        self._code, self._image, self._columns = code, image, list(columns)
        self._lanes = code.lanes // 2  # addresses in a vector
        self._pitch = round_up(len(columns), self._lanes)
        self._table = code.stack(I64, rows * self._pitch)

    def aim(self, number: Term, y: Term, x: Term, rows: Index, row_step: int = 1) -> None:
        """Put the window's corner at (y, x), which count from the corner of the padding."""
        code, lanes, image = self._code, self._lanes, self._image
        _, height, width, _ = image.x.shape
        row_bytes, pixel_bytes = (n * image.x.dtype.itemsize for n in image.x.strides[1:3])
        outside = image.outside.start.address.to(I64).splat(lanes)
        parts = []
        for start in range(0, self._pitch, lanes):
            offsets = code.integers((self._columns[start:] + [0] * lanes)[:lanes])
            inside = ((x - image.left).splat(lanes) + offsets).within(width.splat(lanes))
            parts.append((start, offsets * pixel_bytes.splat(lanes), inside))
        corner = image.x.at(number).address.to(I64) + (x - image.left) * pixel_bytes
        for row in code.range(0, rows, never_empty=True):
            line = y - image.top + row * row_step
            present = line.within(height)
            origin = (corner + line * row_bytes).splat(lanes)
            for start, offsets, inside in parts:
                addresses = present.select(inside.select(origin + offsets, outside), outside)
                (self._table + row * self._pitch + start).set(addresses)

    def inside(self, y: Term, rows: int) -> tuple[Term, Term]:
        """The range of a window's adjacent rows, from `y` on, that are not padding."""
        first = self._image.top - y
        return first.at_least(0), (first + self._image.x.shape[1]).at_most(rows)

    def place(self, row: Index, column: int) -> Pointer:
        """The first channel of a pixel. `column` is one of `columns`."""
        entry = self._table + row * self._pitch + self._columns.index(column)
        return self._image.x.start.moved_to(entry.get())
