"""A classifier's best labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.postprocessing import Decoded, label_of, miscounted, misfit, rounded
from oarlock.pipeline.preprocessing.steps import Frame


@dataclass(frozen=True)
class Classes:
    labels: tuple[str, ...] | None = None
    top: int | None = 5
    threshold: float | None = None

    def __call__(self, outputs: Sequence[Array], frame: Frame) -> Decoded:
        scores = outputs[0].ravel()
        if outputs[0].dtype.kind != "f" or outputs[0].shape[1:2] != scores.shape:
            raise misfit("a classifier", "scores of shape [1, classes]", outputs)
        if self.labels is not None and len(self.labels) != len(scores):
            raise miscounted(len(scores), self.labels)
        best = np.argsort(-scores, kind="stable")[: self.top].tolist()
        return {
            "classes": [
                {"id": i, "label": label_of(self.labels, i), "score": rounded(scores[i])}
                for i in best
                if self.threshold is None or scores[i] > self.threshold
            ]
        }
