"""Lines grouped into rows and into blocks, by their places on a leveled page."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

import numpy as np

# In heights of a line.
_LARGEST_STEP = 1.9  # from a line to the next one of its block
_ALIGNED = 0.8
_NARROWEST_PROSE = 4.5
_LARGEST_GROWTH = 1.5  # in height, from a line to the next
_FEWEST_LETTERS = 13  # in a typical line of prose
_LONG_LINE = 35
_LETTER_SHARE = 0.65
_FULL = 0.85  # of the block's width, which a wrapped line and the next word would pass


@dataclass(frozen=True, eq=False)
class Line:
    index: int  # among the page's lines
    text: str
    left: float
    right: float
    middle: float  # halfway down
    height: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @cached_property
    def is_long(self) -> bool:
        """Longer than the cells of most tables."""
        return count_letters(self.text) >= _LONG_LINE


def count_letters(text: str) -> float:
    """A Chinese character says as much as two or three Latin letters."""
    if max(text, default="") < "\u0300":  # no marks and no wide letters
        return sum(map(str.isalpha, text))
    return sum(2.5 if is_wide(c) else 1 for c in text if unicodedata.category(c)[0] in "LM")


def is_wide(character: str) -> bool:
    return character > "\u10ff" and unicodedata.east_asian_width(character) == "W"


@dataclass(frozen=True, eq=False)
class LineStack:
    """Lines that stand one directly below the other."""

    lines: list[Line]

    @cached_property
    def height(self) -> float:
        return median(line.height for line in self.lines)

    @cached_property
    def left(self) -> float:
        return min(line.left for line in self.lines)

    @cached_property
    def right(self) -> float:
        return max(line.right for line in self.lines)

    @property
    def is_wide_enough(self) -> bool:
        return self.right - self.left >= _NARROWEST_PROSE * self.height

    @cached_property
    def is_prose(self) -> bool:
        """Long lines of words, which break only where the next word would not fit."""
        lines = self.lines
        if len(lines) < 2 or not self.is_wide_enough:
            return False
        letters = [count_letters(line.text) for line in lines]
        marks = sum(len("".join(line.text.split())) for line in lines)
        if median(letters[:-1]) < _FEWEST_LETTERS or sum(letters) < _LETTER_SHARE * marks:
            return False
        fields = sum(":" in line.text or "\uff1a" in line.text for line in lines)
        wrapped = sum(map(self._wraps_after, range(len(lines) - 1)))
        return 2 * fields <= len(lines) and wrapped >= 0.6 * (len(lines) - 1)

    def _wraps_after(self, number: int) -> bool:
        line, following = self.lines[number : number + 2]
        # The width may change, as it does beside an image.
        sides = self.lines[max(number - 4, 0) : number + 1], self.lines[number : number + 5]
        room = min(
            max(near.width for near in side)
            for side in sides
            if len(side) > 2 or len(self.lines) < 5
        )
        word = following.text.split()[0] if following.text.strip() else ""
        share = (1 if any(map(is_wide, word)) else len(word)) / max(len(following.text), 1)
        return line.width + share * following.width >= _FULL * room


def blocks_of(lines: Sequence[Line]) -> list[LineStack]:
    """Two lines are linked if each is the other's one neighbor on that side."""
    lines = sorted(lines, key=lambda line: line.middle)
    left, right, middle, height = (
        np.array([getattr(line, name) for line in lines])
        for name in ("left", "right", "middle", "height")
    )

    def neighbor(i: int, side: int) -> int | None:
        reach = _LARGEST_STEP * height[i]
        near = np.arange(*np.searchsorted(middle, (middle[i] - reach, middle[i] + reach)))
        steps = side * (middle[near] - middle[i]) / height[i]
        is_facing = (steps > 0.4) & (left[near] < right[i]) & (right[near] > left[i])
        if not is_facing.any():
            return None
        near = near[is_facing & (steps < steps[is_facing].min() + 0.4)]
        if len(near) > 1:
            shifts = np.minimum(abs(left[near] - left[i]), abs(right[near] - right[i]))
            near = near[shifts < _ALIGNED * height[i]]
        if len(near) != 1 or abs(np.log(height[near[0]] / height[i])) > np.log(_LARGEST_GROWTH):
            return None
        return int(near[0])

    blocks: list[LineStack] = []
    block_of: list[LineStack] = []
    for i, line in enumerate(lines):
        above = neighbor(i, -1)
        if above is not None and neighbor(above, 1) == i:
            block_of.append(block_of[above])
        else:
            blocks.append(LineStack([]))
            block_of.append(blocks[-1])
        block_of[i].lines.append(line)
    return blocks


def rows_of(lines: Sequence[Line]) -> list[list[Line]]:
    """From the top, each from the left."""
    rows: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: line.middle):
        if not rows or not _continues(rows[-1], line):
            rows.append([])
        rows[-1].append(line)
    return [sorted(row, key=lambda line: line.left) for row in rows]


def _continues(row: Sequence[Line], line: Line) -> bool:
    """It is measured from its nearest neighbor, since paper curls."""
    nearest = min(row, key=lambda other: abs(other.left + other.right - line.left - line.right))
    height = min(line.height, nearest.height)
    shared = min(line.right, nearest.right) - max(line.left, nearest.left)
    is_stacked = shared > max(min(line.width, nearest.width) / 2, height)
    return line.middle - nearest.middle <= height * (0.25 if is_stacked else 0.5)
