"""What a layout model's regions are, which lines they hold, and where they cannot be believed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.geometry import box_areas, box_around, shared_box_areas

_LABELS = {
    "text": "text plain_text abstract list reference reference_content region vertical_text",
    "title": "doc_title",
    "heading": "title paragraph_title abstract_title reference_title content_title section_header",
    "caption": "caption figure_title table_title chart_title figure_table_chart_title "
    "figure_caption table_caption",
    "note": "footnote vision_footnote table_footnote aside_text",
    "listing": "content algorithm",
    "table": "table",
    "figure": "image figure picture chart flowchart seal",
    "formula": "formula display_formula equation isolate_formula",
    "inline": "inline_formula",
    "margin": "header footer page_header page_footer number header_image footer_image",
}
_KINDS = {label: kind for kind, labels in _LABELS.items() for label in labels.split()}
FLOATS = ("table", "figure", "formula")  # they are worth a block even with no lines

_PADDING = 0.2  # of a line's height
_MARGIN = 0.2  # of the page's height
_MARGIN_ROWS = 3
_MARGIN_STEP = 1.4  # to the body's nearest line, in heights of a line
_LARGE_TYPE = 1.35


@dataclass(eq=False)
class PageRegion:
    kind: str
    box: Array
    lines: list[int] = field(default_factory=list)


def kind_of(label: str) -> str | None:
    return _KINDS.get(re.sub(r"[\s-]+", "_", label.strip().lower()))


def line_boxes(lines: Sequence[Decoded]) -> Array:
    corners = np.array([line["corners"] for line in lines], float).reshape(-1, 4, 2)
    return np.hstack([corners.min(axis=1), corners.max(axis=1)])


def labeled_regions(objects: Sequence[Decoded]) -> list[PageRegion]:
    return [
        PageRegion(
            kind_of(each["label"]) or "text",
            np.array(each["box"] if "box" in each else box_around(each["corners"]), float),
        )
        for each in objects
    ]


def find_regions(objects: Sequence[Decoded], boxes: Array, height: int) -> list[PageRegion]:
    """In the order of `objects`. Each of the lines, whose `boxes` these are, is in one at most."""
    regions = [each for each in labeled_regions(objects) if not _is_inline(each, boxes)]
    regions = [each for each in regions if not _is_repeat(each, regions)]
    if not regions:
        return []
    # A region is tight around the ink, and a line's box is not.
    cores = boxes + _PADDING * _sizes(boxes)[:, None] * (1, 1, -1, -1)
    shares = np.array([shared_box_areas(each.box, cores) for each in regions])
    shares /= np.maximum(box_areas(cores), 1)
    # A table keeps all that lies in it, but for its caption. Otherwise the innermost region wins.
    ranks = [(e.kind != "caption", e.kind != "table", float(box_areas(e.box))) for e in regions]
    for line, held in enumerate(shares.T > 0.5):
        if held.any():
            regions[min(np.flatnonzero(held).tolist(), key=ranks.__getitem__)].lines.append(line)
    in_margins = {line for each in regions if each.kind == "margin" for line in each.lines}
    body = np.delete(boxes, list(in_margins), axis=0)
    for region in regions:
        if region.kind == "margin" and region.lines:
            region.kind = _margin_kind(boxes[region.lines], body, height)
    return [each for each in regions if each.lines or each.kind in FLOATS]


def _sizes(boxes: Array) -> Array:
    """Of the type in each line."""
    return np.asarray((boxes[:, 2:] - boxes[:, :2]).min(axis=1))


def _is_inline(region: PageRegion, boxes: Array) -> bool:
    """A formula in a line of text stays as that line was read."""
    if region.kind != "formula":
        return region.kind == "inline"
    shared = shared_box_areas(region.box, boxes)
    return bool(((shared > box_areas(region.box) / 2) & (shared < box_areas(boxes) / 2)).any())


def _is_repeat(region: PageRegion, regions: Sequence[PageRegion]) -> bool:
    """A part of a larger one of its kind, or a figure that is a table too."""
    area = box_areas(region.box)
    for other in regions if region.kind in FLOATS else ():
        shared, size = shared_box_areas(region.box, other.box), box_areas(other.box)
        if other is region or shared <= 0.8 * area:
            continue
        if other.kind == region.kind:
            if size > area or (size == area and regions.index(other) < regions.index(region)):
                return True
        elif other.kind == "table":
            return True
    return False


def _margin_kind(boxes: Array, body: Array, height: int) -> str:
    """A header or a footer is a few rows of ordinary type, beyond the body and apart from it."""
    if not len(body):
        return "text"
    size, usual = np.median(_sizes(boxes)), np.median(_sizes(body))
    middles, others = boxes[:, 1::2].mean(axis=1), body[:, 1::2].mean(axis=1)
    if size > _LARGE_TYPE * usual or np.ptp(middles) > _MARGIN_ROWS * size:
        return "text"
    is_top = middles.mean() < height / 2
    if not is_top:
        middles, others = height - middles, height - others
    # What the model missed of the header, such as the page's number, may stand beside it.
    inner = others[others > middles.max() + size / 2]
    is_outermost = (others > middles.min() - size / 2).all() and len(inner) >= len(others) - 2
    if not (is_outermost and len(inner) and middles.max() < _MARGIN * height):
        return "text"
    is_page_number = np.ptp(boxes[:, ::2]) < 2 * usual
    if inner.min() - middles.max() < _MARGIN_STEP * usual and not is_page_number:
        return "text"
    return "header" if is_top else "footer"
