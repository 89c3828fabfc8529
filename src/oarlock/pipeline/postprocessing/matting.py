"""A matting model's alpha matte."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.postprocessing import Decoded, misfit, rounded
from oarlock.pipeline.postprocessing.mask import without_padding
from oarlock.pipeline.preprocessing.resample import resize
from oarlock.pipeline.preprocessing.steps import Frame


@dataclass(frozen=True)
class Matting:
    def __call__(self, outputs: Sequence[Array], frame: Frame) -> Decoded:
        if outputs[0].dtype.kind != "f" or outputs[0].ndim != 4 or outputs[0].shape[:2] != (1, 1):
            raise misfit("a matting model", "an alpha matte of shape [1, 1, H, W]", outputs)
        alpha = without_padding(outputs[0][0, 0], frame).astype(np.float32).clip(0, 1)
        alpha = resize(alpha[..., None], frame.source)[..., 0]
        return {"mask": alpha, "foreground": rounded(alpha.mean(dtype=np.float64))}
