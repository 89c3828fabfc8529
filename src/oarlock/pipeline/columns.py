"""The order in which to read a page of several columns.

A run of rows is in columns if a gutter goes through all of them. So a title or a paragraph that
crosses the gutter ends one run, and the next run may have other columns.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from oarlock.pipeline.decode import Decoded

# In heights of a line.
_NARROWEST_COLUMN = 4  # the numbers of a list are no column
_LEAST_BREAK = 2
_BREAK = 1.8  # times the usual step from row to row; it sets a heading or a footer apart

_Span = tuple[float, float]  # left, right


@dataclass(frozen=True)
class _Box:
    left: float
    right: float
    middle: float  # halfway down
    height: float
    line: Decoded


_Row = list[_Box]


def by_columns(lines: Sequence[Decoded]) -> list[Decoded]:
    if not lines:
        return []
    boxes = _straightened(lines)
    height = median(box.height for box in boxes)
    return [box.line for box in _in_order(boxes, height)]


def _straightened(lines: Sequence[Decoded]) -> list[_Box]:
    """Undoes a scan's skew, and mirrors a page whose script runs from the right."""
    outlines = [np.array(line["corners"], float) @ (1, 1j) for line in lines]
    # In this sum, long lines count the most. Their slope is the surest.
    along = sum(points[1] - points[0] for points in outlines)
    directions = [unicodedata.bidirectional(c) for line in lines for c in line["text"]]
    is_mirrored = directions.count("R") + directions.count("AL") > directions.count("L")
    boxes = []
    for line, points in zip(lines, outlines):
        level = points * np.exp(-1j * np.angle(along))
        xs, ys = -level.real if is_mirrored else level.real, level.imag
        boxes.append(_Box(xs.min(), xs.max(), ys.mean(), np.ptp(ys), line))
    return boxes


def _in_order(boxes: Sequence[_Box], height: float) -> list[_Box]:
    rows, ordered = _rows(boxes), []
    while rows:
        count = _rows_in_columns(rows, height)
        if not count:
            ordered += rows.pop(0)
            continue
        run, rows = [box for row in rows[:count] for box in row], rows[count:]
        for left, right in _columns(_joined((box.left, box.right) for box in run), height):
            ordered += _in_order([box for box in run if left <= box.left <= right], height)
    return ordered


def _rows(boxes: Sequence[_Box]) -> list[_Row]:
    rows: list[_Row] = []
    for box in sorted(boxes, key=lambda box: box.middle):
        first = rows[-1][0] if rows else None
        if first is None or box.middle - first.middle > min(box.height, first.height) / 2:
            rows.append([])
        rows[-1].append(box)
    return [sorted(row, key=lambda box: box.left) for row in rows]


def _rows_in_columns(rows: Sequence[_Row], height: float) -> int:
    """How many rows, from the first, are in columns. It takes two."""
    count = 0
    spans: list[_Span] = []
    for number, row in enumerate(rows, 1):
        spans = _joined([*spans, *((box.left, box.right) for box in row)])
        if len(_columns(spans, height)) > 1:
            count = number
    if count < 2:
        return 0
    steps = np.diff([row[0].middle for row in rows[:count]])
    widest = max(_BREAK * np.median(steps), _LEAST_BREAK * height)
    if steps[0] > widest:
        return 0
    return _rows_in_columns(rows[: count - 1], height) if steps[-1] > widest else count


def _joined(spans: Iterable[_Span]) -> list[_Span]:
    """From the left, with those that overlap made one."""
    joined: list[_Span] = []
    for left, right in sorted(spans):
        if joined and left <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], right)
        else:
            joined.append((left, right))
    return joined


def _columns(spans: Sequence[_Span], height: float) -> list[_Span]:
    """A span that is too narrow to be a column goes with the nearer of its neighbours."""
    columns = list(spans)
    while len(columns) > 1:
        widths = [right - left for left, right in columns]
        if min(widths) >= _NARROWEST_COLUMN * height:
            break
        narrowest = widths.index(min(widths))
        pairs = [i for i in (narrowest - 1, narrowest) if 0 <= i < len(columns) - 1]
        first = min(pairs, key=lambda i: columns[i + 1][0] - columns[i][1])
        columns[first : first + 2] = [(columns[first][0], columns[first + 1][1])]
    return columns
