"""A text layer's characters as lines and words, in the form that OCR gives them."""

from __future__ import annotations

import unicodedata
from itertools import pairwise

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.direction import runs_right_to_left, words_in_logical_order
from oarlock.pipeline.inputs.pdf.characters import Characters
from oarlock.pipeline.inputs.pdf.right_to_left import logical_text
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.text import is_unspaced

_WIDEST_GAP = 1.0  # between two characters of a line, in their heights
_SPACE = 0.3  # PDFium marks the narrower ones
_WIDEST_STEP = 1.35  # down a column of Chinese or Japanese
_MARGIN = 0.25  # before and after text that is cut out, as a detector's box has
# TeX's older fonts draw an accent as a character of its own, over the letter that follows.
_ACCENTS = dict(zip("`\xb4\u02c6\u02dc\xaf\u02d8\u02d9\xa8\u02da\u02dd\u02c7\xb8",
    "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"))  # fmt: skip


class TextLines:
    """Line `n` has the characters from `bounds[n]` up to `bounds[n + 1]`."""

    def __init__(self, characters: Characters, size: tuple[int, int]) -> None:
        self._characters, self._size = characters, size
        distinct = np.unique(characters.codes).tolist()
        unspaced = [code for code in distinct if is_unspaced(chr(code))]
        self._is_alone = np.isin(characters.codes, unspaced)
        along, down, gaps = characters.steps()
        count, across = len(characters), (abs(down) < 0.5) & (gaps < _WIDEST_GAP)
        is_free = self._is_alone & ~(np.r_[False, across] | np.r_[across, False])[:count]
        below = is_free[:-1] & is_free[1:] & (abs(along) < 0.5) & (down > 0) & (down < _WIDEST_STEP)
        self.bounds = np.r_[np.flatnonzero(np.r_[True, ~(across | below)][:count]), count]
        is_apart = np.r_[False, gaps > _SPACE][:count] & ~self._is_alone
        self._is_spaced = (characters.is_spaced | is_apart) & np.r_[False, across][:count]
        self._letters = self._spelled()
        self._is_right_to_left = runs_right_to_left(self._letters[::7])

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def _spelled(self) -> list[str]:
        c = self._characters
        letters = list(map(chr, c.codes.tolist()))
        for i in np.flatnonzero(np.isin(c.codes[:-1], list(map(ord, _ACCENTS)))).tolist():
            shift = (c.centers[i + 1] - c.centers[i]) / c.directions[i]
            if abs(shift.real) < c.widths[i + 1] / 2 and abs(shift.imag) < c.heights[i]:
                base = letters[i + 1].replace("\u0131", "i")
                letters[i : i + 2] = "", unicodedata.normalize("NFC", base + _ACCENTS[letters[i]])
        return letters

    def any_of(self, marked: Array) -> Array:
        """For each line, whether any of its characters is marked."""
        return np.logical_or.reduceat(marked, self.bounds[:-1]) if len(self) else marked

    def text(self, start: int, stop: int) -> str:
        spaces = ["", *(" " if each else "" for each in self._is_spaced[start + 1 : stop].tolist())]
        visual = "".join(map(str.__add__, spaces, self._letters[start:stop]))
        return logical_text(visual, self._is_right_to_left)

    def corners(self, start: int, stop: int) -> list[list[int]]:
        return list(self._boxes(np.array([start]), np.array([start, stop]), _MARGIN)[0])

    def records(self, with_words: bool) -> list[Decoded]:
        if not len(self):
            return []
        boxes = self._boxes(self.bounds[:-1], self.bounds, 0)
        records: list[Decoded] = [
            {
                "text": self.text(start, stop),
                "score": 1.0,
                "corners": corners,
                "box_score": 1.0,
                "source": "text layer",
            }
            for (start, stop), corners in zip(pairwise(self.bounds.tolist()), boxes)
        ]
        if with_words:
            begins = self._is_spaced | self._is_alone | np.roll(self._is_alone, 1)
            bounds = np.union1d(self.bounds, np.flatnonzero(begins))
            lines = np.searchsorted(self.bounds, bounds[:-1], side="right") - 1
            boxes = self._boxes(self.bounds[lines], bounds, 0)
            for line, (start, stop), box in zip(lines.tolist(), pairwise(bounds.tolist()), boxes):
                word = {"text": "".join(self._letters[start:stop]), "score": 1.0, "corners": box}
                records[line].setdefault("words", []).append(word)
            for record in records:
                record["words"] = words_in_logical_order(record["words"], record["text"])
        return records

    def _boxes(self, leaders: Array, bounds: Array, margin: float) -> list[list[list[int]]]:
        """Around each run of characters, turned as the character in `leaders` is."""
        c, part, starts = self._characters, slice(bounds[0], bounds[-1]), bounds[:-1] - bounds[0]
        directions = c.directions[leaders]
        centers = c.centers[part] / np.repeat(directions, np.diff(bounds))
        halves = c.widths[part] / 2 + margin * c.heights[part], c.heights[part] / 2
        places = centers.real, centers.imag
        left, top = (np.minimum.reduceat(at - half, starts) for at, half in zip(places, halves))
        right, bottom = (np.maximum.reduceat(at + half, starts) for at, half in zip(places, halves))
        points = np.c_[left, right, right, left] + 1j * np.c_[top, top, bottom, bottom]
        points *= directions[:, None]
        corners = np.stack([points.real, points.imag], axis=2).clip(0, self._size)
        return list(np.rint(corners).astype(int).tolist())
