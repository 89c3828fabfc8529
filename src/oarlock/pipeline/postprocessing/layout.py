"""The regions of a page, in reading order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.postprocessing import Decoded, label_of, misfit, rounded
from oarlock.pipeline.postprocessing.geometry import box_areas, overlap_of_smaller, shared_box_areas
from oarlock.pipeline.postprocessing.outlines import trace_outlines
from oarlock.pipeline.postprocessing.refinement import Refinement
from oarlock.pipeline.preprocessing.steps import Frame

# Class, score and two corners; then a place in the order, and perhaps a vote that breaks ties.
ORDERED_COLUMNS = (7, 8)
_THINNEST = 6
_FIGURES = {"image", "seal", "chart"}  # they may lie over any other kind of region
_BESIDE_THE_TEXT = {
    *("figure_title", "vision_footnote", "image", "chart", "table", "aside_text"),
    *("header", "header_image", "footer", "footer_image", "footnote"),
}


@dataclass(frozen=True)
class _Region:
    index: int
    kind: str
    score: float
    box: Array
    outline: Array | None


@dataclass(frozen=True)
class Layout:
    labels: tuple[str, ...] | None = None
    threshold: float = 0.5
    kinds: tuple[str, ...] | None = None  # the model's own labels, which the rules go by
    refinement: Refinement = field(default_factory=Refinement)

    def __call__(self, outputs: Sequence[Array], frame: Frame) -> Decoded:
        regions = _without_repeats(self._regions(outputs, frame))
        objects, order = [], 0
        for region in regions:
            is_text = region.kind not in _BESIDE_THE_TEXT
            order += is_text
            found = {
                "id": region.index,
                "label": label_of(self.labels, region.index),
                "score": rounded(region.score),
                "box": region.box.tolist(),
                "order": order if is_text else None,
            }
            if region.outline is not None:
                found["outline"] = region.outline.astype(float).round(2).tolist()
            objects.append(found)
        return {"objects": objects}

    def _regions(self, outputs: Sequence[Array], frame: Frame) -> list[_Region]:
        rows, masks = outputs[0], outputs[2] if len(outputs) > 2 else None
        if rows.dtype.kind != "f" or rows.ndim != 2 or rows.shape[1] not in ORDERED_COLUMNS:
            raise misfit("a layout model", "rows of class, score, corners and order", outputs)
        if masks is not None and (masks.ndim != 3 or len(masks) != len(rows)):
            raise misfit("a layout model", "one mask for each row", outputs)
        height, width = frame.source
        rows = rows.astype(np.promote_types(rows.dtype, np.float32))
        rows[:, 2:6] = rows[:, 2:6].round().clip(-(2**30), 2**30)
        boxes = rows[:, 2:6].astype(np.int64)
        inside = boxes.clip(0, [width, height] * 2)
        kept = np.flatnonzero((rows[:, 0] >= 0) & (rows[:, 1] > self.threshold))
        kept = self.refinement.after_nms(rows, kept)
        kinds = {i: label_of(self.kinds or self.labels, int(rows[i, 0])) for i in kept}
        parts = [i for i in kept if kinds[i] != "image" or not fills_the_page(inside[i], frame)]
        kept = self.refinement.after_merging(rows, np.array(parts) if parts else kept)
        ordered = sorted(kept, key=lambda i: (rows[i, 6], *-rows[i, 7:]))
        outlines: Sequence[Array | None] = [None] * len(ordered)
        if masks is not None and ordered:
            outlines = trace_outlines(boxes[ordered], masks[ordered], frame)
        unclipped = self.refinement.unclipped(rows[:, 0], rows[:, 2:6])
        places = unclipped.clip(0, [width, height] * 2).astype(np.int64)
        return [
            _Region(int(rows[i, 0]), kinds[i], rows[i, 1], places[i], outline)
            for i, outline in zip(ordered, outlines)
            # "reference" is a frame around entries that are regions themselves.
            if box_areas(places[i]) and kinds[i] != "reference"
        ]


def fills_the_page(box: Array, frame: Frame) -> bool:
    """Such an image is the scan itself, and counts only if nothing else was found."""
    height, width = frame.source
    return bool(box_areas(box) > (0.82 if width > height else 0.93) * width * height)


def _without_repeats(regions: list[_Region]) -> list[_Region]:
    """Each region that is still in, in turn, meets those after it."""
    boxes = np.array([region.box for region in regions])
    dropped: set[int] = set()
    for i, region in enumerate(regions):
        if min(region.box[2:] - region.box[:2]) < _THINNEST:
            dropped.add(i)
        smaller = np.minimum(box_areas(region.box), box_areas(boxes))
        overlaps = shared_box_areas(region.box, boxes) / smaller
        for j in np.flatnonzero(overlaps > 0.5).tolist():
            if j > i and not dropped & {i, j}:
                dropped.update(_losers(regions, i, j, overlaps[j]))
    return [region for i, region in enumerate(regions) if i not in dropped]


def _losers(regions: list[_Region], i: int, j: int, overlap: float) -> list[int]:
    """Which to drop of two regions whose boxes share this much of the smaller one."""
    first, second = regions[i], regions[j]
    kinds = {first.kind, second.kind}
    if "inline_formula" in kinds:
        return [k for k in (i, j) if regions[k].kind == "inline_formula"]
    if overlap <= 0.7:
        return []
    if len(kinds) > 1 and kinds & _FIGURES:
        return []
    if first.outline is not None and second.outline is not None:
        overlap = overlap_of_smaller(first.outline, second.outline)
    if overlap < 0.7:
        return []
    return [j if box_areas(first.box) >= box_areas(second.box) else i]
