"""Objects that a model gives as masks alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from oarlock.core.types import Array
from oarlock.pipeline.postprocessing import Decoded, label_of, misfit, rounded
from oarlock.pipeline.postprocessing.objects import instance_mask
from oarlock.pipeline.preprocessing.resample import resize_nearest
from oarlock.pipeline.preprocessing.steps import Frame


@dataclass(frozen=True)
class Instances:
    labels: tuple[str, ...] | None = None
    threshold: float = 0.5

    def __call__(self, outputs: Sequence[Array], frame: Frame) -> Decoded:
        parts = outputs[1:] if len(outputs) > 3 else outputs  # static graphs give no count
        ranks, counts = [x.ndim for x in parts], {x.shape[:1] for x in parts}
        if ranks != [1, 1, 3] or len(counts) != 1:
            raise misfit("an instance segmenter", "a count, classes, scores and masks", outputs)
        classes, scores, masks = parts
        order = np.argsort(-scores, kind="stable")
        kept = [i for i in order if scores[i] >= self.threshold and classes[i] >= 0]
        # The model works out the image's size from one scale, and may miss it by a pixel.
        masks_kept = [resize_nearest(masks[i] > 0.5, frame.source) for i in kept]
        objects = [
            {
                "id": int(classes[i]),
                "label": label_of(self.labels, int(classes[i])),
                "score": rounded(scores[i]),
                "box": list(Image.fromarray(mask).getbbox() or (0, 0, 0, 0)),
            }
            for i, mask in zip(kept, masks_kept)
        ]
        return {"objects": objects, "mask": instance_mask(masks_kept)} if kept else {"objects": []}
