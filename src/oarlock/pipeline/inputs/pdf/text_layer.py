"""Which of a PDF's own text can be taken in place of recognizing its pixels."""

from __future__ import annotations

import ctypes
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import compress, pairwise
from typing import Any

import numpy as np

from oarlock.core.types import Array
from oarlock.errors import InputError
from oarlock.pipeline.inputs.page import Page, TextLayer
from oarlock.pipeline.inputs.pdf.characters import Characters, TextPage
from oarlock.pipeline.inputs.pdf.contents import Contents
from oarlock.pipeline.inputs.pdf.library import ADDRESS, INT, pdfium, quick_call
from oarlock.pipeline.inputs.pdf.right_to_left import in_visual_order
from oarlock.pipeline.inputs.pdf.text_lines import TextLines
from oarlock.pipeline.inputs.pdf.visibility import leave_ink
from oarlock.pipeline.postprocessing import Decoded

_SAMPLE_LENGTH, _SHORTEST_SAMPLE = 20, 4  # characters
_NO_TEXT = ("Cc", "Co", "Cn", "Cs")  # controls, private use, unassigned, halves of pairs
# Word gives ligatures such as "ti" the codes of rare capitals.
_CAPITAL_IN_A_WORD = re.compile("[a-z][\u014c\u019e\u019f\u01a9\u01ab]")
_BULLET = 0x2022


def with_undrawn_lines(drawn: Page, page: Any, contents: Contents, words: bool) -> Page:
    """With those that have a letter whose font is neither embedded nor installed."""
    if not contents.absent_fonts:
        return drawn
    with closing(TextPage(page, drawn.size)) as text:
        if text.is_ascii():  # PDFium has its own fonts for Latin letters.
            return drawn
        characters = in_visual_order(text.characters(contents.texts))
        is_undrawn = _undrawn(text, characters, contents)
    lines = TextLines(characters, drawn.size)
    records = compress(lines.records(words), lines.any_of(is_undrawn))
    return replace(drawn, lines=tuple(filter(_has_area, records)))


def with_text_layer(
    drawn: Page, page: Any, contents: Contents, words: bool, draw: Callable[[], Array], token: str
) -> Page:
    """With its sound, visible lines. `draw` renders the page again, and `token` names its file."""
    with closing(TextPage(page, drawn.size)) as text:
        characters = in_visual_order(text.characters(contents.texts))
        bare = _drawn_without(contents.texts, draw) if contents.has_more_than_text else None
        is_undrawn = _undrawn(text, characters, contents)
        is_seen = leave_ink(text.ink_boxes(characters), drawn.rgb, bare) | is_undrawn
        is_seen |= _have_no_ink(characters) & np.roll(is_seen, 1)
        characters, is_undrawn = characters[is_seen], is_undrawn[is_seen]
        is_broken = text.is_unmapped(characters) | _are_no_text(characters)
    lines = TextLines(characters, drawn.size)
    is_bullet = _bullets(characters, lines, is_broken)
    if is_bullet.any():
        characters.codes[is_bullet] = _BULLET
        lines = TextLines(characters, drawn.size)
    records = lines.records(words)
    is_sound = ~lines.any_of(is_broken & ~is_bullet)
    is_sound &= np.array([not _CAPITAL_IN_A_WORD.search(each["text"]) for each in records], bool)
    is_taken = np.repeat(is_sound, np.diff(lines.bounds))
    left = set(characters.owners[~is_taken].tolist())
    rest = bare if contents.may_draw_text else None
    if left:
        rest = _drawn_without(contents.texts.keys() - left, draw)
    keys = {font: f"{token} {_font_key(handle)}" for font, handle in contents.fonts.items()}
    fonts = [
        frozenset(keys.get(font, "") for font in set(characters.fonts[start:stop].tolist()))
        for start, stop in pairwise(lines.bounds.tolist())
    ]
    is_sound &= np.array(list(map(_has_area, records)), bool)
    samples = tuple(_samples(characters, lines, is_taken & ~is_undrawn & ~is_bullet, keys))
    layer = TextLayer(tuple(compress(fonts, is_sound)), samples, rest)
    return replace(drawn, lines=tuple(compress(records, is_sound)), layer=layer)


