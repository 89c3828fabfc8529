"""Lines that a detector has run on across a narrow gutter, from one column into the next."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import median_low

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.tasks.ocr.recognition import RecognizedText
from oarlock.pipeline.tasks.ocr.skew import leveled
from oarlock.pipeline.tasks.ocr.words import blanks_between
from oarlock.pipeline.text import word_spans

# In heights of a line.
_NARROWEST_GUTTER = 0.35  # beyond the usual distance from character to character
_WIDE_GUTTER = 1.0  # from character to character
_NARROWEST_BLANK = 0.6  # from ink to ink
_NARROWEST_COLUMN = 4
_FLUSH, _CLEAR = 0.42, 0.6  # before a column starts
_REACH, _LARGEST_STEP = 12, 2.2
_FEWEST_ROWS = 6  # since spaces between words line up by chance too
_OVER_A_SPACE = 1.6  # times the usual blank between words, which a typewriter makes wide


@dataclass(frozen=True)
class _Runs:
    """A line's runs of characters between wide gaps, on the leveled page."""

    firsts: Array  # each run's first character, by its number in the line
    starts: Array  # the place of that character
    ends: Array  # the place of its last


def gutter_crossings(
    outlines: Array, readings: Sequence[RecognizedText], pixels_of: Callable[[int], Array]
) -> list[list[int]]:
    """For each line, the characters that begin another column. Corners are complex numbers.

    A wide gap is a gutter if no nearby line has text in it, and many start text flush with its end.
    CTC places characters roughly, so the ink decides whether a gap is wider than a space.
    """
    outlines = leveled(outlines)
    lefts, rights = outlines[:, [0, 3]].real.mean(axis=1), outlines[:, 1:3].real.mean(axis=1)
    middles, heights = outlines.imag.mean(axis=1), abs(outlines[:, 3] - outlines[:, 0])
    reaches = (rights - lefts) / 2 + 3 * heights  # as far as an indent
    runs = list(map(_runs_of, readings, lefts, rights, heights))

    def count_flush(number: int, start: float, is_wide: bool, side: int) -> int:
        steps = side * (middles - middles[number]) / heights[number]
        slack = _FLUSH * heights[number]
        inside = start - _CLEAR * heights[number]
        is_near = (steps > 0.4) & (steps < _REACH) & (abs(start - (lefts + rights) / 2) < reaches)
        count, reached = 0, 0.0
        for other in sorted(np.flatnonzero(is_near), key=steps.__getitem__):
            is_crossed = ((runs[other].starts < inside) & (runs[other].ends > inside)).any()
            if is_crossed or steps[other] - reached > _LARGEST_STEP:
                break
            is_flush = abs(runs[other].starts - start) < slack
            # A box of its own there is the detector's word for the gutter.
            count += int(is_flush.any()) + int(is_wide and is_flush[:1].any())
            reached = steps[other]
        return count

    gaps = [
        (number, int(first), start, is_wide)
        for number, line in enumerate(runs)
        for first, start, end in zip(line.firsts[1:], line.starts[1:], line.ends)
        if start - lefts[number] > _NARROWEST_COLUMN * heights[number]
        for is_wide in [start - end > _WIDE_GUTTER * heights[number]]
        if sum(count_flush(number, start, is_wide, side) for side in (-1, 1)) >= _FEWEST_ROWS
    ]

    @cache
    def blanks(number: int) -> dict[int, float]:
        """From ink to ink, before each character."""
        inked = _inked(readings[number])
        between = blanks_between(pixels_of(number), readings[number].places[inked])
        return defaultdict(float, zip(inked[1:].tolist(), between.tolist()))

    spaces = [
        blanks(number)[word]
        for number, first, _, _ in gaps
        for word in _later_words(readings[number])
        if word != first
    ]
    narrowest = max(_NARROWEST_BLANK, _OVER_A_SPACE * median_low(spaces or [0]))
    crossings: list[dict[int, float]] = [{} for _ in readings]
    for number, first, start, is_wide in gaps:
        blank = blanks(number)[first]
        if blank > narrowest or (is_wide and not blank):  # A patterned ground shows no blank.
            crossings[number][first] = start
    # Between narrow characters a gutter looks like a space, but the next line shows where it is.
    columns = np.array([x + 1j * y for found, y in zip(crossings, middles) for x in found.values()])
    for number, reading in enumerate(readings if columns.size else ()):
        height, left, found = heights[number], lefts[number], crossings[number]
        firsts = _later_words(reading)
        starts = left + reading.places[firsts] * (rights[number] - left)
        for column in columns.real[abs(columns.imag - middles[number]) < _LARGEST_STEP * height]:
            is_new = all(abs(column - start) > height for start in found.values())
            if not (is_new and firsts.size and column - left > _NARROWEST_COLUMN * height):
                continue
            nearest = abs(starts - column).argmin()
            first, start = int(firsts[nearest]), starts[nearest]
            if abs(start - column) < _FLUSH * height and blanks(number)[first] > _NARROWEST_BLANK:
                found[first] = start
    return list(map(sorted, crossings))


def _inked(reading: RecognizedText) -> Array:
    """The numbers of its characters, but for spaces and what may be a rule between columns."""
    return np.flatnonzero([not c.isspace() and c != "|" for c in reading.characters])


def _later_words(reading: RecognizedText) -> Array:
    """The first character of each word but the first."""
    return np.array([start for start, _ in word_spans(reading.characters)][1:], int)


def _runs_of(reading: RecognizedText, left: float, right: float, height: float) -> _Runs:
    numbers = _inked(reading)
    places = left + reading.places[numbers] * (right - left)
    steps = np.diff(places)
    if not len(steps):
        return _Runs(numbers, places, places)
    wide = np.flatnonzero(steps > np.median(steps) + _NARROWEST_GUTTER * height)
    firsts, lasts = np.append(0, wide + 1), np.append(wide, -1)
    return _Runs(numbers[firsts], places[firsts], places[lasts])
