"""A segmenter's class for each pixel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.decode import Decoded, label_of, miscounted, misfit, rounded
from oarlock.pipeline.prepare.resample import resize_nearest
from oarlock.pipeline.prepare.steps import Frame


@dataclass(frozen=True)
class Mask:
    labels: tuple[str, ...] | None = None

    def __call__(self, outputs: Sequence[Array], frame: Frame) -> Decoded:
        classes = outputs[0]
        if classes.ndim == 4 and classes.shape[1] == 1:
            classes = classes[:, 0]
        elif classes.ndim == 4 and classes.dtype.kind == "f":
            if self.labels is not None and len(self.labels) > classes.shape[1]:
                raise miscounted(classes.shape[1], self.labels)
            classes = classes.argmax(axis=1)
        if classes.dtype.kind not in "iu" or classes.ndim != 3 or len(classes) != 1:
            raise misfit("a segmenter", "classes [1, H, W] or scores [1, classes, H, W]", outputs)
        mask = on_picture(classes[0], frame)
        indices, counts = np.unique(mask, return_counts=True)
        if indices[0] < 0 or indices[-1] > 0xFFFF:
            raise misfit("a segmenter", "classes from 0 to 65535", outputs)
        areas = [
            {"id": i, "label": label_of(self.labels, i), "share": rounded(count / mask.size)}
            for i, count in zip(indices.tolist(), counts)
        ]
        return {"mask": mask, "areas": areas}


def on_picture(mask: Array, frame: Frame) -> Array:
    """A mask of the model's input, without the padding and at the picture's size."""
    height, width = (
        max(round(have * extent / size), 1)
        for have, extent, size in zip(mask.shape, frame.extent, frame.size)
    )
    return resize_nearest(mask[:height, :width], frame.source)