def _has_area(record: Decoded) -> bool:
    return all(len(set(values)) > 1 for values in zip(*record["corners"]))


def _drawn_without(texts: Collection[int], draw: Callable[[], Array]) -> Array:
    modes = list(map(quick_call("FPDFTextObj_GetTextRenderMode", INT, ADDRESS), texts))
    set_mode = quick_call("FPDFTextObj_SetTextRenderMode", INT, ADDRESS, INT)
    invisible = pdfium().raw.FPDF_TEXTRENDERMODE_INVISIBLE
    for address in texts:
        set_mode(address, invisible)
    try:
        return draw()
    finally:
        for address, mode in zip(texts, modes):
            set_mode(address, mode)


def _undrawn(text: TextPage, characters: Characters, contents: Contents) -> Array:
    """The letters that no font on this machine has."""
    is_undrawn = np.zeros(len(characters), bool)
    for address in contents.absent_fonts:
        font, is_own = contents.fonts[address], characters.fonts == address
        codes = np.unique(characters.codes[is_own]).tolist()
        absent = [code for code in codes if not pdfium().raw.FPDFFont_GetGlyphPath(font, code, 10)]
        is_absent = is_own & np.isin(characters.codes, absent)
        if is_absent.any() and text.is_unmapped(characters[is_absent]).any():
            raise InputError(
                f"the font {pdfium().PdfFont(font).get_base_name()} is neither embedded nor "
                "installed, and the file does not say which characters its text has; "
                "install that font"
            )
        if any(chr(code).isalnum() for code in absent):
            is_undrawn |= is_absent
    return is_undrawn


def _of_categories(characters: Characters, categories: tuple[str, ...]) -> Array:
    codes = np.unique(characters.codes).tolist()
    wanted = [code for code in codes if unicodedata.category(chr(code)) in categories]
    return np.isin(characters.codes, wanted)


def _have_no_ink(characters: Characters) -> Array:
    """Such as the joiners of Persian and Hindi, and marks whose box is empty."""
    return _of_categories(characters, ("Cf", "Mn"))


def _are_no_text(characters: Characters) -> Array:
    return np.asarray(_of_categories(characters, _NO_TEXT) | (characters.codes == 0xFFFD))


def _bullets(characters: Characters, lines: TextLines, is_broken: Array) -> Array:
    """A sign from a font of symbols, alone at the start of a line."""
    is_bullet = np.zeros(len(characters), bool)
    is_bullet[lines.bounds[:-1]] = True
    is_last = np.roll(is_bullet | characters.is_spaced, -1)
    return np.asarray(is_bullet & is_last & is_broken & (characters.codes >> 8 == 0xF0))


def _font_key(font: Any) -> str:
    pdfium().raw.FPDFFont_GetFontData(font, None, 0, size := ctypes.c_size_t())
    return f"{pdfium().PdfFont(font).get_base_name()} {size.value}"


def _samples(
    characters: Characters, lines: TextLines, is_usable: Array, keys: dict[int, str]
) -> Iterator[Decoded]:
    """For each font, a few of its characters in a row, by which its encoding can be checked."""
    changes = np.flatnonzero(np.diff(characters.fonts).astype(bool) | np.diff(is_usable)) + 1
    bounds = np.union1d(lines.bounds, changes)
    starts, lengths = bounds[:-1], np.diff(bounds)
    for font, key in keys.items():
        runs = np.flatnonzero((characters.fonts[starts] == font) & is_usable[starts])
        longest = starts[runs[np.argsort(-lengths[runs], kind="stable")[:8]]].tolist()
        stops = [min(bounds[np.searchsorted(bounds, a) + 1], a + _SAMPLE_LENGTH) for a in longest]
        texts = [lines.text(start, stop) for start, stop in zip(longest, stops)]
        variety = [len(set(text.replace(" ", ""))) for text in texts]
        if max(variety, default=0) >= _SHORTEST_SAMPLE:
            best = int(np.argmax(variety))
            corners = lines.corners(longest[best], stops[best])
            yield {"font": key, "text": texts[best], "corners": corners}
