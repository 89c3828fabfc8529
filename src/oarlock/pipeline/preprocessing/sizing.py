"""Steps whose result's size follows from the image's. Every size is height, then width."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from oarlock.pipeline.preprocessing.resample import Size, resize
from oarlock.pipeline.preprocessing.steps import Frame, ResizeToFit


@dataclass(frozen=True)
class ScaleToFit(ResizeToFit):
    """Samples at one exact scale. `ResizeToFit` stretches each side to its rounded size."""

    def __call__(self, frame: Frame) -> Frame:
        scale = self.scale_for(frame.size)
        if min(frame.size) * scale < 1:
            return super().__call__(frame)
        pixels = resize(frame.pixels, self.size_for(frame.size), self.method, scale)
        extent = frame.extent[0] * scale, frame.extent[1] * scale
        return replace(frame, pixels=pixels, extent=extent, factor=frame.factor * scale)


@dataclass(frozen=True)
class ResizeWithin:
    """Scale until the height or the width reaches that of `size`."""

    size: Size
    method: str = "linear"

    def __call__(self, frame: Frame) -> Frame:
        scale = min(most / side for most, side in zip(self.size, frame.size))
        height, width = (round(side * scale) for side in frame.size)
        return frame.resized(height, width, self.method)


@dataclass(frozen=True)
class LimitShortSide:
    least: int
    most: int

    def __call__(self, frame: Frame) -> Frame:
        return ResizeToFit(short=min(max(min(frame.size), self.least), self.most))(frame)


@dataclass(frozen=True)
class ResizeToMultiple:
    """Shrink each side to a multiple, or grow it to the first."""

    multiple: int

    def __call__(self, frame: Frame) -> Frame:
        height, width = (max(side // self.multiple, 1) * self.multiple for side in frame.size)
        return frame.resized(height, width)


@dataclass(frozen=True)
class PadToAtLeast:
    size: Size
    fill: tuple[float, ...]

    def __call__(self, frame: Frame) -> Frame:
        height, width = map(max, self.size, frame.size)
        return frame if (height, width) == frame.size else frame.padded((height, width), self.fill)


@dataclass(frozen=True)
class PadToRatio:
    ratio: float  # width over height
    fill: tuple[float, ...]

    def __call__(self, frame: Frame) -> Frame:
        height, width = frame.size
        size = math.floor(width / self.ratio), math.floor(height * self.ratio)
        return PadToAtLeast(size, self.fill)(frame)
