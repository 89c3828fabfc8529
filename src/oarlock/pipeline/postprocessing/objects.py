"""An object detector's boxes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from oarlock.core.types import Array
from oarlock.errors import ModelError, UnsupportedError
from oarlock.pipeline.postprocessing import Decoded, label_of, misfit, rounded
from oarlock.pipeline.postprocessing.box_parts import landmarks, pasted_masks
from oarlock.pipeline.postprocessing.layout import ORDERED_COLUMNS, fills_the_page
from oarlock.pipeline.postprocessing.picodet import rows_from_heads
from oarlock.pipeline.postprocessing.refinement import Refinement
from oarlock.pipeline.preprocessing.steps import Frame

_UPRIGHT, _ROTATED = 6, 10  # columns: class, score, and two corners or four
_BACKGROUND = re.compile("_*(background|bg|背景)_*", re.IGNORECASE)


@dataclass(frozen=True)
class Objects:
    labels: tuple[str, ...] | None = None
    threshold: float = 0.5
    image_class: int | None = None  # of a model that finds page regions
    refinement: Refinement = field(default_factory=Refinement)
    has_background: bool = False  # as class 0
    normalized: bool = False  # whether boxes are fractions of the model's input
    has_landmarks: bool = False
    has_heads: bool = False  # it gives PicoDet's raw outputs, not rows

    def __call__(self, outputs: Sequence[Array], frame: Frame) -> Decoded:
        if self.has_heads:
            outputs = [rows_from_heads(outputs, frame, self.threshold)]
        rows = outputs[0]
        if [output.ndim for output in outputs[1:]] == [1, 1, 3]:
            raise ModelError("the model gives masks without boxes; give `task='instances'`")
        if rows.size <= 1:  # old releases give one number when they find nothing
            return {"objects": []}
        if rows.ndim == 2 and rows.shape[1] in ORDERED_COLUMNS:
            raise ModelError("the model's rows hold a reading order; give `task='layout'`")
        if rows.dtype.kind != "f" or rows.ndim != 2 or rows.shape[1] not in (_UPRIGHT, _ROTATED):
            raise misfit("a detector", "rows of class, score and corners", outputs)
        if rows.shape[1] == _ROTATED and self.refinement != Refinement():
            raise UnsupportedError("the layout_ settings are not supported for rotated boxes")
        if self.normalized:
            rows = np.hstack(
                [rows[:, :2], rows[:, 2:] * np.resize(frame.span[::-1], rows.shape[1] - 2)]
            )
        kept = self._kept(rows, frame)
        places = self.refinement.unclipped(rows[:, 0], rows[:, 2:])
        corners = _corners_inside(places, frame)
        kept = kept[(np.ptp(corners[kept], axis=1) > 0).all(axis=1)]
        kept = kept[np.argsort(-rows[kept, 1], kind="stable")]
        key, places = "corners", corners
        if rows.shape[1] == _UPRIGHT:
            key, places = "box", corners.reshape(-1, 4)
        objects = []
        for i in kept:
            index = int(rows[i, 0])
            label = label_of(self.labels, index)
            objects.append(
                {"id": index, "label": label, "score": rounded(rows[i, 1]), key: places[i].tolist()}
            )
            if self.has_landmarks:
                objects[-1]["keypoints"] = landmarks(outputs, i, frame.span)
        if self.has_landmarks or not objects:
            return {"objects": objects}
        return {"objects": objects, **_masks(outputs, kept, frame)}

    def _kept(self, rows: Array, frame: Frame) -> Array:
        kept = np.flatnonzero((rows[:, 0] >= 0) & (rows[:, 1] > self.threshold))
        kept = self.refinement.after_nms(rows, kept)
        if self.image_class is not None and rows.shape[1] == _UPRIGHT:
            boxes = _corners_inside(rows[:, 2:], frame).reshape(-1, 4)
            parts = [
                i
                for i in kept
                if rows[i, 0] != self.image_class or not fills_the_page(boxes[i], frame)
            ]
            kept = np.array(parts) if parts else kept
        return self.refinement.after_merging(rows, kept)


def _corners_inside(places: Array, frame: Frame) -> Array:
    return np.asarray(
        places.reshape(len(places), places.shape[1] // 2, 2).clip(0, frame.source[::-1]).round(2)
    )


def _masks(outputs: Sequence[Array], kept: Array, frame: Frame) -> Decoded:
    rows = outputs[0]
    if len(outputs) == 2 and outputs[1].ndim == 4:
        if len(outputs[1]) != len(rows) or rows[kept, 0].max() >= outputs[1].shape[1]:
            raise misfit("Mask R-CNN", "a small mask for each row and class", outputs)
        return {"mask": pasted_masks(rows[kept], outputs[1][kept], frame.source)}
    if len(outputs) > 2 and outputs[2].ndim == 3:
        if outputs[2].shape != (len(rows), *frame.source):
            raise misfit("a detector", "one mask of the image's size for each row", outputs)
        return {"mask": instance_mask([outputs[2][i] for i in kept])}
    return {}


def background_first(labels: tuple[str, ...], classes: int = 0) -> tuple[str, ...]:
    """For a model whose class 0 is the background, and that has `classes` with it, if known.

    PaddleDetection lists the background last if the classes came from a COCO file.
    """
    if _BACKGROUND.fullmatch(labels[0]):
        return labels
    if _BACKGROUND.fullmatch(labels[-1]):
        return labels[-1], *labels[:-1]
    return labels if len(labels) == classes else ("background", *labels)


def instance_mask(masks: Sequence[Array]) -> Array:
    """Objects numbered from 1. Where they overlap, the first wins."""
    numbers = np.zeros(masks[0].shape, np.int32)
    for number, mask in enumerate(masks, 1):
        numbers[(mask > 0.5) & (numbers == 0)] = number
    return numbers
