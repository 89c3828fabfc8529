"""Where a page is set in columns, as opposed to the rows of a table or a form."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import median

import numpy as np

from oarlock.pipeline.tasks.ocr.blocks import Line, LineStack, rows_of

# In heights of a line.
_BREAK = 0.9  # of blank space across both columns, which ends a band
_SAME_ROW = 0.2
_HEADLINE = 1.4
_LINED_UP = 0.7  # the share of lines that have a partner across the gap, in a table
_LONG_PROSE, _SHORT_CELL = 4, 5  # lines


@dataclass(frozen=True)
class Columns:
    """Two stretches of lines, side by side."""

    left: list[Line]
    right: list[Line]

    @property
    def lines(self) -> list[Line]:
        return self.left + self.right

    @property
    def top(self) -> float:
        return min(line.middle for line in self.lines)

    @property
    def bottom(self) -> float:
        return max(line.middle for line in self.lines)


@dataclass(frozen=True)
class GutterFinder:
    prose: Sequence[LineStack]
    forced: bool  # whether tables count as columns too

    def find(self, lines: Sequence[Line]) -> list[Columns]:
        """The tallest sets of columns that lie one above the other, from the top."""
        lines = sorted(lines, key=lambda line: line.middle)
        present = set(lines)
        blocks = [[line for line in block.lines if line in present] for block in self.prose]
        if not (blocks := [block for block in blocks if len(block) > (not self.forced)]):
            return []
        prose = {line for block in blocks for line in block}
        found = [
            columns
            for stretch, gutter in _stretches(lines, blocks)
            for columns in self._columns_in(stretch, gutter, prose)
        ]
        chosen: list[Columns] = []
        spans: list[tuple[float, float]] = []
        for columns in sorted(found, key=lambda each: each.top - each.bottom):
            top, bottom = columns.top, columns.bottom
            if all(bottom < above or top > below for above, below in spans):
                chosen.append(columns)
                spans.append((top, bottom))
        return sorted(chosen, key=lambda each: each.top)

    def _columns_in(
        self, lines: Sequence[Line], gutter: float, prose: Collection[Line]
    ) -> Iterator[Columns]:
        """Among lines of which none crosses the gutter."""
        height = median(line.height for line in lines)
        bands = [_divided(band, gutter) for band in _bands(lines, height, self.forced)]
        if not self.forced and _are_table_rows(bands):
            yield from (band for band in bands if band.left and band.right)  # cell by cell
            return

        def interrupts(number: int) -> bool:
            return _is_headline(bands, number, height) or (
                not self.forced and _is_table(bands[number], prose)
            )

        for is_interruption, numbers in groupby(range(len(bands)), interrupts):
            run = [] if is_interruption else [bands[number] for number in numbers]
            for end in (0, -1):
                while len(run) > 1 and _is_header_or_footer(run[end], prose):
                    run.pop(end)
            columns = _divided([line for band in run for line in band.lines], gutter)
            if self._are_columns(columns, prose):
                yield columns

    def _are_columns(self, columns: Columns, prose: Collection[Line]) -> bool:
        sides = columns.left, columns.right
        if not all(sides):
            return False
        tops, bottoms = zip(
            *((side[0].middle, side[-1].middle + side[-1].height) for side in sides)
        )
        if max(tops) > min(bottoms):  # one only starts below the other
            return False
        fewer, more = sorted(sum(line in prose for line in side) for side in sides)
        if self.forced:
            return fewer > 0 and more > 1
        if _is_table(columns, prose):
            return False
        is_wordy = min(sum(line.is_long for line in side) for side in sides) >= _LONG_PROSE
        return fewer > 1 or ((more >= _LONG_PROSE or is_wordy) and not _line_up(columns))


def _stretches(
    lines: Sequence[Line], blocks: Sequence[Sequence[Line]]
) -> Iterator[tuple[Sequence[Line], float]]:
    """Each run of lines that leaves a gutter beside a block of prose, and that gutter's place."""
    left, right = np.array([(line.left, line.right) for line in lines]).T
    place = {line: number for number, line in enumerate(lines)}
    seen = set()
    for block in blocks:
        slack = median(line.height for line in block) / 3
        lefts, rights = sorted(line.left for line in block), sorted(line.right for line in block)
        for gutter in (lefts[len(block) // 5] - slack, rights[-1 - len(block) // 10] + slack):
            # A detector's boxes are loose, so one may reach a little way across.
            crossing = np.flatnonzero((left < gutter - 2 * slack) & (right > gutter + 2 * slack))
            bounds = np.array([-1, *crossing, len(lines)])
            for after in np.unique(np.searchsorted(bounds, [place[line] for line in block])):
                start, stop = bounds[after - 1] + 1, bounds[after]
                on_left = int((left[start:stop] + right[start:stop] < 2 * gutter).sum())
                if 0 < on_left < stop - start and (start, stop, on_left) not in seen:
                    seen.add((start, stop, on_left))
                    yield lines[start:stop], gutter


def _divided(lines: Sequence[Line], gutter: float) -> Columns:
    lines = sorted(lines, key=lambda line: line.middle)
    left = [line for line in lines if line.left + line.right < 2 * gutter]
    return Columns(left, [line for line in lines if line.left + line.right >= 2 * gutter])


def _bands(lines: Sequence[Line], height: float, forced: bool) -> list[list[Line]]:
    """Split wherever blank space runs right across."""
    gaps = [b.middle - a.middle - (a.height + b.height) / 2 for a, b in pairwise(lines)]
    usual = max(median([gap for gap in gaps if gap > -height / 2] or [0]), 0)
    # Double-spaced text has such space between all its lines.
    least = _BREAK * height + usual * (forced or usual < 1.5 * height)
    bands = [[lines[0]]]
    for line, gap in zip(lines[1:], gaps):
        if gap > least:
            bands.append([])
        bands[-1].append(line)
    return bands


def _line_up(columns: Columns) -> bool:
    """Whether the side with fewer rows has them level with rows of the other."""
    few, many = sorted(map(rows_of, (columns.left, columns.right)), key=len)
    middles = np.array([line.middle for row in many for line in row])
    level = sum(
        any(abs(middles - line.middle).min() < _SAME_ROW * line.height for line in row)
        for row in few
    )
    return level >= _LINED_UP * len(few)


def _is_table(band: Columns, prose: Collection[Line]) -> bool:
    """Rows that run across the gutter, of which at least one side is no prose."""
    sides = band.left, band.right
    if min(len(rows_of(side)) for side in sides) < 3:
        return False
    shares = [sum(line in prose or line.is_long for line in side) / len(side) for side in sides]
    return min(shares) < 0.2 and _line_up(band)


def _are_table_rows(bands: Sequence[Columns]) -> bool:
    """Cells of wrapped text are short, start level with each other, and end where they may."""
    rows = [band for band in bands if band.left and band.right]
    level = [
        band
        for band in rows
        if abs(band.left[0].middle - band.right[0].middle) < _SAME_ROW * band.left[0].height
        and max(len(rows_of(band.left)), len(rows_of(band.right))) <= _SHORT_CELL
    ]
    uneven = sum(len(band.left) != len(band.right) for band in level)
    return len(level) >= max(3, 0.9 * len(rows)) and 3 * uneven >= len(level)


def _is_headline(bands: Sequence[Columns], number: int, height: float) -> bool:
    """Large type on its own, where both columns of the story above have just ended."""
    band, above = bands[number], bands[number - 1]
    if not number or min(line.height for line in band.lines) < _HEADLINE * height:
        return False
    sides = above.left, above.right
    return all(side and band.top - side[-1].middle < 6 * height for side in sides)


def _is_header_or_footer(band: Columns, prose: Collection[Line]) -> bool:
    if (
        sum(line in prose for line in band.left) > 1
        or sum(line in prose for line in band.right) > 1
    ):
        return False
    return bool(band.left and band.right) or len(rows_of(band.lines)) <= 2
