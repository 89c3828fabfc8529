"""Recognized words as text on a page. Points are complex numbers, x + y * 1j, in pixels."""

from __future__ import annotations

import cmath
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pikepdf
from pikepdf import Name

from oarlock.pipeline.direction import in_logical_order
from oarlock.pipeline.outputs.exports.pdf.font import ADVANCE, DESCENT, InvisibleFont
from oarlock.pipeline.outputs.exports.pdf.streams import compressed
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.text import is_unspaced

_TYPE_SIZE = 0.8  # of a line's box, which has a margin
# Readers break up a word whose baseline slopes, so up to this a word is set level at its place.
_LEVEL = math.radians(8)


class _PlacedWord(NamedTuple):
    text: str  # in visual order
    start: complex  # the middles of its left and right edges
    end: complex


def add_text(
    page: pikepdf.Page, font: InvisibleFont, lines: Sequence[Decoded], to_page: Sequence[float]
) -> None:
    """`to_page` is the matrix from the pixels to the page's own space."""
    name = _name_of(font, page)
    shown = [operator for line in lines for operator in _operators(line, font)]
    content = [f"q {_numbers(*to_page, digits=8)} cm BT 3 Tr {name} 1 Tf", *shown, "ET Q\n"]
    # First, so that no state which the page leaves behind can move it.
    page.contents_add(compressed(font.file, "\n".join(content).encode()), prepend=True)


def _name_of(font: InvisibleFont, page: pikepdf.Page) -> Name:
    """Pages may share their resources, and an earlier run may have left its font in them."""
    fonts = page.resources.get("/Font", pikepdf.Dictionary())
    for number in itertools.count():
        name = Name(f"/OCR{number}")
        if name not in fonts or fonts[name].objgen == font.dictionary.objgen:
            return page.add_resource(font.dictionary, Name.Font, name)
    raise AssertionError


def _operators(line: Decoded, font: InvisibleFont) -> Iterator[str]:
    corners = np.array([word["corners"] for word in line["words"]]).reshape(-1, 4, 2) @ (1, 1j)
    if not len(corners):
        return
    along = complex((corners[:, 1] - corners[:, 0]).sum()) or 1
    along /= abs(along)
    size = max(_TYPE_SIZE * float(abs(corners[:, 3] - corners[:, 0]).mean()), 1)
    starts, ends = (corners[:, 0] + corners[:, 3]) / 2, corners[:, 1:3].mean(axis=1)
    # Reordering a word is its own inverse.
    texts = (in_logical_order(word["text"]) for word in line["words"])
    words = list(map(_PlacedWord, texts, starts.tolist(), ends.tolist()))
    words.sort(key=lambda word: (word.start / along).real)
    level = 1j ** round(cmath.phase(along) / (math.pi / 2))
    is_oblique = abs(cmath.phase(along / level)) > _LEVEL
    direction = along if is_oblique else level
    for word, following in itertools.zip_longest(words, words[1:]):
        is_spaced = following is None or _has_space(line["text"], word.text, following.text)
        end = word.end if is_spaced else following.start
        width = max(((end - word.start) / along).real, size / 8)
        origin = (word.start + end) / 2 + direction * complex(-width / 2, size * (0.5 - DESCENT))
        across, up = direction * width / (ADVANCE * len(word.text)), direction * -1j * size
        # The matrix holds the size, so each glyph's advance is its share of the word.
        matrix = _numbers(across.real, across.imag, up.real, up.imag, origin.real, origin.imag)
        text = word.text + " " * is_spaced
        shown = f"{font.encode(text)} Tj"
        # This keeps the word in one piece, but PDFium drops the rarest characters from it.
        if is_oblique and max(text) <= "\uffff":
            actual = ("\ufeff" + word.text).encode("utf-16-be", "replace").hex()
            shown = f"/Span <</ActualText <{actual}>>> BDC {font.encode(word.text)} Tj EMC"
            shown += f" {font.encode(' ')} Tj" * is_spaced
        yield f"{matrix} Tm {shown}"


def _has_space(line: str, word: str, following: str) -> bool:
    has_none = is_unspaced(word[-1]) or is_unspaced(following[0])
    return not has_none or (f"{word} {following}" in line and word + following not in line)


def _numbers(*values: float, digits: int = 3) -> str:
    return " ".join(f"{value:.{digits}f}".rstrip("0").rstrip(".") for value in values)
