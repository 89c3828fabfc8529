"""What static-graph detectors give beside each box: a small mask, or a face's landmarks."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.postprocessing import Decoded, misfit
from oarlock.pipeline.preprocessing.resample import Size, resize

_LANDMARKS = 5
_VARIANCE = 0.1  # offsets are in this part of an anchor's size


def pasted_masks(rows: Array, masks: Array, size: Size) -> Array:
    """Objects numbered from 1, from each row's small masks, of which every class has one."""
    numbers = np.zeros(size, np.int32)
    # A mask gains an empty border, so that it fades at its edges, and its box grows to match.
    centers, halves = (rows[:, 2:4] + rows[:, 4:6]) / 2, (rows[:, 4:6] - rows[:, 2:4]) / 2
    halves *= (masks.shape[-1] + 2) / masks.shape[-1]
    boxes = np.hstack([centers - halves, centers + halves]).astype(np.int64).tolist()
    for number, (row, by_class, box) in enumerate(zip(rows, masks, boxes), 1):
        left, top, right, bottom = box
        small = np.pad(by_class[int(row[0])], 1).astype(np.float32)[..., None]
        mask = resize(small, (max(bottom - top + 1, 1), max(right - left + 1, 1)))[..., 0] > 0.5
        mask = mask[max(-top, 0) :, max(-left, 0) :]
        window = numbers[max(top, 0) :, max(left, 0) :][: mask.shape[0], : mask.shape[1]]
        window[mask[: window.shape[0], : window.shape[1]] & (window == 0)] = number
    return numbers


def landmarks(outputs: Sequence[Array], row: int, span: Array) -> list[Decoded]:
    """`span` is the height and width of which the anchors are fractions."""
    if len(outputs) != 4 or outputs[2].size * 4 != outputs[3].size * 2 * _LANDMARKS:
        raise misfit("a detector with_lmk", "boxes, their anchors, offsets and anchors", outputs)
    index = int(outputs[1].ravel()[row])
    start, end = outputs[3].reshape(-1, 2, 2)[index]
    offsets = outputs[2].reshape(-1, _LANDMARKS, 2)[index]
    points = ((start + end) / 2 + offsets * _VARIANCE * (end - start)) * span[::-1]
    return [{"id": i, "point": point} for i, point in enumerate(points.round(2).tolist())]
