"""A page laid flat."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.postprocessing import Decoded, misfit
from oarlock.pipeline.preprocessing.steps import Frame


@dataclass(frozen=True)
class Unwarping:
    bgr: bool = True  # the model gives its channels in the order that it got them

    def __call__(self, outputs: Sequence[Array], frame: Frame) -> Decoded:
        levels = outputs[0]
        if levels.dtype.kind != "f" or levels.ndim != 4 or levels.shape[:2] != (1, 3):
            raise misfit("an unwarping model", "an image of shape [1, 3, H, W]", outputs)
        planes = (levels[0] * 255).clip(0, 255).astype(np.uint8)
        return {"picture": np.dstack(list(planes[::-1] if self.bgr else planes))}
