"""Where a page's tables are, from its lines alone."""

from __future__ import annotations

from itertools import groupby

import numpy as np

from oarlock.pipeline.postprocessing.geometry import box_around
from oarlock.pipeline.tasks.ocr.blocks import rows_of
from oarlock.pipeline.tasks.structure.arrangement import Arrangement
from oarlock.pipeline.tasks.structure.paragraphs import paragraphs_of
from oarlock.pipeline.tasks.structure.regions import PageRegion

_WIDE = 0.6  # of all the text's width. The prose in a cell is narrower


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
    regions = []
    for is_prose, run in groupby(paragraphs, key=lambda each: each.is_prose):
        others = [] if is_prose else list(run)
        rows = [number for number, each in enumerate(others) if each.type == "row"]
        if len(rows) > 1 and 2 * len(rows) > rows[-1] - rows[0]:
            lines = [line.index for each in others[rows[0] : rows[-1] + 1] for line in each.lines]
            margin = others[rows[0]].rows[0].height / 3 * np.array([-1, -1, 1, 1])
            box = box_around(page.boxes[lines].reshape(-1, 2)) + margin
            regions.append(PageRegion("table", box.clip(0, [width, height] * 2), lines))
    return regions
