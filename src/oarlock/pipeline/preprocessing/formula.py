"""Preprocessing for an image of a formula."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from oarlock.core.types import Array
from oarlock.pipeline.preprocessing.centering import centered
from oarlock.pipeline.preprocessing.patches import MOST_ELONGATED
from oarlock.pipeline.preprocessing.resample import Size, check_size
from oarlock.pipeline.preprocessing.steps import MOST_WHEN_ENLARGED, Frame

_INK = 200  # once the darkest level is 0 and the lightest 255
# The models were trained with the usual weights of red and blue swapped.
_GRAY_WEIGHTS = np.array([0.114, 0.587, 0.299], np.float32)


@dataclass(frozen=True)
class FitFormula:
    """Cut off the blank margins, and center the rest on black."""

    size: Size

    def __call__(self, frame: Frame) -> Frame:
        check_size(self.size)
        image = Image.fromarray(frame.pixels)
        image = image.crop(_around_ink(np.asarray(image.convert("L"))))
        # The models were trained on two resizings: by the short side, then down to fit.
        width, height = (int(min(self.size) * n / min(image.size)) for n in image.size)
        if width * height <= MOST_WHEN_ENLARGED:
            image = image.resize((width, height), Image.Resampling.BILINEAR)
        image.thumbnail(self.size[::-1])
        return replace(frame, pixels=centered(np.asarray(image), self.size, 0)[0])


def without_margins(rgb: Array) -> Array:
    """Unless that would leave a mere line."""
    image = Image.fromarray(rgb)
    image = image.crop(_around_ink(np.asarray(image.convert("L"))))
    return np.asarray(image) if min(image.size) > max(2, max(image.size) / MOST_ELONGATED) else rgb


def _around_ink(gray: Array) -> tuple[int, int, int, int] | None:
    darkest, lightest = gray.min(), gray.max()
    if darkest == lightest:
        return None
    return Image.fromarray((gray - darkest) / (lightest - darkest) * 255 < _INK).getbbox()


@dataclass(frozen=True)
class FormulaGray:
    def __call__(self, frame: Frame) -> Frame:
        return replace(frame, pixels=(frame.pixels * _GRAY_WEIGHTS).sum(axis=2, keepdims=True))
