"""A segmenter's class for each pixel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.postprocessing import Decoded, label_of, miscounted, misfit, rounded
from oarlock.pipeline.preprocessing.resample import resize_nearest
from oarlock.pipeline.preprocessing.steps import Frame


@dataclass(frozen=True)
class Mask:
    labels: tuple[str, ...] | None = None

    def __call__(self, outputs: Sequence[Array], frame: Frame) -> Decoded:
        # PaddleX 1 and 2 give both classes and scores, and PaddleX 1 its classes as NHWC.
        classes = next((x for x in outputs if x.dtype.kind in "iu" and x.ndim > 2), outputs[0])
        is_nhwc = classes.shape[3:] == (1,) and (classes.shape[1] > 1 or frame.size[0] == 1)
        if classes.dtype.kind in "iu" and is_nhwc:
            classes = classes[..., 0]
        elif classes.ndim == 4 and classes.shape[1] == 1:
            classes = classes[:, 0]
        elif classes.ndim == 4 and classes.dtype.kind == "f":
            if self.labels is not None and len(self.labels) > classes.shape[1]:
                raise miscounted(classes.shape[1], self.labels)
            classes = classes.argmax(axis=1)
        if classes.dtype.kind not in "iu" or classes.ndim != 3 or len(classes) != 1:
            raise misfit("a segmenter", "classes [1, H, W] or scores [1, classes, H, W]", outputs)
        mask = on_image(classes[0], frame)
        indices, counts = np.unique(mask, return_counts=True)
        if indices[0] < 0 or indices[-1] > 0xFFFF:
            raise misfit("a segmenter", "classes from 0 to 65535", outputs)
        areas = [
            {"id": i, "label": label_of(self.labels, i), "share": rounded(count / mask.size)}
            for i, count in zip(indices.tolist(), counts)
        ]
        return {"mask": mask, "areas": areas}


def on_image(mask: Array, frame: Frame) -> Array:
    """A mask of the model's input, without the padding and at the image's size."""
    return resize_nearest(without_padding(mask, frame), frame.source)


def without_padding(mask: Array, frame: Frame) -> Array:
    """The mask spans the model's whole input, at any resolution."""
    window = []
    for have, corner, extent, size in zip(mask.shape, frame.corner, frame.extent, frame.size):
        start = min(round(have * corner / size), have - 1)
        window.append(slice(start, start + max(round(have * extent / size), 1)))
    return mask[tuple(window)]
