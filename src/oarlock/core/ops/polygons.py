"""Non-maximum suppression of polygons, such as the rotated boxes of aerial detectors."""

from __future__ import annotations

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.ops.nms import Nms
from oarlock.core.types import Array

NEGLIGIBLE = 1e-9  # an overlap that is only rounding error


@frozen
class PolygonNms(Nms):
    """`Nms` where a box is (x, y) for each corner in turn. `pixel_offset` has no effect.

    A polygon may be concave and wind either way, but its sides must not cross.
    """

    corners: int = 4

    @property
    def coordinates(self) -> int:
        return 2 * self.corners

    def _bounds(self, boxes: Array) -> Array:
        points = boxes.reshape(self.corners, 2, -1)
        return np.concatenate([points.min(0), points.max(0)])

    def _overlaps(self, a: Array, b: Array) -> Array:
        first, second = (_sides(x.astype(np.float64)) for x in (a, b))
        shared = np.abs(sum(_gaps(side, second) for side in first.swapaxes(0, 1))) / 2
        areas = _area(first), _area(second)
        ratio = shared / (areas[0] + areas[1] - shared)
        counts = (np.minimum(*areas) > 0) & (ratio > NEGLIGIBLE)
        return np.where(counts, ratio, 0).astype(a.dtype)


def _sides(polygons: Array) -> Array:
    """[2 * corners, n] → [4, corners, n]: each side's x and y, and how far it goes in x and y."""
    x, y = polygons[::2], polygons[1::2]
    return np.stack([x, y, np.roll(x, -1, 0) - x, np.roll(y, -1, 0) - y])


def _area(sides: Array) -> Array:
    _, y, run, rise = sides
    return np.asarray(np.abs((run * (y + rise / 2)).sum(0)))


def _gaps(side: Array, others: Array) -> Array:
    """The area between `side` and each of `others`, signed by their directions, and summed.

    A polygon is a signed sum of the regions under its sides. So the sum of these over all sides
    is twice the area that two polygons share, with no special case where they only touch.
    """
    (x, y, run, rise), (u, v, other_run, other_rise) = side, others
    left = np.maximum(np.minimum(x, x + run), np.minimum(u, u + other_run))
    right = np.minimum(np.maximum(x, x + run), np.maximum(u, u + other_run))
    near, far = (
        y - v + rise * (at - x) / run - other_rise * (at - u) / other_run for at in (left, right)
    )
    spread = np.abs(near) + np.abs(far)
    mean = (spread + 2 * np.minimum(near * far, 0) / spread) / 2  # less, if the two cross
    areas = np.sign(run * other_run) * (right - left) * mean
    return np.asarray(np.where((right > left) & (spread > 0), areas, 0).sum(0))
