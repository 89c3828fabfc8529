"""Curved lines of text, such as a seal's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.extras import require_opencv
from oarlock.pipeline.postprocessing import Decoded, rounded
from oarlock.pipeline.postprocessing.geometry import grown_polygon
from oarlock.pipeline.postprocessing.text_boxes import (
    THINNEST_GROWN,
    TextBoxes,
    cut_out,
    mean_inside,
    probability_map,
    smallest_rectangle,
)
from oarlock.pipeline.preprocessing.steps import Frame

_PURPOSE = "finding lines of text"
_STRAIGHT = 0.7  # a line that fills this much of its rectangle is not bent


@dataclass(frozen=True)
class Seals(TextBoxes):
    pixel_threshold: float = 0.2
    threshold: float = 0.6
    unclip_ratio: float = 0.5

    def __call__(self, outputs: Sequence[Array], frame: Frame) -> Decoded:
        cv2 = require_opencv(_PURPOSE)
        chances = probability_map(outputs)
        to_source = (frame.span / chances.shape)[::-1]
        lines = []
        for contour in self.outlines(chances):
            core = cv2.approxPolyDP(contour, 0.002 * cv2.arcLength(contour, True), True)[:, 0]
            if len(core) < 4 or (score := mean_inside(chances, core)) < self.threshold:
                continue
            margin = self.unclip_ratio * cv2.contourArea(core) / cv2.arcLength(core, True)
            grown = grown_polygon(core, margin)
            if len(grown) != 1:  # it closed up around a hole, so it has no ends to read between
                continue
            if min(smallest_rectangle(grown[0].astype(np.float32))[1]) < THINNEST_GROWN:
                continue
            outline = (grown[0] * to_source).round().clip(0, frame.source[::-1])
            corners, _ = smallest_rectangle(outline.astype(np.float32))
            lines.append(
                {
                    "corners": corners.round().astype(int).tolist(),
                    "outline": outline.astype(int).tolist(),
                    "score": rounded(score),
                }
            )
        return {"lines": sorted(lines, key=lambda line: min(y for _, y in line["outline"]))}


def straightened(rgb: Array, line: Decoded) -> Array:
    """A line of text laid flat, even if it bends."""
    if "outline" not in line:
        return cut_out(rgb, line["corners"])
    cv2 = require_opencv(_PURPOSE)
    outline = np.array(line["outline"], np.float32)
    area = cv2.contourArea(outline)
    if not 0 < area < _STRAIGHT * cv2.contourArea(np.array(line["corners"], np.float32)):
        return cut_out(rgb, line["corners"])
    # Take it for a band, with the length and thickness that give its area and its perimeter.
    half = cv2.arcLength(outline, True) / 2
    thickness = (half - math.sqrt(max(half**2 - 4 * area, 0))) / 2
    width, height = max(round(half - thickness), 1), max(round(thickness), 1)
    top, bottom = _sides(outline, thickness, width)
    places = np.linspace(top, bottom, height, dtype=np.float32)
    flat: Array = cv2.remap(rgb, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return flat


def _sides(outline: Array, thickness: float, count: int) -> tuple[Array, Array]:
    """`count` points along the top of a band and as many along its bottom, in reading order."""
    x, y = outline.T
    if x @ np.roll(y, -1) < y @ np.roll(x, -1):  # make it run clockwise
        outline = outline[::-1]
    closed = np.vstack([outline, outline[:1]])
    traveled = np.cumsum([0, *np.linalg.norm(np.diff(closed, axis=0), axis=1)])
    perimeter = traveled[-1]

    def at(distances: Array) -> Array:
        return np.stack([np.interp(distances % perimeter, traveled, axis) for axis in closed.T], 1)

    # At each end the outline doubles back, so points before and after it are close together.
    tried = np.arange(0, perimeter)
    chords = np.linalg.norm(at(tried + thickness) - at(tried - thickness), axis=1)
    start = tried[chords.argmin()]
    is_far = abs((tried - start) % perimeter - perimeter / 2) <= perimeter / 4
    end = start + (tried[is_far][chords[is_far].argmin()] - start) % perimeter
    top, bottom = sorted(
        (
            at(np.linspace(first + thickness / 2, last - thickness / 2, count))
            for first, last in ((start, end), (end, start + perimeter))
        ),
        key=lambda side: side[:, 1].mean(),
    )
    return top, bottom[::-1]
