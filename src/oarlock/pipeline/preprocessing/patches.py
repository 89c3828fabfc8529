"""An image as the patches that PaddleOCR-VL's encoder takes."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from oarlock.core.types import FLOAT32, Array
from oarlock.errors import InputError
from oarlock.pipeline.preprocessing.resample import Size, check_size

MOST_ELONGATED = 200


@dataclass(frozen=True)
class Patches:
    side: int  # of a patch
    merge_size: int  # patches along a token's side
    pixels: tuple[int, int]  # the fewest and the most
    resample: Image.Resampling
    scale: float
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def size(self, height: int, width: int) -> Size:
        """Whole tokens, in nearly the image's proportions. A tiny image is enlarged first."""
        if max(height, width) > MOST_ELONGATED * min(height, width):
            raise InputError(
                f"an image of {width}x{height} is too thin: one side may be at most "
                f"{MOST_ELONGATED} times the other"
            )
        unit, (fewest, most) = self.side * self.merge_size, self.pixels
        sides = [height, width]
        if (shortest := min(sides)) < unit:
            sides = [round(side * unit / shortest) for side in sides]
        tokens, area = [round(side / unit) for side in sides], math.prod(sides)
        if math.prod(tokens) * unit**2 > most:
            tokens = [max(math.floor(side / math.sqrt(area / most) / unit), 1) for side in sides]
        elif math.prod(tokens) * unit**2 < fewest:
            tokens = [math.ceil(side * math.sqrt(fewest / area) / unit) for side in sides]
        return tokens[0] * unit, tokens[1] * unit

    def count_tokens(self, rgb: Array) -> int:
        return math.prod(self.size(*rgb.shape[:2])) // (self.side * self.merge_size) ** 2

    def __call__(self, rgb: Array) -> Array:
        """[row, column, channel, y, x]."""
        (height, width), side = self.size(*rgb.shape[:2]), self.side
        check_size((height, width))
        resized = np.asarray(Image.fromarray(rgb).resize((width, height), self.resample))
        cut = resized.reshape(height // side, side, width // side, side, 3).transpose(0, 2, 4, 1, 3)
        mean, std = (np.array(each, FLOAT32)[:, None, None] for each in (self.mean, self.std))
        scaled = (np.arange(256) * self.scale).astype(FLOAT32)
        return np.asarray((scaled[np.ascontiguousarray(cut)] - mean) / std)
