"""Arabic and Hebrew in a text layer.

PDFium reverses some runs of them and not others, so only the characters' places tell their order.
"""

from __future__ import annotations

import re
import unicodedata
from dataclasses import replace
from itertools import pairwise

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.direction import in_logical_order
from oarlock.pipeline.inputs.pdf.characters import Characters

_SPACE = 0.15  # in heights
_LAM = 0x644
_PRESENTATION_FORMS = re.compile("[\ufb1d-\ufdff\ufe70-\ufefc]+")
_MIRRORED = str.maketrans("()[]{}", ")(][}{")


def in_visual_order(characters: Characters) -> Characters:
    """With each row that has such a letter sorted from left to right."""
    distinct = np.unique(characters.codes).tolist()
    letters = [code for code in distinct if unicodedata.bidirectional(chr(code)) in ("R", "AL")]
    if not letters:
        return characters
    is_letter = np.isin(characters.codes, letters)
    is_mark = np.isin(
        characters.codes, [n for n in distinct if unicodedata.category(chr(n)) == "Mn"]
    )
    order, is_sorted = np.arange(len(characters)), np.zeros(len(characters), bool)
    ends = np.flatnonzero(abs(characters.steps()[1]) >= 0.5) + 1
    for start, stop in pairwise([0, *ends.tolist(), len(characters)]):
        if is_letter[start:stop].any():
            _join_marks(characters[start:stop], is_mark[start:stop])
            order[start:stop] = start + _sorted_row(characters[start:stop], is_mark[start:stop])
            is_sorted[start:stop] = True
    ordered, is_mark = characters[order], is_mark[order]
    bases = np.flatnonzero(~is_mark)
    before, after, gaps = order[bases[:-1]], order[bases[1:]], ordered[bases].steps()[2]
    # The boxes of some fonts leave gaps in a word, but then PDFium has put no space there.
    is_joined = (abs(before - after) == 1) & is_letter[before] & is_letter[after]
    is_joined &= ~characters.is_spaced[np.maximum(before, after)]
    is_apart = np.zeros(len(ordered), bool)
    is_apart[bases[1:]] = (gaps > _SPACE) & ~(is_joined & (gaps < 3 * _SPACE))
    return replace(ordered, is_spaced=np.where(is_sorted, is_apart, ordered.is_spaced))


def _join_marks(row: Characters, is_mark: Array) -> None:
    """Gives a letter and its vowel marks one box."""
    bases, places = np.flatnonzero(~is_mark), (row.centers / row.directions[0]).real
    clusters: dict[int, list[int]] = {}
    for mark in np.flatnonzero(is_mark).tolist() if len(bases) else ():
        is_foreign = row.owners[bases] != row.owners[mark]
        base = bases[np.argmin(abs(places[bases] - places[mark]) + is_foreign * row.heights[mark])]
        clusters.setdefault(base, [base]).append(mark)
    for base, cluster in clusters.items():
        left = (places[cluster] - row.widths[cluster] / 2).min()
        right = (places[cluster] + row.widths[cluster] / 2).max()
        shift = ((left + right) / 2 - places[base]) * row.directions[0]
        row.centers[cluster], row.widths[cluster] = row.centers[base] + shift, right - left


def _sorted_row(row: Characters, is_mark: Array) -> Array:
    """The letters of one ligature share a place. A mark comes after its letter."""
    places = (row.centers / row.directions[0]).real
    # Where PDFium has reversed a run, it has reversed each ligature's letters with it.
    steps = np.diff(places, prepend=places[0])
    within_words = np.flatnonzero((steps != 0) & ~row.is_spaced & (abs(steps) < row.heights))
    numbers = np.arange(len(row))
    is_reversed = np.ones(len(row), bool)
    if len(within_words):
        is_reversed = steps[within_words[abs(numbers[:, None] - within_words).argmin(axis=1)]] < 0
    is_in_a_pair = (places[:, None] == places[~is_mark]).sum(axis=1) == 2
    begins_ligature = is_in_a_pair & (row.codes == _LAM)
    return np.lexsort((np.where(is_reversed, numbers, -numbers), begins_ligature, is_mark, places))


def logical_text(visual: str, on_right_to_left_page: bool | None) -> str:
    """Some files give a mirrored bracket the code of its look, and others that of its meaning."""
    text = in_logical_order(visual, on_right_to_left_page)
    if text is visual:
        return text
    brackets = re.findall(r"[][(){}]", text)
    if len(brackets) > 1 and brackets[0] in ")]}" and brackets[-1] in "([{":
        text = text.translate(_MIRRORED)
    return _PRESENTATION_FORMS.sub(lambda forms: unicodedata.normalize("NFKC", forms[0]), text)
