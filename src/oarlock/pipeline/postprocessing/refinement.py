"""What `layout_nms`, `layout_merge_bboxes_mode` and `layout_unclip_ratio` do to boxes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.postprocessing.geometry import box_areas, shared_box_areas

_MOST_OVERLAP_IN_A_CLASS, _MOST_OVERLAP_ACROSS_CLASSES = 0.6, 0.98
_CONTAINED = 0.9  # the share of a box that must lie in another


@dataclass(frozen=True)
class Refinement:
    """Rows start with class, score and box. In the mappings, None stands for every class."""

    nms: bool = False
    merge_modes: Mapping[int | None, str] = field(default_factory=dict)
    unclip_ratios: Mapping[int | None, tuple[float, float]] = field(default_factory=dict)  # x, y
    formula_class: int | None = None  # a formula lies only in another formula

    def after_nms(self, rows: Array, kept: Array) -> Array:
        """Those of the `kept` rows that no better one overlaps."""
        if not self.nms:
            return kept
        boxes = rows[:, 2:6] + np.array([0, 0, 1, 1])  # as if the last pixel were included
        left, chosen = kept[np.argsort(-rows[kept, 1], kind="stable")], []
        while len(left):
            best, left = left[0], left[1:]
            chosen.append(best)
            shared = shared_box_areas(boxes[best], boxes[left])
            union = box_areas(boxes[best]) + box_areas(boxes[left]) - shared
            is_same = rows[left, 0] == rows[best, 0]
            most = np.where(is_same, _MOST_OVERLAP_IN_A_CLASS, _MOST_OVERLAP_ACROSS_CLASSES)
            left = left[shared < most * union]
        return np.array(chosen, np.intp)

    def after_merging(self, rows: Array, kept: Array) -> Array:
        """Of nested boxes, "large" keeps the outer ones and "small" the inner ones."""
        if not self.merge_modes or not len(kept):
            return kept
        classes, boxes = rows[kept, 0], rows[kept, 2:6]
        areas = box_areas(boxes)[:, None]
        shared = np.array([shared_box_areas(box, boxes) for box in boxes])
        lies_in = shared / np.where(areas > 0, areas, 1) >= _CONTAINED  # a row lies in a column
        np.fill_diagonal(lies_in, False)
        is_formula = classes == self.formula_class
        lies_in[np.ix_(is_formula, ~is_formula)] = False
        stays = np.ones(len(kept), bool)
        for index, mode in self.merge_modes.items():
            applies = (classes == index) | (index is None)
            if mode == "large":
                stays &= ~lies_in[:, applies].any(axis=1)
            elif mode == "small":
                stays &= ~lies_in[applies].any(axis=0) | (applies & lies_in.any(axis=1))
        return np.asarray(kept[stays])

    def unclipped(self, classes: Array, boxes: Array) -> Array:
        """Each box, scaled about its center."""
        boxes = boxes.copy()
        for index, ratios in self.unclip_ratios.items():
            applies = (classes == index) | (index is None)
            starts, sizes = boxes[applies, :2], boxes[applies, 2:] - boxes[applies, :2]
            centers, halves = starts + sizes / 2, sizes * np.array(ratios, boxes.dtype) / 2
            boxes[applies] = np.hstack([centers - halves, centers + halves])
        return boxes
