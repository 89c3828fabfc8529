"""The order in which to read a page's lines: prose column by column, and all else row by row."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median
from typing import Any, Literal

import numpy as np

from oarlock.pipeline.direction import runs_right_to_left
from oarlock.pipeline.tasks.ocr.blocks import Line, LineStack, blocks_of, count_letters, rows_of
from oarlock.pipeline.tasks.ocr.gutters import GutterFinder
from oarlock.pipeline.tasks.ocr.skew import leveled

Order = Literal["auto", "columns", "rows"]

_PADDING = 0.25  # that a detector's box has before and after its text, in heights of the line
_LEAST_CAPTION = 5  # letters in a line
_CROSSWISE = 4  # height over width of a line that runs across the others


def in_reading_order(
    records: Sequence[dict[str, Any]], order: Order, turns: int = 0
) -> list[dict[str, Any]]:
    """`turns` quarter turns counterclockwise make vertical writing run across."""
    if len(records) < 2:
        return list(records)
    is_mirrored = bool(runs_right_to_left(record.get("text", "") for record in records))
    lines = leveled_lines(records, turns, is_mirrored)
    if order == "rows":
        ordered = _by_rows(lines, is_mirrored)
    else:
        ordered = _by_regions(lines, order == "columns", is_mirrored)
    return [records[line.index] for line in ordered]


def leveled_lines(records: Sequence[dict[str, Any]], turns: int, is_mirrored: bool) -> list[Line]:
    corners = np.array([record["corners"] for record in records], float) @ (1, 1j)
    outlines = np.roll(corners, -turns, axis=1) * (-1j) ** turns
    # A PDF's own lines say exactly how they lie.
    if not all("source" in each for each in records) or np.angle(np.diff(outlines[:, :2])).any():
        outlines = leveled(outlines)
    xs = -outlines.real if is_mirrored else outlines.real
    heights = np.maximum(abs(outlines[:, 3] - outlines[:, 0]), 1)
    padding = _PADDING * np.minimum(heights, np.ptp(xs, axis=1))
    padding *= np.array(["source" not in each for each in records], bool)
    places = xs.min(axis=1) + padding, xs.max(axis=1) - padding, outlines.imag.mean(axis=1), heights
    return [
        Line(index, record.get("text", ""), *place)
        for index, (record, place) in enumerate(zip(records, np.transpose(places).tolist()))
    ]


def _by_rows(lines: Sequence[Line], is_mirrored: bool) -> list[Line]:
    ordered = []
    for row in rows_of(lines):
        directions = [runs_right_to_left([line.text]) for line in row]
        # Such as a line of Arabic, in two boxes, on a page of English.
        is_contrary = directions.count(not is_mirrored) > 1 and is_mirrored not in directions
        ordered += row[::-1] if is_contrary else row
    return ordered


def _by_regions(lines: Sequence[Line], forced: bool, is_mirrored: bool) -> list[Line]:
    blocks = blocks_of(lines)
    prose = [block for block in blocks if block.is_prose or (forced and block.is_wide_enough)]
    insets = _insets(blocks, prose)
    aside = {line for block, _ in insets for line in block.lines}
    finder = GutterFinder(prose, forced)

    def in_order(lines: Sequence[Line]) -> list[Line]:
        ordered = []
        for columns in finder.find(lines):
            top, taken = columns.top, set(columns.lines)
            ordered += in_order([line for line in lines if line.middle < top])
            ordered += in_order(columns.left) + in_order(columns.right)
            lines = [line for line in lines if line.middle >= top and line not in taken]
        return ordered + (in_order(lines) if ordered else _by_rows(lines, is_mirrored))

    ordered = in_order([line for line in lines if line not in aside])
    for block, around in reversed(insets):
        ends = [ordered.index(each.lines[-1]) for each in around if each.lines[-1] not in aside]
        place = max(ends, default=len(ordered)) + 1
        ordered[place:place] = block.lines
    return ordered


def _insets(
    blocks: Sequence[LineStack], prose: Sequence[LineStack]
) -> list[tuple[LineStack, list[LineStack]]]:
    """Captions and the like, each with the prose that flows around it, which is read first.

    Text that runs up the margin has none, and comes last.
    """
    insets = []
    for block in blocks:
        middle = (block.lines[0].middle + block.lines[-1].middle) / 2
        beside = [
            other
            for other in prose
            if other.lines[0].middle < middle < other.lines[-1].middle
            and len(other.lines) > len(block.lines)
        ]
        around = [other for other in beside if _flows_around(other, block)]
        if around or (beside and block.height > _CROSSWISE * (block.right - block.left)):
            insets.append((block, around))
    return insets


def _flows_around(prose: LineStack, inset: LineStack) -> bool:
    """Whether its lines are full above or below the inset, and short beside it."""
    top, bottom = inset.lines[0].middle, inset.lines[-1].middle
    reach = prose.height
    if min(prose.right, inset.right) - max(prose.left, inset.left) < reach:
        return False
    full = [line for line in prose.lines if line.right > inset.left and line.left < inset.right]
    beside = [line for line in prose.lines if top - reach < line.middle < bottom + reach]
    letters = [count_letters(line.text) for line in inset.lines]
    # Cells that stand level with the short rows of a list are no caption.
    return (
        min(len(full), len(beside)) > 1
        and not set(full) & set(beside)
        and median(letters) >= _LEAST_CAPTION
        and (
            len(inset.lines) > 2
            or inset.left < prose.left - reach
            or inset.right > prose.right + reach
        )
    )
