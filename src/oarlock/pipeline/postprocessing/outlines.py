"""The outlines of a page's regions, from a layout model's coarse masks."""

from __future__ import annotations

import math

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.extras import require_opencv
from oarlock.pipeline.postprocessing.geometry import (
    box_corners,
    overlap_of_smaller,
    overlap_of_union,
)
from oarlock.pipeline.preprocessing.resample import check_size, resize_nearest
from oarlock.pipeline.preprocessing.steps import Frame

_PURPOSE = "tracing a layout's masks"


def trace_outlines(boxes: Array, masks: Array, frame: Frame) -> list[Array]:
    """One for each box, in reading order. A mask spans the model's whole input."""
    to_mask = (masks.shape[1:] / frame.span)[::-1]
    # Right less top is no width, but it is what PaddleX spaces an outline's points by.
    widest = max(boxes[:, 2] - boxes[:, 1])
    outlines: list[Array] = []
    for box, mask in zip(boxes, masks):
        (left, top), (right, bottom) = (box.reshape(2, 2) * to_mask).round().clip(0).astype(int)
        window = mask[top:bottom, left:right].astype(np.uint8)
        width, height = (box[2:] - box[:2]).tolist()
        outline = box_corners(box)
        if min(width, height) > 0 and window.any():
            check_size((height, width))
            gap = 0.3 * (width if width > 0.6 * widest else widest)
            polygon = _trace(resize_nearest(window, (height, width)), gap)
            if len(polygon) >= 4:
                outline = _plainest(polygon + box[:2], outline, outlines[-1] if outlines else None)
        outlines.append(outline)
    return outlines


def _trace(mask: Array, gap: float) -> Array:
    cv2 = require_opencv(_PURPOSE)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return np.empty((0, 2))
    contour = max(contours, key=cv2.contourArea)
    points: Array = cv2.approxPolyDP(contour, 0.004 * cv2.arcLength(contour, True), True)[:, 0]
    return _smoothed(points.astype(float), gap) if len(points) >= 4 else points


def _smoothed(points: Array, gap: float) -> Array:
    """Without the notches that a coarse mask leaves, but with its long, gentle hollows."""
    back, ahead = np.roll(points, 1, axis=0) - points, np.roll(points, -1, axis=0) - points
    convex = back[:, 0] * ahead[:, 1] > back[:, 1] * ahead[:, 0]
    lengths = np.linalg.norm([back, ahead], axis=2, keepdims=True)
    back, ahead = [back, ahead] / lengths
    degrees = np.degrees(np.arccos((back * ahead).sum(axis=1).clip(-1, 1)))
    kept = np.flatnonzero(convex | (_in_hollows(~convex) & (degrees >= 120)))
    # A corner of 45 degrees is a spike from one diagonal step in the mask, so it is pulled in.
    spikes = convex & (abs(degrees - 45) < 1)
    inwards = (back + ahead)[spikes]
    moved = points.copy()
    moved[spikes] += inwards / np.linalg.norm(inwards, axis=1)[:, None] * lengths.mean(0)[spikes]
    return moved[_with_gaps_filled(points, kept.tolist(), gap)]


def _in_hollows(concave: Array) -> Array:
    """Concave points next to another. One hollow across the list's ends needs two at each."""
    beside = np.pad(concave, 1)
    hollow: Array = concave & (beside[:-2] | beside[2:])
    if concave[0] and concave[-1] and not (hollow[0] and hollow[-1]):
        hollow[:] = False
    return hollow


def _with_gaps_filled(points: Array, kept: list[int], gap: float) -> list[int]:
    """Take back evenly spread points wherever two that are kept lie further apart than `gap`."""
    filled = set(kept)
    for start, end in zip(kept, kept[1:] + kept[:1]):
        skipped = (end - start - 1) % len(points)
        wanted = min(math.ceil(math.dist(points[start], points[end]) / gap) - 1, skipped)
        filled.update(
            (start + 1 + int(i * (skipped / wanted))) % len(points) for i in range(wanted)
        )
    return sorted(filled)


def _plainest(polygon: Array, upright: Array, previous: Array | None) -> Array:
    """The upright box, else a slanted one, else the polygon: the first that fits well."""
    cv2 = require_opencv(_PURPOSE)
    slanted = cv2.boxPoints(cv2.minAreaRect(polygon.astype(np.float32)))
    x, y = (slanted - slanted.mean(axis=0)).T
    slanted = slanted[np.argsort(np.arctan2(y, x))]
    slanted = np.roll(slanted, -slanted.sum(axis=1).argmin(), axis=0)
    if overlap_of_union(upright, slanted) >= 0.95:
        return upright
    is_clear = previous is None or overlap_of_smaller(previous, upright) < 0.01
    return slanted if is_clear and overlap_of_union(polygon, slanted) >= 0.8 else polygon
