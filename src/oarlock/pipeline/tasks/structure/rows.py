"""Lines in reading order, gathered into the rows that they share."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from oarlock.pipeline.tasks.ocr.blocks import Line, count_letters, is_wide
from oarlock.pipeline.text import is_unspaced

BULLETS = "\u2022\u2023\u2043\u25aa\u25cf\u25e6\u25cb\u25a0\u25c6\u25b6\u27a2\uf0b7\uf0a7"
_MARKER = re.compile(
    rf"[{BULLETS}\u00b7\u25a1\u2610\u2713\u2460-\u2473]|[-*+\u2013](\s|$)|\[\d{{1,3}}\]"
    r"|[(\uff08]?(\d{1,3}|[a-z]|[ivx]{2,4})[)\uff09]|\d{1,3}[.\uff0e\u3001](?!\d)"
    r"|([a-z]|[ivx]{2,4})\.(\s|$)|[(\uff08]?[一二三四五六七八九十]+[)\uff09\u3001]"
)
_PAGE_NUMBER = re.compile(r"\W{0,2}(\d{1,4}|[ivx]{1,5})\W{0,2}")
_WIDE_OR_MARKED = re.compile("[^\x00-\u02ff\u2000-\u206f]")
_CELL_GAP = 1.6  # in heights of the line. A detector may cut justified text at a wide space
_FEWEST_LETTERS = 16


@dataclass(frozen=True, eq=False)
class TextRow:
    lines: list[Line]

    @cached_property
    def text(self) -> str:
        texts = [line.text.strip() or " " for line in self.lines]
        is_chinese = all(is_unspaced(a[-1]) and is_unspaced(b[0]) for a, b in pairwise(texts))
        return ("" if is_chinese and not self.has_cells else " ").join(texts)

    @property
    def left(self) -> float:
        return self.lines[0].left

    @property
    def right(self) -> float:
        return self.lines[-1].right

    @property
    def width(self) -> float:
        return self.right - self.left

    @cached_property
    def _longest(self) -> Line:
        return max(self.lines, key=lambda line: line.width)

    @property
    def middle(self) -> float:
        return self._longest.middle

    @property
    def height(self) -> float:
        return self._longest.height

    @cached_property
    def has_cells(self) -> bool:
        """As a table's or a receipt's has. A list's marker is no cell."""
        lines = self.lines[bool(_MARKER.fullmatch(self.lines[0].text.strip())) :]
        gaps = [(b.left - a.right) / self.height for a, b in pairwise(lines)]
        return any(gap > _CELL_GAP for gap in gaps) or sum(gap > 1 for gap in gaps) > 1

    @property
    def has_marker(self) -> bool:
        return bool(_MARKER.match(self.text)) and not self.is_page_number

    @property
    def is_page_number(self) -> bool:
        """Whether it could be one."""
        return bool(_PAGE_NUMBER.fullmatch(self.text))

    @property
    def starts_small(self) -> bool:
        return self.text.lstrip("(\"'\u2018\u201c")[:1].islower()

    @property
    def first_word_width(self) -> float:
        word = self.text.partition(" ")[0]
        # Punctuation may not start a line of Chinese, so it takes a character along.
        length = 2 if any(map(is_wide, word[:2])) else len(word) + 1
        return self.width * length / max(len(self.text), 1)

    @cached_property
    def letters(self) -> float:
        is_narrow = not _WIDE_OR_MARKED.search(self.text)
        return sum(map(str.isalpha, self.text)) if is_narrow else count_letters(self.text)

    @cached_property
    def is_running_text(self) -> bool:
        """Words of a sentence, as opposed to a name, an address or an item with its price."""
        words = self.text.split()
        if self.has_cells or self.letters < max(_FEWEST_LETTERS, 0.6 * len("".join(words))):
            return False
        capitals = sum(word[0].isupper() for word in words)
        others = sum(word[0].isalpha() for word in words) - capitals
        if not capitals and len(words) < 3:  # Chinese, which needs more to tell
            return self.letters >= 1.5 * _FEWEST_LETTERS
        return 2 * others >= capitals or self.letters >= 3 * _FEWEST_LETTERS


def text_rows(lines: Sequence[Line]) -> list[TextRow]:
    rows: list[list[Line]] = []
    for line in lines:
        if rows and _is_beside(rows[-1][-1], line):
            rows[-1].append(line)
        else:
            rows.append([line])
    return list(map(TextRow, rows))


def _is_beside(line: Line, following: Line) -> bool:
    height = max(line.height, following.height)
    is_level = abs(following.middle - line.middle) < 0.5 * height
    return is_level and following.left > max(line.left, line.right - 2 * height)
