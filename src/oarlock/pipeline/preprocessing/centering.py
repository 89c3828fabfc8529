"""Steps that put an image in the middle of a model's input, with margins around it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.preprocessing.resample import Size, check_size, resize, warp
from oarlock.pipeline.preprocessing.steps import Frame

_GRAY = 128


@dataclass(frozen=True)
class Letterbox:
    size: Size

    def __call__(self, frame: Frame) -> Frame:
        scale = min(want / have for want, have in zip(self.size, frame.size))
        height, width = (max(round(n * scale), 1) for n in frame.size)
        pixels, corner = centered(resize(frame.pixels, (height, width), "area"), self.size, _GRAY)
        return _placed(frame, pixels, scale, corner)


@dataclass(frozen=True)
class PadAround:
    """Keep the image's scale, and grow each side to the next multiple of 32 above it."""

    def __call__(self, frame: Frame) -> Frame:
        height, width = ((n // 32 + 1) * 32 for n in frame.size)
        top, left = (want // 2 - have // 2 for want, have in zip((height, width), frame.size))
        below, right = height - frame.size[0] - top, width - frame.size[1] - left
        pixels = np.pad(frame.pixels, ((top, below), (left, right), (0, 0)))
        return _placed(frame, pixels, 1, (top, left))


@dataclass(frozen=True)
class WarpToWidth:
    """Scale the image's width, or its long side, to the input's width.

    What is then too tall loses its top and bottom.
    """

    size: Size
    long_side: bool = False

    def __call__(self, frame: Frame) -> Frame:
        scale = self.size[1] / (max(frame.size) if self.long_side else frame.size[1])
        top, left = ((want - have * scale) / 2 for want, have in zip(self.size, frame.size))
        return _placed(frame, warp(frame.pixels, self.size, scale, (top, left)), scale, (top, left))


def _placed(frame: Frame, pixels: Array, scale: float, corner: tuple[float, float]) -> Frame:
    extent = frame.extent[0] * scale, frame.extent[1] * scale
    top, left = (old * scale + new for old, new in zip(frame.corner, corner))
    return Frame(pixels, frame.source, extent, (top, left))


def centered(pixels: Array, size: Size, fill: int) -> tuple[Array, tuple[int, int]]:
    """`pixels` with margins, and where their top and left now are."""
    check_size(size)
    rows, columns = (want - have for want, have in zip(size, pixels.shape))
    margins = (rows // 2, rows - rows // 2), (columns // 2, columns - columns // 2), (0, 0)
    return np.pad(pixels, margins, constant_values=fill), (rows // 2, columns // 2)
