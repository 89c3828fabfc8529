"""The flaws in an anomaly detector's map."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.extras import require_opencv
from oarlock.pipeline.postprocessing import Decoded, misfit, rounded
from oarlock.pipeline.postprocessing.mask import on_image
from oarlock.pipeline.preprocessing.steps import Frame

# A flaw must have room for this disk, in pixels of the map.
_DISK = (np.hypot(*np.ogrid[-4:5, -4:5]) <= 4).astype(np.uint8)


@dataclass(frozen=True)
class Anomalies:
    threshold: float = 0.01

    def __call__(self, outputs: Sequence[Array], frame: Frame) -> Decoded:
        cv2 = require_opencv("finding anomalies")
        if outputs[0].dtype.kind != "f" or outputs[0].ndim != 4 or outputs[0].shape[:2] != (1, 1):
            raise misfit("an anomaly detector", "a map of shape [1, 1, H, W]", outputs)
        scores = outputs[0][0, 0]
        marked = cv2.morphologyEx((scores > self.threshold).astype(np.uint8), cv2.MORPH_OPEN, _DISK)
        mask = on_image(marked, frame)
        return {"mask": mask, "score": rounded(scores.max()), "share": rounded(mask.mean())}
