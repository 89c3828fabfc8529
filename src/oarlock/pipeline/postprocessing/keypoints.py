"""One body's joints, from a heat map for each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.postprocessing import Decoded, misfit, rounded
from oarlock.pipeline.preprocessing.steps import Frame


@dataclass(frozen=True)
class Keypoints:
    threshold: float | None = None

    def __call__(self, outputs: Sequence[Array], frame: Frame) -> Decoded:
        heats = outputs[0]
        if heats.dtype.kind != "f" or heats.ndim != 4 or len(heats) != 1 or not heats.size:
            raise misfit("a keypoint model", "heat maps of shape [1, points, H, W]", outputs)
        scores = heats[0].max(axis=(1, 2))
        in_input = np.array([_peak(heat) for heat in heats[0]]) * frame.size / heats.shape[2:]
        points = ((in_input - frame.corner) / frame.scale)[:, ::-1].round(2).tolist()
        keypoints = [
            {"id": i, "point": point, "score": rounded(score)}
            for i, (point, score) in enumerate(zip(points, scores))
            if self.threshold is None or score > self.threshold
        ]
        return {"keypoints": keypoints, "score": rounded(scores.mean())}


def _peak(heat: Array) -> Array:
    """Its row and column, to a fraction of a pixel.

    The logarithm of a Gaussian is a parabola, so one step of Newton's method reaches its top.
    """
    row, column = divmod(int(heat.argmax()), heat.shape[1]) if heat.max() > 0 else (0, 0)
    peak = np.array([row, column], float)
    if not (1 < row < heat.shape[0] - 2 and 1 < column < heat.shape[1] - 2):
        return peak
    blurred = np.pad(heat.astype(float), 1)
    for _ in range(2):
        blurred = ((blurred[:-2] + 2 * blurred[1:-1] + blurred[2:]) / 4).T
    blurred *= heat.max() / (blurred.max() or 1)
    logs = np.log(blurred[row - 2 : row + 3, column - 2 : column + 3].clip(1e-10))
    slopes = np.array(np.gradient(logs))
    curvature = np.array(np.gradient(slopes, axis=(1, 2)))[..., 2, 2]
    if np.linalg.det(curvature):
        peak -= np.linalg.solve(curvature, slopes[:, 2, 2])
    return peak
