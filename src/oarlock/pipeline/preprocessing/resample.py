"""Resizing as OpenCV does it, since that is what Paddle's models were trained on.

Pillow's filters antialias and OpenCV's do not, so one cannot replace the other. Nearest, linear and
cubic resizing never call OpenCV, so their pixels are the same whether or not it is installed.
"""

from __future__ import annotations

import numpy as np
from PIL import Image

from oarlock import limits
from oarlock.core.types import Array
from oarlock.pipeline.extras import require_opencv

Size = tuple[int, int]  # height, width
Window = tuple[range, range]  # rows, columns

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
_REACH = {"linear": 1, "area": 1, "cubic": 2, "lanczos4": 4}  # pixels read on each side


def resize(pixels: Array, size: Size, method: str = "linear", scale: float | None = None) -> Array:
    """Resize a height by width by channels array.

    Pixels are sampled at `scale` if it is given, and `size` must be what that rounds to.
    """
    if size == pixels.shape[:2]:
        return pixels
    check_size(size)
    if method in PILLOW_METHODS:
        return _resize_with_pillow(pixels, size, _whole(size), method)
    exact = size if scale is None else (pixels.shape[0] * scale, pixels.shape[1] * scale)
    if method == "nearest":
        return _pick_nearest(pixels, exact, _whole(size))
    if method in ("linear", "cubic"):
        is_fixed_point = method == "linear" and pixels.dtype == np.uint8
        return _interpolate(pixels, exact, _whole(size), method, is_fixed_point)
    cv2 = require_opencv(f"{method} interpolation")
    target = {"dsize": size[::-1]} if scale is None else {"dsize": None, "fx": scale, "fy": scale}
    resized = cv2.resize(pixels, **target, interpolation=OPENCV_METHODS.index(method))
    return np.asarray(resized).reshape(*size, -1)


def enlarge_window(pixels: Array, size: Size, window: Window, method: str) -> Array:
    """A part of what `resize` gives for a larger `size`, without making the rest.

    It may differ by one level, or take the other of two pixels that are equally near.
    """
    check_size((len(window[0]), len(window[1])))
    if method in PILLOW_METHODS:
        return _resize_with_pillow(pixels, size, window, method)
    if method == "nearest":
        return _pick_nearest(pixels, size, window)
    return _interpolate(pixels, size, window, method)


def warp(pixels: Array, size: Size, scale: float, shift: tuple[float, float]) -> Array:
    """Scale, then shift, onto black, as OpenCV 4's `warpAffine` does: in 32nds of a pixel."""
    check_size(size)
    taps = []
    for axis in 0, 1:
        steps, start = np.arange(size[axis]) / scale * 1024, -shift[axis] / scale * 1024
        exact = np.rint(steps) + np.rint(start) if axis else np.rint(steps + start)
        first, part = np.divmod((exact.astype(np.int64) + 16) // 32, 32)
        sources = np.column_stack([first, first + 1])
        weights = np.column_stack([32 - part, part]).astype(np.float32) / 32
        weights[(sources < 0) | (sources >= pixels.shape[axis])] = 0
        taps.append((sources, weights))
    return _resample(pixels, taps)


def check_size(size: Size) -> None:
    limits.TENSOR_BYTES.check(size[0] * size[1] * 12, f"an image of {size[0]} by {size[1]}")


def resize_nearest(pixels: Array, size: Size) -> Array:
    return _pick_nearest(pixels, size, _whole(size))


def _whole(size: Size) -> Window:
    return range(size[0]), range(size[1])


def _axes_in_order(pixels: Array, window: Window) -> tuple[int, int]:
    """Rows first, unless that would make an array larger than both the source and the result."""
    rows, columns = map(len, window)
    return (1, 0) if rows > pixels.shape[0] and columns < pixels.shape[1] else (0, 1)


def _pick_nearest(pixels: Array, size: tuple[float, float], window: Window) -> Array:
    for axis in _axes_in_order(pixels, window):
        places = np.arange(window[axis].start, window[axis].stop)
        sources = (places * (1 / (size[axis] / pixels.shape[axis]))).astype(np.intp)
        pixels = pixels.take(sources, axis, mode="clip")
    return pixels


def _resize_with_pillow(pixels: Array, size: Size, window: Window, method: str) -> Array:
    rows, columns = window
    top, bottom = (edge * pixels.shape[0] / size[0] for edge in (rows.start, rows.stop))
    left, right = (edge * pixels.shape[1] / size[1] for edge in (columns.start, columns.stop))
    # Pillow holds the box in float32, which is too coarse far along a thin image.
    above, before = (max(int(edge) - max(_REACH.values()), 0) for edge in (top, left))
    box = left - before, top - above, right - before, bottom - above
    pixels = pixels[above:, before:]
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    resized = image.resize((len(columns), len(rows)), PILLOW_METHODS[method], box)
    return np.asarray(resized).reshape(len(rows), len(columns), -1)


def _interpolate(
    pixels: Array, size: tuple[float, float], window: Window, method: str, fixed_point: bool = False
) -> Array:
    """`fixed_point` is OpenCV's arithmetic for 8 bits, which holds places in float32."""
    taps = []
    for axis in 0, 1:
        count = pixels.shape[axis]
        centers = _centers(window[axis], count, size[axis], method)
        centers = centers.astype(np.float32) if fixed_point else centers
        if method == "linear" and axis:
            centers = centers.clip(0, count - 1)
        first = np.floor(centers)
        offsets = np.arange(1 - _REACH[method], 1 + _REACH[method])
        distances = np.abs((centers - first)[:, None] - offsets.astype(np.float32))
        sources = first.astype(np.intp)[:, None] + offsets
        taps.append((sources, _weights(distances, method).astype(np.float32)))
    return _resample(pixels, taps, fixed_point)


def _resample(pixels: Array, taps: list[tuple[Array, Array]], fixed_point: bool = False) -> Array:
    # Importing LLVM is slow, and `oarlock inspect` does without it.
    from oarlock.engines.native.kernels.image_resize import FIXED_POINT_ONE, resample_image

    if fixed_point:
        taps = [(at, np.rint(weights * FIXED_POINT_ONE).astype(np.int32)) for at, weights in taps]
    held = pixels if pixels.dtype == np.uint8 else pixels.astype(np.float32, copy=False)
    return resample_image(held.reshape(*held.shape[:2], -1), *taps)


def _centers(wanted: range, old: int, new: float, method: str) -> Array:
    """Where each wanted pixel lies among the source's."""
    places = np.arange(wanted.start, wanted.stop)
    if method != "area":
        return (places + 0.5) * (old / new) - 0.5
    # An enlarged pixel lies within one source pixel, or takes its share of two.
    first = places * old // new
    return np.asarray(first + np.maximum(places + 1 - (first + 1) * new / old, 0))


def _weights(distances: Array, method: str) -> Array:
    """`distances` has a column for each source pixel that is read."""
    if method == "cubic":
        return _cubic(distances)
    if method == "lanczos4":
        weights = np.sinc(distances) * np.sinc(distances / 4)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))
    return 1 - distances


def _cubic(distance: Array) -> Array:
    a, d = _CUBIC_SLOPE, distance
    return np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
