"""The steps that turn an image into a model's input. Every size is height, then width."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oarlock.core.types import Array
from oarlock.errors import InputError, ModelError
from oarlock.pipeline.preprocessing.resample import Size, check_size, enlarge_window, resize

# Scaling by the short side makes a thin image huge. Past the first of these counts of pixels,
# only the part that is cropped is made. Past the second, an image with no crop is refused.
_MOST_BEFORE_A_CROP = 1 << 22
MOST_WHEN_ENLARGED = 1 << 26


@dataclass(frozen=True)
class Frame:
    """An image on its way to a model, with what is needed to map results back onto it."""

    pixels: Array  # height by width by channels
    source: Size  # the image's size in its file
    extent: tuple[float, float]  # the image's size now, without padding
    corner: tuple[float, float] = (0, 0)  # where its top and left are, if it was centered
    factor: float = 1  # how much its width was scaled, before that was rounded to whole pixels

    @property
    def size(self) -> Size:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def scale(self) -> tuple[float, float]:
        return self.extent[0] / self.source[0], self.extent[1] / self.source[1]

    @property
    def span(self) -> Array:
        """The size with any padding, in pixels of the image as it is in its file."""
        return np.asarray(np.divide(self.size, self.extent) * self.source)

    def resized(self, height: int, width: int, method: str = "linear") -> Frame:
        size = max(height, 1), max(width, 1)
        corner = self.corner[0] * size[0] / self.size[0], self.corner[1] * size[1] / self.size[1]
        pixels, factor = resize(self.pixels, size, method), self.factor * size[1] / self.size[1]
        return Frame(pixels, self.source, self.extent_at(size), corner, factor)

    def extent_at(self, size: Size) -> tuple[float, float]:
        return self.extent[0] * size[0] / self.size[0], self.extent[1] * size[1] / self.size[1]

    def padded(self, size: Size, fill: tuple[float, ...] = (0,), before: float = 0) -> Frame:
        """`before` is the share of the padding that goes above and to the left."""
        height, width = self.size
        if height > size[0] or width > size[1]:
            raise InputError(f"cannot pad an image of {height} by {width} to {list(size)}")
        check_size(size)
        planes = np.empty((self.pixels.shape[2], *size), np.float32)  # as most models take it
        planes[:] = self.per_channel(fill)[:, None, None]
        canvas = planes.transpose(1, 2, 0)
        top, left = int((size[0] - height) * before), int((size[1] - width) * before)
        canvas[top : top + height, left : left + width] = self.pixels
        return replace(self, pixels=canvas, corner=(self.corner[0] + top, self.corner[1] + left))

    def per_channel(self, values: tuple[float, ...]) -> Array:
        channels = self.pixels.shape[2]
        if len(values) not in (1, channels):
            raise ModelError(f"expected a value for each of {channels} channels, got {len(values)}")
        return np.array(values, np.float32)


Transform = Callable[[Frame], Frame]


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


@dataclass(frozen=True)
class ResizeImage:
    size: Size
    method: str = "linear"

    def __call__(self, frame: Frame) -> Frame:
        return frame.resized(*self.size, self.method)


@dataclass(frozen=True)
class ResizeToFit:
    """Scale until the short side reaches `short` or the long side reaches `long`."""

    short: float = math.inf
    long: float = math.inf
    method: str = "linear"
    multiple: int = 1

    def scale_for(self, size: Size) -> float:
        return min(self.short / min(size), self.long / max(size))

    def size_for(self, size: Size) -> Size:
        scale = self.scale_for(size)
        height, width = (_round_up(max(round(n * scale), 1), self.multiple) for n in size)
        return height, width

    def __call__(self, frame: Frame) -> Frame:
        size = self.size_for(frame.size)
        if math.prod(size) > max(math.prod(frame.size), MOST_WHEN_ENLARGED):
            raise InputError(
                f"an image of {frame.size[0]} by {frame.size[1]} would grow to {size[0]} by "
                f"{size[1]} for this model; crop it, or give `size=`"
            )
        factor = frame.factor * self.scale_for(frame.size)
        return replace(frame.resized(*size, self.method), factor=factor)


@dataclass(frozen=True)
class LimitLongSide:
    least: int
    most: float

    def __call__(self, frame: Frame) -> Frame:
        return ResizeToFit(long=min(max(*frame.size, self.least), self.most))(frame)


@dataclass(frozen=True)
class ResizePage:
    """For text detectors, which take multiples of 32.

    "max" shrinks the long side to `side`, "min" grows the short side to it, and "resize_long"
    sets the long side.
    """

    side: int = 960
    limit: str = "max"
    longest: int = 4000

    def __call__(self, frame: Frame) -> Frame:
        if sum(frame.size) < 64:
            frame = frame.padded((max(frame.size[0], 32), max(frame.size[1], 32)))
        scale = {
            "max": min(self.side / max(frame.size), 1),
            "min": max(self.side / min(frame.size), 1),
            "resize_long": self.side / max(frame.size),
        }[self.limit]
        size = [int(n * scale) for n in frame.size]
        if max(size) > (longest := max(self.longest, self.side)):
            size = [int(n * (longest / max(size))) for n in size]
        height, width = (max(round(n / 32), 1) * 32 for n in size)
        return frame.resized(height, width)


@dataclass(frozen=True)
class FitInside:
    """For a text detector of one input size. Shrinks a page if it must, and pads it."""

    size: Size

    def __call__(self, frame: Frame) -> Frame:
        scale = min(1, *(most / side for most, side in zip(self.size, frame.size)))
        frame = frame.resized(round(frame.size[0] * scale), round(frame.size[1] * scale))
        padding = [(0, most - side) for most, side in zip(self.size, frame.size)]
        return replace(frame, pixels=np.pad(frame.pixels, [*padding, (0, 0)], "edge"))


@dataclass(frozen=True)
class ResizeLine:
    """Scale a line of text to a height, squeezing it if it would be wider than `widest`."""

    size: Size  # the width is what `PadLine` will fill
    widest: int = 3200

    def __call__(self, frame: Frame) -> Frame:
        height, least = self.size
        width = height * (frame.size[1] / frame.size[0])
        return frame.resized(height, min(math.ceil(width), max(int(width), least), self.widest))


@dataclass(frozen=True)
class PadLine:
    width: int

    def __call__(self, frame: Frame) -> Frame:
        return frame.padded((frame.size[0], max(frame.size[1], self.width)))


@dataclass(frozen=True)
class CropCenter:
    size: Size

    def corner_in(self, size: Size) -> tuple[int, int]:
        top, left = ((have - want) // 2 for have, want in zip(size, self.size))
        if top < 0 or left < 0:
            raise InputError(f"cannot crop {list(self.size)} from an image of {list(size)}")
        return top, left

    def __call__(self, frame: Frame) -> Frame:
        top, left = self.corner_in(frame.size)
        cropped = frame.pixels[top : top + self.size[0], left : left + self.size[1]]
        return replace(frame, pixels=cropped)


@dataclass(frozen=True)
class ResizeAndCrop:
    """Two steps as one, so that the work follows the size of the crop."""

    resize: ResizeToFit
    crop: CropCenter

    def __call__(self, frame: Frame) -> Frame:
        size = self.resize.size_for(frame.size)
        if math.prod(size) <= max(math.prod(frame.size), _MOST_BEFORE_A_CROP):
            return self.crop(self.resize(frame))
        top, left = self.crop.corner_in(size)
        window = range(top, top + self.crop.size[0]), range(left, left + self.crop.size[1])
        pixels = enlarge_window(frame.pixels, size, window, self.resize.method)
        return Frame(pixels, frame.source, frame.extent_at(size))


@dataclass(frozen=True)
class PadImage:
    size: Size
    fill: tuple[float, ...] = (0,)
    before: float = 0

    def __call__(self, frame: Frame) -> Frame:
        return frame.padded(self.size, self.fill, self.before)


@dataclass(frozen=True)
class PadToMultiple:
    multiple: int
    fill: tuple[float, ...] = (0,)
    before: float = 0

    def __call__(self, frame: Frame) -> Frame:
        height, width = (_round_up(n, self.multiple) for n in frame.size)
        return frame.padded((height, width), self.fill, self.before)


@dataclass(frozen=True)
class AsFloat:
    """Keeps a later resize from rounding to whole levels."""

    def __call__(self, frame: Frame) -> Frame:
        return replace(frame, pixels=frame.pixels.astype(np.float32))


@dataclass(frozen=True)
class Clip:
    least: tuple[float, ...]
    most: tuple[float, ...]

    def __call__(self, frame: Frame) -> Frame:
        least, most = frame.per_channel(self.least), frame.per_channel(self.most)
        return replace(frame, pixels=frame.pixels.clip(least, most))


@dataclass(frozen=True)
class Normalize:
    """Subtract `mean` and divide by `std`, both in levels from 0 to 255."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    @staticmethod
    def after_scaling(
        mean: tuple[float, ...], std: tuple[float, ...], scale: float = 1 / 255
    ) -> Normalize:
        if not scale or not all(std):
            raise ModelError(f"cannot normalize with scale {scale} and std {list(std)}")
        return Normalize(tuple(m / scale for m in mean), tuple(s / scale for s in std))

    def __call__(self, frame: Frame) -> Frame:
        mean, std = frame.per_channel(self.mean), frame.per_channel(self.std)
        # NumPy is slow when the innermost axis is short, so work on planes.
        planes = frame.pixels.transpose(2, 0, 1).astype(np.float32, order="C")
        planes -= mean[:, None, None]
        planes /= std[:, None, None]
        return replace(frame, pixels=planes.transpose(1, 2, 0))


def with_crops_joined(steps: Sequence[Transform]) -> list[Transform]:
    """Join each crop to the resize before it. Normalizing between them can as well come after."""
    joined: list[Transform] = []
    for step in steps:
        last = len(joined) - 1
        while last >= 0 and isinstance(joined[last], Normalize):
            last -= 1
        before = joined[last] if last >= 0 else None
        if isinstance(step, CropCenter) and isinstance(before, ResizeToFit):
            joined[last] = ResizeAndCrop(before, step)
        else:
            joined.append(step)
    return joined
