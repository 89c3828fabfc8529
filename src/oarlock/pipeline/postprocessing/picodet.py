"""Boxes from the heads of a PicoDet that was exported without its postprocessing.

Each level of its pyramid gives class scores for every cell of a grid. It also gives the distances
from the cell to a box's four sides, each as a distribution over whole strides (DFL).
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.postprocessing import misfit
from oarlock.pipeline.postprocessing.geometry import box_areas, shared_box_areas
from oarlock.pipeline.preprocessing.steps import Frame

_STRIDES = (4, 8, 16, 32, 64, 128)
_MOST_OVERLAP = 0.5  # as IoU, of two boxes of a class
_CANDIDATES = 1000  # for each class


def are_heads(shapes: Sequence[Sequence[int]]) -> bool:
    """Scores [1, cells, classes] for each level, then distances [1, cells, 4 * bins] for each."""
    levels = len(shapes) // 2
    if levels < 3 or len(shapes) % 2 or any(len(shape) != 3 for shape in shapes):
        return False
    scores, distances = shapes[:levels], shapes[levels:]
    widths = {(a[2], b[2]) for a, b in zip(scores, distances)}
    is_paired = all(a[1] == b[1] for a, b in zip(scores, distances))
    return is_paired and len(widths) == 1 and distances[0][2] > 4 and distances[0][2] % 4 == 0


def rows_from_heads(outputs: Sequence[Array], frame: Frame, threshold: float) -> Array:
    """Class, score and box, in pixels of the image, after NMS."""
    levels = len(outputs) // 2
    scores = np.concatenate([output[0] for output in outputs[:levels]])
    cells = np.concatenate([_cells(each.shape[1], frame, outputs) for each in outputs[:levels]])
    logits = np.concatenate([output[0] for output in outputs[levels:]])
    rows = [np.empty((0, 6))]
    for index, column in enumerate(scores.T):
        kept = np.flatnonzero(column > threshold)
        kept = kept[np.argsort(-column[kept], kind="stable")[:_CANDIDATES]]
        boxes = _boxes(cells[kept], logits[kept])
        best = _suppressed(boxes)
        places = (boxes[best] - frame.corner[::-1] * 2) / (frame.scale[::-1] * 2)
        rows.append(np.column_stack([np.full(len(best), index), column[kept[best]], places]))
    return np.concatenate(rows)


def _cells(count: int, frame: Frame, outputs: Sequence[Array]) -> Array:
    """The x and y of each one's center, and its stride."""
    for stride in _STRIDES:
        down, across = (-(-side // stride) for side in frame.size)
        if down * across == count:
            y, x = (np.indices((down, across)).reshape(2, -1) + 0.5) * stride
            return np.column_stack([x, y, np.full(count, stride)])
    raise misfit("PicoDet", "a row for each cell of a grid over its input", outputs)


def _boxes(cells: Array, logits: Array) -> Array:
    logits = logits.reshape(len(logits), 4, logits.shape[1] // 4)
    weights = np.exp(logits - logits.max(axis=2, keepdims=True))
    distances = weights @ np.arange(logits.shape[2]) / weights.sum(axis=2) * cells[:, 2:]
    return np.hstack([cells[:, :2] - distances[:, :2], cells[:, :2] + distances[:, 2:]])


def _suppressed(boxes: Array) -> list[int]:
    """Those of the boxes, which come best first, that no better one overlaps."""
    left, areas, chosen = np.arange(len(boxes)), box_areas(boxes), []
    while len(left):
        best, left = int(left[0]), left[1:]
        chosen.append(best)
        shared = shared_box_areas(boxes[best], boxes[left])
        left = left[shared <= _MOST_OVERLAP * (areas[best] + areas[left] - shared)]
    return chosen
