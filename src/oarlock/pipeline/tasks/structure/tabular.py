"""Where a page's tables are, from its lines alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from oarlock.pipeline.postprocessing.geometry import box_around
from oarlock.pipeline.tasks.ocr.blocks import rows_of
from oarlock.pipeline.tasks.structure.arrangement import Arrangement
from oarlock.pipeline.tasks.structure.paragraphs import Paragraph, paragraphs_of
from oarlock.pipeline.tasks.structure.regions import PageRegion

_MISTAKEN = ("figure", "heading", "caption")  # what a part of a table may be taken for
_WIDE = 0.6  # of all the text's width. The prose in a cell is narrower
_LARGEST_STEP = 4  # between two rows, in heights of a line


def tabular_regions(page: Arrangement, width: int, height: int) -> list[PageRegion]:
    """An image without running text is one table. On any other, each run of rows with cells is."""
    if not any(len(row) > 1 for row in rows_of(page.lines)):
        return []
    paragraphs = paragraphs_of(page.lines)
    span = max(line.right for line in page.lines) - min(line.left for line in page.lines)
    prose = [each for each in paragraphs if each.is_prose]
    is_mostly_prose = 2 * sum(len(each.lines) for each in prose) > len(page.lines)
    if not is_mostly_prose and all(each.rows[0].width < _WIDE * span for each in prose):
        return [PageRegion("table", np.array([0, 0, width, height]), list(range(len(page.lines))))]
    return list(_runs_of_rows(page, paragraphs, 2))


def with_missed_tables(page: Arrangement, regions: list[PageRegion]) -> list[PageRegion]:
    """A layout model may miss a table, or take it for text or for a figure."""
    for table in _runs_of_rows(page, paragraphs_of(page.lines), 3):
        lines = set(table.lines)
        rivals = [each for each in regions if each.kind != "text" and lines & set(each.lines)]
        inner = [each for each in rivals if lines >= set(each.lines)]
        if all(page.is_text(e) or (e in inner and e.kind in _MISTAKEN) for e in rivals):
            regions = [*(each for each in regions if each not in inner), table]
    return regions


def _runs_of_rows(
    page: Arrangement, paragraphs: Sequence[Paragraph], fewest: int
) -> Iterator[PageRegion]:
    for run in _unbroken(paragraphs):
        rows = [number for number, each in enumerate(run) if each.type == "row"]
        if len(rows) >= fewest and 2 * len(rows) > rows[-1] - rows[0]:
            lines = [line.index for each in run[rows[0] : rows[-1] + 1] for line in each.lines]
            margin = run[rows[0]].rows[0].height / 3 * np.array([-1, -1, 1, 1])
            box = box_around(page.boxes[lines].reshape(-1, 2)) + margin
            yield PageRegion("table", box.clip(0), lines)


def _unbroken(paragraphs: Sequence[Paragraph]) -> Iterator[list[Paragraph]]:
    """By prose, by a wide gap or by a column's end."""
    for is_prose, others in groupby(paragraphs, key=lambda each: each.is_prose):
        run: list[Paragraph] = []
        for paragraph in () if is_prose else others:
            row = paragraph.rows[0]
            if run and not 0 < row.middle - run[-1].rows[-1].middle < _LARGEST_STEP * row.height:
                yield run
                run = []
            run.append(paragraph)
        yield run
