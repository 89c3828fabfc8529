"""Lines from a page's text layer, for text that PDFium cannot draw."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oarlock.errors import InputError
from oarlock.pipeline.inputs.pdf.contents import Contents, address_of, is_visible
from oarlock.pipeline.inputs.pdf.library import pdfium
from oarlock.pipeline.postprocessing import Decoded

_WIDEST_GAP = 1.0  # between two characters of a line, in sizes of the font
_HYPHEN_MARKS = "\x02\ufffe"  # what PDFium makes of a hyphen at a line's end


@dataclass(frozen=True)
class _Character:
    text: str
    center: complex  # in points
    direction: complex  # of its baseline
    width: float
    height: float
    is_undrawn: bool


def undrawn_lines(page: Any, contents: Contents, size: tuple[int, int]) -> tuple[Decoded, ...]:
    """Those with a letter whose font is neither embedded nor installed, on a bitmap of `size`."""
    raw = pdfium().raw
    # PDFium has its own fonts for Latin letters.
    missing = {key for key, font in contents.fonts.items() if not raw.FPDFFont_GetIsEmbedded(font)}
    if not missing:
        return ()
    layer = page.get_textpage()
    try:
        if layer.get_text_range().isascii():
            return ()
        lines = [
            line
            for line in _lines(_characters(layer, missing))
            if any(character.is_undrawn for character in line)
        ]
    finally:
        layer.close()
    placing = pdfium().PdfPosConv(page, (0, 0, *size, 0))
    records = [_record(line, placing, size) for line in lines]
    return tuple(record for record in records if np.ptp(record["corners"], axis=0).all())


def _characters(layer: Any, missing_fonts: set[int]) -> Iterator[_Character | None]:
    """The visible ones, with None for a space."""
    raw = pdfium().raw
    for index in range(layer.count_chars()):
        code = raw.FPDFText_GetUnicode(layer, index)
        text = "-" if chr(code) in _HYPHEN_MARKS else chr(code)
        owner = raw.FPDFText_GetTextObject(layer, index)
        if text.isspace() or not owner:
            yield None
        elif is_visible(owner):
            font = raw.FPDFTextObj_GetFont(owner)
            is_undrawn = address_of(font) in missing_fonts and not raw.FPDFFont_GetGlyphPath(
                font, code, 10
            )
            if is_undrawn and raw.FPDFText_HasUnicodeMapError(layer, index):
                name = pdfium().PdfFont(font).get_base_name()
                raise InputError(
                    f"the font {name} is neither embedded nor installed, and the file does not "
                    "say which characters its text has; install that font"
                )
            left, bottom, right, top = layer.get_charbox(index, loose=True)
            angle = raw.FPDFText_GetCharAngle(layer, index)  # clockwise
            sides = right - left, top - bottom
            yield _Character(
                text,
                complex(left + right, bottom + top) / 2,
                complex(math.cos(angle), -math.sin(angle)),
                *(sides if abs(math.cos(angle)) > 0.7 else sides[::-1]),
                is_undrawn and text.isalnum(),
            )


def _lines(characters: Iterator[_Character | None]) -> Iterator[list[_Character]]:
    line: list[_Character] = []
    is_spaced = False
    for character in characters:
        if character is None:
            is_spaced = True
            continue
        if line and not _follows(line, character):
            yield line
            line = []
        if line and is_spaced:
            character = _Character(**{**vars(character), "text": f" {character.text}"})
        line.append(character)
        is_spaced = False
    if line:
        yield line


def _follows(line: Sequence[_Character], character: _Character) -> bool:
    last = line[-1]
    step = (character.center - last.center) / last.direction
    height = max(last.height, character.height)
    if abs(character.direction - last.direction) > 0.1:
        return False
    if abs(step.imag) < height / 2:
        return abs(step.real) - (last.width + character.width) / 2 < _WIDEST_GAP * height
    is_a_column = all(abs(((each.center - last.center) / last.direction).real) < 1 for each in line)
    return is_a_column and abs(step.real) < 1 and abs(step.imag) < 1.2 * height


def _record(line: Sequence[_Character], placing: Any, size: tuple[int, int]) -> Decoded:
    direction = line[0].direction
    centers = np.array([each.center for each in line]) / direction
    halves = np.array([complex(each.width, each.height) / 2 for each in line])
    low, high = centers - halves, centers + halves
    left, right, bottom, top = low.real.min(), high.real.max(), low.imag.min(), high.imag.max()
    points = np.array([left, right, right, left]) + 1j * np.array([top, top, bottom, bottom])
    corners = np.array([placing.to_bitmap(point.real, point.imag) for point in points * direction])
    # PDFium gives a character beyond the basic plane as two halves.
    text = "".join(each.text for each in line).encode("utf-16", "surrogatepass")
    return {
        "text": text.decode("utf-16", "replace"),
        "score": 1.0,
        "corners": corners.clip(0, size).tolist(),
        "box_score": 1.0,
        "source": "text layer",
    }
