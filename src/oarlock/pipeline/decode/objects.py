"""An object detector's boxes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.core.types import Array
from oarlock.errors import ModelError
from oarlock.pipeline.decode import Decoded, label_of, misfit, rounded
from oarlock.pipeline.decode.layout import ORDERED_COLUMNS, fills_the_page
from oarlock.pipeline.prepare.steps import Frame

_UPRIGHT, _ROTATED = 6, 10  # columns: class, score, and two corners or four


@dataclass(frozen=True)
class Objects:
    labels: tuple[str, ...] | None = None
    threshold: float = 0.5
    image_class: int | None = None  # of a model that finds page regions

    def __call__(self, outputs: Sequence[Array], frame: Frame) -> Decoded:
        rows = outputs[0]
        if [output.ndim for output in outputs[1:]] == [1, 1, 3]:
            raise ModelError("the model gives masks without boxes; give --task instances")
        if rows.size <= 1:  # old releases give one number when they find nothing
            return {"objects": []}
        if rows.ndim == 2 and rows.shape[1] in ORDERED_COLUMNS:
            raise ModelError("the model's rows hold a reading order; give --task layout")
        if rows.dtype.kind != "f" or rows.ndim != 2 or rows.shape[1] not in (_UPRIGHT, _ROTATED):
            raise misfit("a detector", "rows of class, score and corners", outputs)
        corners = rows[:, 2:].reshape(len(rows), -1, 2).clip(0, frame.source[::-1]).round(2)
        keep = (rows[:, 0] >= 0) & (rows[:, 1] > self.threshold)
        if self.image_class is not None and rows.shape[1] == _UPRIGHT:
            is_scan = [fills_the_page(box.ravel(), frame) for box in corners]
            parts = keep & ~((rows[:, 0] == self.image_class) & is_scan)
            keep = parts if parts.any() else keep
        keep &= (np.ptp(corners, axis=1) > 0).all(axis=1)
        kept = [i for i in np.argsort(-rows[:, 1], kind="stable") if keep[i]]
        key, places = "corners", corners
        if rows.shape[1] == _UPRIGHT:
            key, places = "box", corners.reshape(-1, 4)
        decoded: Decoded = {"objects": []}
        for i in kept:
            index = int(rows[i, 0])
            label = label_of(self.labels, index)
            decoded["objects"].append(
                {"id": index, "label": label, "score": rounded(rows[i, 1]), key: places[i].tolist()}
            )
        if len(outputs) > 2 and outputs[2].ndim == 3 and kept:
            if outputs[2].shape != (len(rows), *frame.source):
                raise misfit("a detector", "one mask of the picture's size for each row", outputs)
            decoded["mask"] = instance_mask([outputs[2][i] for i in kept])
        return decoded


def instance_mask(masks: Sequence[Array]) -> Array:
    """Objects numbered from 1. Where they overlap, the first wins."""
    numbers = np.zeros(masks[0].shape, np.int32)
    for number, mask in enumerate(masks, 1):
        numbers[(mask > 0.5) & (numbers == 0)] = number
    return numbers
