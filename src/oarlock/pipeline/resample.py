"""Resizing as OpenCV does it, since that is what Paddle's models were trained on.

Pillow's filters antialias and OpenCV's do not, so one cannot stand in for the other.
"""

from __future__ import annotations

import numpy as np
from PIL import Image

from oarlock import limits
from oarlock.core.types import Array
from oarlock.pipeline.opencv import find_opencv, require_opencv

Size = tuple[int, int]  # height, width

# In the order of OpenCV's own numbers for them.
OPENCV_METHODS = ("nearest", "linear", "cubic", "area", "lanczos4")
PILLOW_METHODS = {
    "pillow nearest": Image.Resampling.NEAREST,
    "pillow linear": Image.Resampling.BILINEAR,
    "pillow cubic": Image.Resampling.BICUBIC,
    "pillow box": Image.Resampling.BOX,
    "pillow lanczos4": Image.Resampling.LANCZOS,
}
_CUBIC_SLOPE = -0.75


def resize(pixels: Array, size: Size, method: str = "linear") -> Array:
    """Resize a height by width by channels array."""
    if size == pixels.shape[:2]:
        return pixels
    check_size(size)
    if method in PILLOW_METHODS:
        picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        return np.asarray(picture.resize(size[::-1], PILLOW_METHODS[method])).reshape(*size, -1)
    if method == "nearest":
        return resize_nearest(pixels, size)
    if find_opencv() is None and method in ("linear", "cubic"):
        return _interpolate(pixels, size, cubic=method == "cubic")
    cv2 = require_opencv(f"{method} interpolation")
    resized = cv2.resize(pixels, size[::-1], interpolation=OPENCV_METHODS.index(method))
    return np.asarray(resized).reshape(*size, -1)


def check_size(size: Size) -> None:
    limits.TENSOR_BYTES.check(size[0] * size[1] * 12, f"a picture of {size[0]} by {size[1]}")


def resize_nearest(pixels: Array, size: Size) -> Array:
    for axis, new in enumerate(size):
        old = pixels.shape[axis]
        sources = (np.arange(new) * (1 / (new / old))).astype(np.intp)
        pixels = pixels.take(sources, axis, mode="clip")
    return pixels


def _interpolate(pixels: Array, size: Size, cubic: bool) -> Array:
    result = pixels
    for axis, new in enumerate(size):
        centres = (np.arange(new) + 0.5) * (pixels.shape[axis] / new) - 0.5
        before = np.floor(centres).astype(np.intp)
        total = np.zeros((), np.float32)
        for offset in (-1, 0, 1, 2) if cubic else (0, 1):
            distance = np.abs(centres - (before + offset))
            weights = (_cubic(distance) if cubic else 1 - distance).astype(np.float32)
            taps = result.take(before + offset, axis, mode="clip")
            total = total + taps * weights.reshape(-1, *[1] * (2 - axis))
        result = total
    if pixels.dtype == np.uint8:
        result = np.floor(result + 0.5).clip(0, 255).astype(np.uint8)
    return result


def _cubic(distance: Array) -> Array:
    a, d = _CUBIC_SLOPE, distance
    return np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
