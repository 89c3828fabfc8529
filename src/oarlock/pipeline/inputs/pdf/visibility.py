"""Whether glyphs are seen. Text may be white, clipped, or under an image or a black bar."""

from __future__ import annotations

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.extras import require_opencv

_CONTRAST = 12  # levels, by which a glyph must differ from what is behind it
_LEAST_INK = 0.05  # of a glyph's own box
_STRIP = 64  # rows at a time, which stay in the cache


def leave_ink(boxes: Array, rgb: Array, bare: Array | None) -> Array:
    """For each pair of corners, whether `rgb` differs there from `bare`, or else from white."""
    cv2 = require_opencv("reading a PDF's text")
    height, width = (side // 2 for side in rgb.shape[:2])
    if not (height and width):
        return np.zeros(len(boxes), bool)
    counts = np.empty((height, width), np.uint8)  # how many of each two by two pixels are inked
    for row in range(0, 2 * height, _STRIP):
        part = np.s_[row : min(row + _STRIP, 2 * height), : 2 * width]
        change = cv2.bitwise_not(rgb[part]) if bare is None else cv2.absdiff(rgb[part], bare[part])
        gray = cv2.cvtColor(change, cv2.COLOR_RGB2GRAY)
        _, inked = cv2.threshold(gray, _CONTRAST, 4, cv2.THRESH_BINARY)
        counts[row // 2 :][: _STRIP // 2] = cv2.resize(inked, None, None, 0.5, 0.5, cv2.INTER_AREA)
    sums = cv2.integral(counts)
    (left, right), (top, bottom) = _cells(boxes.real / 2, width), _cells(boxes.imag / 2, height)
    ink = sums[bottom, right] - sums[bottom, left] - sums[top, right] + sums[top, left]
    return np.asarray(ink > 4 * _LEAST_INK * (right - left) * (bottom - top))


def _cells(edges: Array, count: int) -> tuple[Array, Array]:
    """Those inside the edges, away from a neighbor's ink. A thin glyph gets all that it meets."""
    low, high = edges.min(axis=1), edges.max(axis=1)
    is_thin = high - low < 4
    start = np.where(is_thin, np.floor(low - 0.25), np.ceil(low))
    stop = np.where(is_thin, np.ceil(high + 0.25), np.floor(high))
    return start.clip(0, count).astype(int), stop.clip(0, count).astype(int)
