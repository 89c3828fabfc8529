"""The regions of a page that has no detected lines: a layout model's, and the print it missed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.geometry import (
    box_areas,
    box_around,
    box_corners,
    shared_box_areas,
)
from oarlock.pipeline.tasks.ocr.ink import Area, Ink
from oarlock.pipeline.tasks.structure.regions import PageRegion, labeled_regions

_INSIDE = 0.8  # of a region's area
# A figure is printed matter, such as a receipt, if this much of it is small print and this much is
# within so many levels of its paper. A chart has less print, and a photograph less paper.
_PRINT, _PAPER, _PAPER_LEVELS = 0.04, 0.6, 24
_MARGIN, _MARGIN_HEIGHT = 0.2, 0.08  # of the page's height
_GAP = 0.02  # of the page's longer side; missed print that is nearer together is one region
_SPECK = 0.012  # of that side
_MOST_GROWTH = 1.3  # of a region that takes in the print beside it


def page_regions(objects: Sequence[Decoded], rgb: Array) -> list[PageRegion]:
    """In the order of `objects`. Each region of missed print follows the nearest one above it."""
    height, width = rgb.shape[:2]
    regions = labeled_regions(objects)
    for region in regions:
        region.box = region.box.round().clip(0, [width, height] * 2).astype(int)
        region.kind = _checked_kind(region, height)
    regions, ink = [each for each in regions if box_areas(each.box)], Ink(rgb)
    for figure in [each for each in regions if each.kind == "figure"]:
        if _is_printed(Area(*figure.box.tolist()), rgb, ink):
            regions.insert(regions.index(figure) + 1, PageRegion("text", figure.box))
    for region in sorted(regions, key=lambda each: int(box_areas(each.box))):
        if any(_holds(other, region) for other in regions if other is not region):
            regions.remove(region)
    for box in _missed_print(regions, rgb, ink):
        if not any(_take_in(region, box, regions) for region in regions):
            regions.insert(_place_after(regions, box), PageRegion("missed", box))
    return regions


def _checked_kind(region: PageRegion, height: int) -> str:
    _, top, _, bottom = region.box / height
    if region.kind != "margin":
        return "formula" if region.kind == "inline" else region.kind
    if bottom - top > _MARGIN_HEIGHT:
        return "text"
    return "header" if bottom < _MARGIN else "footer" if top > 1 - _MARGIN else "text"


def _is_printed(area: Area, rgb: Array, ink: Ink) -> bool:
    levels = area.of(rgb)[::4, ::4].mean(axis=2)
    paper = (abs(levels - np.median(levels)) < _PAPER_LEVELS).mean()
    return bool(ink.share_of(area) > _PRINT and paper > _PAPER)


def _holds(outer: PageRegion, inner: PageRegion) -> bool:
    """Whether reading `outer` leaves nothing to do for `inner`."""
    if shared_box_areas(inner.box, outer.box) <= _INSIDE * box_areas(inner.box):
        return False
    if outer.kind in ("figure", "header", "footer"):  # Their text is not in the Markdown.
        return inner.kind == outer.kind
    return inner.kind not in ("table", "figure") or outer.kind == "table"


def _missed_print(regions: Sequence[PageRegion], rgb: Array, ink: Ink) -> list[Array]:
    height, width = rgb.shape[:2]
    for region in regions:
        ink.erase_all(Area(*region.box.tolist()))
    areas = ink.areas(Area(0, 0, width, height), [], _GAP * max(height, width))
    boxes = (np.array(area.grown(round(_SPECK * max(height, width) / 2), rgb)) for area in areas)
    return [box for box in boxes if max(box[2:] - box[:2]) > 2 * _SPECK * max(height, width)]


def _take_in(region: PageRegion, box: Array, regions: Sequence[PageRegion]) -> bool:
    """A region often cuts through its outermost letters."""
    joined = box_around([*box_corners(region.box), *box_corners(box)])
    if region.kind in ("figure", "header", "footer") or not shared_box_areas(region.box, box):
        return False
    if box_areas(joined) > _MOST_GROWTH * box_areas(region.box):
        return False
    others = np.array([each.box for each in regions if each is not region]).reshape(-1, 4)
    if (shared_box_areas(joined, others) > shared_box_areas(region.box, others)).any():
        return False
    region.box = joined
    return True


def _place_after(regions: Sequence[PageRegion], box: Array) -> int:
    above = [
        (each.box[3], place + 1)
        for place, each in enumerate(regions)
        if each.box[1] < box[1] and each.box[0] < box[2] and box[0] < each.box[2]
    ]
    return max(above, default=(0, 0))[1]


def by_columns(boxes: Array) -> list[int]:
    """A reading order, for a layout model that gives none: bands from the top, each by columns."""

    def cut(group: Sequence[int], axis: int) -> list[list[int]]:
        parts, reach = list[list[int]](), -np.inf
        for number in sorted(group, key=lambda n: cores[n, axis]):
            if cores[number, axis] >= reach:
                parts.append([])
            parts[-1].append(number)
            reach = max(reach, cores[number, axis + 2])
        return parts

    def ordered(group: list[int]) -> list[int]:
        if len(parts := cut(group, 0)) < 2:
            # Paragraphs of two columns may end level. That is no reason to cross the gutter.
            parts = []
            for band in cut(group, 1):
                if parts and len(cut(parts[-1], 0)) > 1 and len(cut(parts[-1] + band, 0)) > 1:
                    parts[-1] += band
                else:
                    parts.append(band)
        if len(parts) < 2:
            return sorted(group, key=lambda n: boxes[n, 1])
        return [number for part in parts for number in ordered(part)]

    # Neighbors often overlap a little.
    cores = boxes + 0.03 * np.tile(boxes[:, 2:] - boxes[:, :2], 2) * (1, 1, -1, -1)
    return ordered(list(range(len(boxes))))
