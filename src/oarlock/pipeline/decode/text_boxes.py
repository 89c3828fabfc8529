"""Lines of text in a DB detector's probability map."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.decode import Decoded, misfit, rounded
from oarlock.pipeline.extras import require_opencv
from oarlock.pipeline.prepare.steps import Frame

_PURPOSE = "finding lines of text"
_THINNEST = 3  # pixels of the map
THINNEST_GROWN = 5
_SAME_ROW = 10  # pixels of the picture


@dataclass(frozen=True)
class TextBoxes:
    pixel_threshold: float = 0.3
    threshold: float = 0.6  # on a box's mean probability
    growth: float = 1.5  # the map marks a shrunken core of each line
    most: int = 1000
    dilate: bool = False
    score_outline: bool = False  # rather than the rectangle around it

    def __call__(self, outputs: Sequence[Array], frame: Frame) -> Decoded:
        chances, outlines, to_source = self.marked_areas(outputs, frame)
        lines = []
        for outline in outlines:
            core, sides = smallest_rectangle(outline)
            if min(sides) < _THINNEST:
                continue
            score = mean_inside(chances, outline[:, 0] if self.score_outline else core)
            if score < self.threshold:
                continue
            margin = self.growth * sides[0] * sides[1] / (2 * sum(sides))  # area over perimeter
            box, sides = smallest_rectangle(_grown(core, margin))
            corners = (box * to_source).round().clip(0, frame.source[::-1]).astype(int)
            if min(sides) >= THINNEST_GROWN and np.ptp(corners, axis=0).all():
                lines.append({"corners": corners.tolist(), "score": rounded(score)})
        return {"lines": _in_reading_order(lines)}

    def marked_areas(
        self, outputs: Sequence[Array], frame: Frame
    ) -> tuple[Array, Sequence[Array], Array]:
        """The map, the outlines in it, and the factors that take its x and y to the picture."""
        cv2 = require_opencv(_PURPOSE)
        if outputs[0].dtype.kind != "f" or outputs[0].ndim != 4 or outputs[0].shape[:2] != (1, 1):
            raise misfit("a text detector", "a map of shape [1, 1, H, W]", outputs)
        chances = outputs[0][0, 0]
        marked = (chances > self.pixel_threshold).astype(np.uint8)
        if self.dilate:
            marked = cv2.dilate(marked, np.ones((2, 2), np.uint8))
        outlines, _ = cv2.findContours(marked, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        to_source = (frame.span / chances.shape)[::-1]
        return chances, outlines[: self.most], to_source


def smallest_rectangle(points: Array) -> tuple[Array, tuple[float, float]]:
    """The smallest rectangle around `points`: corners clockwise from the top left, and sides."""
    cv2 = require_opencv(_PURPOSE)
    rectangle = cv2.minAreaRect(points)
    by_x = sorted(cv2.boxPoints(rectangle).tolist(), key=lambda point: point[0])
    left, right = (sorted(pair, key=lambda point: point[1]) for pair in (by_x[:2], by_x[2:]))
    return np.array([left[0], right[0], right[1], left[1]], np.float32), rectangle[1]


def _grown(corners: Array, margin: float) -> Array:
    """Each side moved out by `margin`, on whole pixels as PaddleOCR's polygon library works."""
    sides = np.roll(corners, -1, axis=0) - corners
    outwards = sides[:, ::-1] * (1, -1) / np.linalg.norm(sides, axis=1, keepdims=True)
    moved = np.trunc(corners)[:, None] + margin * outwards
    return np.asarray(np.floor(moved + 0.5).reshape(-1, 2), np.float32)


def mean_inside(chances: Array, polygon: Array) -> float:
    cv2 = require_opencv(_PURPOSE)
    last = np.subtract(chances.shape[::-1], 1)
    left, top = np.floor(polygon.min(axis=0)).clip(0, last).astype(int)
    right, bottom = np.ceil(polygon.max(axis=0)).clip(0, last).astype(int)
    window = chances[top : bottom + 1, left : right + 1]
    inside = np.zeros(window.shape, np.uint8)
    cv2.fillPoly(inside, [(polygon - (left, top)).astype(np.int32)], 1)
    return float(cv2.mean(window, inside)[0])


def _in_reading_order(lines: list[Decoded]) -> list[Decoded]:
    rows: list[list[Decoded]] = []
    for line in sorted(lines, key=lambda line: line["corners"][0][1]):
        if not rows or line["corners"][0][1] - rows[-1][0]["corners"][0][1] >= _SAME_ROW:
            rows.append([])
        rows[-1].append(line)
    return [line for row in rows for line in sorted(row, key=lambda line: line["corners"][0][0])]


def cut_out(rgb: Array, corners: Sequence[Sequence[int]]) -> Array:
    """The line inside `corners`, laid flat."""
    cv2 = require_opencv(_PURPOSE)
    points = np.array(corners, np.float32)
    top, right, bottom, left = np.linalg.norm(np.roll(points, -1, axis=0) - points, axis=1)
    width, height = int(max(top, bottom, 1)), int(max(left, right, 1))
    flat = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    line: Array = cv2.warpPerspective(
        rgb,
        cv2.getPerspectiveTransform(points, flat),
        (width, height),
        flags=cv2.INTER_CUBIC,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return np.rot90(line) if height >= 1.5 * width else line  # vertical writing
