"""The steps that prepare a picture of a formula."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from oarlock.core.types import Array
from oarlock.pipeline.prepare.centring import centred
from oarlock.pipeline.prepare.resample import Size, check_size
from oarlock.pipeline.prepare.steps import MOST_WHEN_ENLARGED, Frame

_INK = 200  # once the darkest level is 0 and the lightest 255
# The models were trained with the usual weights of red and blue swapped.
_GREY_WEIGHTS = np.array([0.114, 0.587, 0.299], np.float32)


@dataclass(frozen=True)
class FitFormula:
    """Cut off the blank margins, and centre the rest on black."""

    size: Size

    def __call__(self, frame: Frame) -> Frame:
        check_size(self.size)
        picture = Image.fromarray(frame.pixels)
        picture = picture.crop(_around_ink(np.asarray(picture.convert("L"))))
        # The models were trained on two resizings: by the short side, then down to fit.
        width, height = (int(min(self.size) * n / min(picture.size)) for n in picture.size)
        if width * height <= MOST_WHEN_ENLARGED:
            picture = picture.resize((width, height), Image.Resampling.BILINEAR)
        picture.thumbnail(self.size[::-1])
        return replace(frame, pixels=centred(np.asarray(picture), self.size, 0)[0])


def _around_ink(grey: Array) -> tuple[int, int, int, int] | None:
    darkest, lightest = grey.min(), grey.max()
    if darkest == lightest:
        return None
    return Image.fromarray((grey - darkest) / (lightest - darkest) * 255 < _INK).getbbox()


@dataclass(frozen=True)
class FormulaGrey:
    def __call__(self, frame: Frame) -> Frame:
        return replace(frame, pixels=(frame.pixels * _GREY_WEIGHTS).sum(axis=2, keepdims=True))
