"""The characters of a page's text layer, as arrays, without those that are set invisible."""

from __future__ import annotations

import ctypes
import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.inputs.pdf.library import ADDRESS, INT, address_of, pdfium, quick_call

_HYPHEN_MARKS = (0x02, 0xFFFE)  # what PDFium makes of a hyphen at a line's end


@dataclass(frozen=True)
class Characters:
    """Without spaces. Places are complex numbers, x + y * 1j, in pixels of the page's bitmap."""

    codes: Array  # code points
    indices: Array  # in PDFium's text page
    is_spaced: Array  # whether a space comes before it
    owners: Array  # the addresses of their text objects
    fonts: Array  # those of their fonts
    centers: Array
    directions: Array  # of their baselines
    widths: Array
    heights: Array

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, chosen: Array | slice) -> Characters:
        return Characters(*(getattr(self, each.name)[chosen] for each in fields(self)))

    def steps(self) -> tuple[Array, Array, Array]:
        """From each to the next, in their heights: along, down, and the blank between them."""
        heights = np.maximum(self.heights[:-1], self.heights[1:])
        steps = np.diff(self.centers) / self.directions[:-1] / heights
        gaps = abs(steps.real) - (self.widths[:-1] + self.widths[1:]) / 2 / heights
        is_parallel = abs(np.diff(self.directions)) < 0.1
        return steps.real, np.where(is_parallel, steps.imag, np.inf), gaps


class TextPage:
    """A page's text, placed on a bitmap of `size`."""

    def __init__(self, page: Any, size: tuple[int, int]) -> None:
        self._page = page.get_textpage()
        self._address = address_of(self._page.raw)
        placing = pdfium().PdfPosConv(page, (0, 0, *size, 0))
        origin, right, down = (
            np.array(placing.to_page(*point)) for point in ((0, 0), (size[0], 0), (0, size[1]))
        )
        steps = (right - origin) / size[0], (down - origin) / size[1]
        self.to_page: list[float] = np.ravel([*steps, origin]).tolist()  # a matrix, from pixels
        self._origin = origin
        self._axes = np.linalg.inv(steps) @ (1, 1j)

    def close(self) -> None:
        self._page.close()

    def is_ascii(self) -> bool:
        return bool(self._page.get_text_range().isascii())

    def _each(self, name: str, result: Any, indices: Array) -> Array:
        call, address = quick_call(name, result, ADDRESS, INT), self._address
        return np.array([call(address, index) for index in indices.tolist()], result)

    def characters(self, texts: dict[int, int]) -> Characters:
        """Those of these text objects, which are given with their fonts."""
        indices = np.arange(max(self._page.count_chars(), 0))
        codes = self._each("FPDFText_GetUnicode", ctypes.c_uint, indices).astype(np.int64)
        codes[np.isin(codes, _HYPHEN_MARKS) & self._is_hyphen(codes)] = ord("-")
        # PDFium gives a character beyond the basic plane as two halves.
        pairs = np.flatnonzero((codes[:-1] >> 10 == 0x36) & (codes[1:] >> 10 == 0x37))
        codes[pairs] = 0x10000 + ((codes[pairs] & 0x3FF) << 10 | codes[pairs + 1] & 0x3FF)
        codes, indices = np.delete(codes, pairs + 1), np.delete(indices, pairs + 1)
        codes[codes > 0x10FFFF] = 0xFFFD
        spaces = [code for code in np.unique(codes).tolist() if _is_space(chr(code))]
        is_kept = ~np.isin(codes, spaces)
        # PDFium also ends a line after a superscript, so a line end is no sign of a space.
        is_spaced = np.roll(~is_kept & ~np.isin(codes, (10, 13)), 1)[is_kept]
        codes, indices = codes[is_kept], indices[is_kept]

        owners = self._each("FPDFText_GetTextObject", ctypes.c_size_t, indices)
        fonts = np.array([texts.get(owner, 0) for owner in owners.tolist()], np.uintp)
        _, firsts, which = np.unique(owners, return_index=True, return_inverse=True)
        angles = self._each("FPDFText_GetCharAngle", ctypes.c_float, indices[firsts])[which]
        baselines = np.column_stack([np.cos(angles), -np.sin(angles)])  # the angle is clockwise

        boxes = np.zeros((len(indices), 4), np.float32)  # left, top, right, bottom
        get, start = (
            quick_call("FPDFText_GetLooseCharBox", INT, ADDRESS, INT, ADDRESS),
            boxes.ctypes.data,
        )
        for number, index in enumerate(indices.tolist()):
            get(self._address, index, start + 16 * number)
        ends = np.nan_to_num(boxes.reshape(-1, 2, 2) - self._origin) @ self._axes
        directions = baselines @ self._axes
        directions /= abs(directions)
        sides = _sides(ends[:, 1] - ends[:, 0], directions)
        characters = Characters(
            codes, indices, is_spaced, owners, fonts, ends.mean(axis=1), directions, *sides
        )[fonts != 0]
        drawn = [at for at in set(texts.values()) if _is_type_3(at)]
        self._give_full_size(characters, np.flatnonzero(np.isin(characters.fonts, drawn)))
        return characters

    def _give_full_size(self, characters: Characters, chosen: Array) -> None:
        """PDFium knows only the ink of a Type 3 font's glyphs. Each gets its row's height."""
        if not len(chosen):
            return
        points = np.zeros((len(chosen), 2))
        get = quick_call("FPDFText_GetCharOrigin", INT, ADDRESS, INT, ADDRESS, ADDRESS)
        part, start = characters[chosen], points.ctypes.data
        for at, index in zip(range(start, start + points.nbytes, 16), part.indices.tolist()):
            get(self._address, index, at, at + 8)
        origins = np.nan_to_num(points - self._origin) @ self._axes / part.directions
        centers = part.centers / part.directions - origins
        is_first = np.r_[True, abs(np.diff(origins.imag)) > 0.5]
        starts, rows = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        tops = np.minimum.reduceat(centers.imag - part.heights / 2, starts)[rows]
        bottoms = np.maximum.reduceat(centers.imag + part.heights / 2, starts)[rows]
        tops, bottoms = np.minimum(tops, -1) * 1.2, np.maximum(bottoms, -tops / 4)
        # A glyph is taken to have as much room after its ink as before.
        widths = np.clip(2 * centers.real, part.widths, part.widths + (bottoms - tops))
        centers = origins + centers.real + 1j * (tops + bottoms) / 2
        characters.centers[chosen] = centers * part.directions
        characters.widths[chosen], characters.heights[chosen] = widths, bottoms - tops

    def _is_hyphen(self, codes: Array) -> Array:
        """A font with no encoding also gives code 2."""
        marks = np.flatnonzero(np.isin(codes, _HYPHEN_MARKS))
        is_hyphen = np.zeros(len(codes), bool)
        is_hyphen[marks] = self._each("FPDFText_IsHyphen", INT, marks) == 1
        return is_hyphen

    def is_unmapped(self, characters: Characters) -> Array:
        """For each, whether the file fails to say which character it is."""
        return np.asarray(self._each("FPDFText_HasUnicodeMapError", INT, characters.indices) == 1)

    def ink_boxes(self, characters: Characters) -> Array:
        """Two opposite corners of each glyph."""
        boxes = np.zeros((len(characters), 4))
        get = quick_call("FPDFText_GetCharBox", INT, ADDRESS, INT, *[ADDRESS] * 4)
        start = boxes.ctypes.data
        for at, index in zip(range(start, start + boxes.nbytes, 32), characters.indices.tolist()):
            get(self._address, index, at, at + 16, at + 8, at + 24)  # left, right, bottom, top
        return np.asarray(np.nan_to_num(boxes.reshape(-1, 2, 2) - self._origin) @ self._axes)


