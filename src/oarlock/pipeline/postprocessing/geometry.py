"""Boxes (left, top, right, bottom) and polygons (rows of x, y)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from oarlock.core.types import Array
from oarlock.pipeline.extras import require

_PURPOSE = "working with outlines"
_PARTS_OF_A_PIXEL = 4096  # pyclipper takes whole numbers


def box_corners(box: ArrayLike) -> Array:
    return np.asarray(box)[[[0, 1], [2, 1], [2, 3], [0, 3]]]


def box_around(points: ArrayLike) -> Array:
    return np.concatenate([np.min(points, axis=0), np.max(points, axis=0)])


def crop(pixels: Array, box: Sequence[int]) -> Array:
    """One pixel at least."""
    left, top = np.clip(box[:2], 0, np.subtract(pixels.shape[1::-1], 1))
    return pixels[top : max(box[3], top + 1), left : max(box[2], left + 1)]


def box_areas(boxes: Array) -> Array:
    return np.asarray((boxes[..., 2:] - boxes[..., :2]).clip(0).prod(axis=-1))


def shared_box_areas(box: Array, others: Array) -> Array:
    starts, ends = np.maximum(box[:2], others[..., :2]), np.minimum(box[2:], others[..., 2:])
    return box_areas(np.concatenate([starts, ends], axis=-1))


def overlap_of_union(first: Array, second: Array) -> float:
    """The area that two polygons share, as a part of all that they cover."""
    shared = _shared_area(first, second)
    return shared and shared / (_area(first) + _area(second) - shared)


def overlap_of_smaller(first: Array, second: Array) -> float:
    shared = _shared_area(first, second)
    return shared and shared / min(_area(first), _area(second))


def grown_polygon(polygon: Array, margin: float) -> list[Array]:
    """With round corners, on whole pixels. A ring that closes up gives several outlines."""
    pyclipper = require("pyclipper", _PURPOSE)
    offset = pyclipper.PyclipperOffset()
    offset.AddPath(polygon.tolist(), pyclipper.JT_ROUND, pyclipper.ET_CLOSEDPOLYGON)
    return [np.array(outline) for outline in offset.Execute(margin)]


def _area(polygon: Array) -> float:
    """Right even if the outline crosses itself."""
    return _shared_area(polygon, polygon)


def _shared_area(first: Array, second: Array) -> float:
    pyclipper = require("pyclipper", _PURPOSE)
    clipper = pyclipper.Pyclipper()
    try:
        for polygon, role in ((first, pyclipper.PT_SUBJECT), (second, pyclipper.PT_CLIP)):
            clipper.AddPath(pyclipper.scale_to_clipper(polygon.tolist(), _PARTS_OF_A_PIXEL), role)
    except pyclipper.ClipperException:  # the polygon is flat
        return 0.0
    parts = clipper.Execute(pyclipper.CT_INTERSECTION)
    return float(sum(map(pyclipper.Area, parts))) / _PARTS_OF_A_PIXEL**2
