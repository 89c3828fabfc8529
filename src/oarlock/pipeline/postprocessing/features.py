"""An image's embedding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.postprocessing import Decoded, misfit
from oarlock.pipeline.preprocessing.steps import Frame


@dataclass(frozen=True)
class Features:
    """Of length 1, so that the product of two is their cosine."""

    def __call__(self, outputs: Sequence[Array], frame: Frame) -> Decoded:
        vector = outputs[0].ravel().astype(np.float64)
        if outputs[0].dtype.kind != "f" or outputs[0].shape[1:2] != vector.shape:
            raise misfit("a feature model", "a vector of shape [1, features]", outputs)
        return {"vector": (vector / (np.linalg.norm(vector) or 1)).round(8).tolist()}