def _is_type_3(font: int) -> bool:
    """Its glyphs are drawings, so it counts as embedded though it has no file."""
    size = ctypes.c_size_t()
    get = quick_call("FPDFFont_GetFontData", INT, ADDRESS, ADDRESS, ctypes.c_size_t, ADDRESS)
    get(font, None, 0, ctypes.addressof(size))
    return not size.value and quick_call("FPDFFont_GetIsEmbedded", INT, ADDRESS)(font) == 1


def _is_space(character: str) -> bool:
    """Python takes four control codes for spaces, but fonts with no encoding give those."""
    is_control = "\x1c" <= character <= "\x1f"
    return (character.isspace() and not is_control) or character in "\u200b\ufeff"


def _sides(diagonals: Array, directions: Array) -> tuple[Array, Array]:
    """The widths and heights of turned rectangles, from the upright boxes around them."""
    x, y = abs(diagonals.real), abs(diagonals.imag)
    cos, sin = abs(directions.real), abs(directions.imag)
    spread = cos**2 - sin**2
    is_known = abs(spread) > 0.3  # Near 45 degrees, every shape has much the same box.
    spread = np.where(is_known, spread, 1)
    both = (x + y) / math.sqrt(2)
    widths = np.where(is_known, (x * cos - y * sin) / spread, both / 3)
    heights = np.where(is_known, (y * cos - x * sin) / spread, both * 2 / 3)
    return np.maximum(widths, 0), np.maximum(heights, 1)
