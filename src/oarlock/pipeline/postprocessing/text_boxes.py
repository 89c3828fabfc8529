"""Lines of text in a DB detector's probability map."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from oarlock.core.types import Array
from oarlock.pipeline.extras import require_opencv
from oarlock.pipeline.postprocessing import Decoded, misfit, rounded
from oarlock.pipeline.preprocessing.resample import Size
from oarlock.pipeline.preprocessing.steps import Frame
from oarlock.pipeline.tasks.ocr.order import in_reading_order

_PURPOSE = "finding lines of text"
_THINNEST = 3  # pixels of the map
THINNEST_GROWN = 5
_LEANING = np.tan(np.radians(20))  # a line within this of plumb is vertical writing
_NEXT = np.array([1, 2, 3, 0])  # for each corner
TALL = 1.5  # height over width, from which a line may be vertical


@dataclass(frozen=True)
class TextBox:
    corners: Array  # on the image, clockwise from the top left
    score: float
    thickness: float  # of the core, in pixels of the map
    length: float

    @cached_property
    def center(self) -> Array:
        return np.asarray(self.corners.mean(axis=0))


@dataclass(frozen=True)
class TextBoxes:
    pixel_threshold: float = 0.2
    threshold: float = 0.45  # on a box's mean probability
    unclip_ratio: float = 1.5  # the map marks a shrunken core of each line
    dilate: bool = False
    score_outline: bool = False  # rather than the rectangle around it

    def __call__(self, outputs: Sequence[Array], frame: Frame) -> Decoded:
        chances = probability_map(outputs)
        found = self.trace(chances, (frame.span / chances.shape)[::-1])
        return {"lines": self.records(found, frame.source)}

    def trace(self, chances: Array, to_image: Array, origin: ArrayLike = 0) -> list[TextBox]:
        """The boxes in a map whose x and y are scaled by `to_image`, and start at `origin`."""
        cv2 = require_opencv(_PURPOSE)
        found = []
        for outline in self.outlines(chances):
            core, sides = smallest_rectangle(outline)
            if min(sides) < _THINNEST:
                continue
            score = mean_inside(chances, outline[:, 0] if self.score_outline else core)
            if score < self.threshold:
                continue
            margin = (
                self.unclip_ratio * sides[0] * sides[1] / (2 * sum(sides))
            )  # area over perimeter
            box, grown_sides = smallest_rectangle(_grown(core, margin))
            if min(grown_sides) >= THINNEST_GROWN:
                # An outline runs through the centers of the outermost pixels.
                pixels = cv2.contourArea(outline) + cv2.arcLength(outline, True) / 2 + 1
                length = max(sides) + 1
                found.append(TextBox(box * to_image + origin, score, pixels / length, length))
        return found

    @staticmethod
    def records(found: Sequence[TextBox], size: Size) -> list[Decoded]:
        """Row by row, and within an image of this size."""
        lines = []
        for box in found:
            corners = box.corners.round().clip(0, size[::-1]).astype(int)
            if np.ptp(corners, axis=0).all():
                lines.append({"corners": corners.tolist(), "score": rounded(box.score)})
        return in_reading_order(lines, "rows")

    def outlines(self, chances: Array) -> Sequence[Array]:
        cv2 = require_opencv(_PURPOSE)
        marked = (chances > self.pixel_threshold).view(np.uint8)
        if self.dilate:
            marked = cv2.dilate(marked, np.ones((2, 2), np.uint8))
        outlines: Sequence[Array] = cv2.findContours(
            marked, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )[0]
        return outlines


def probability_map(outputs: Sequence[Array]) -> Array:
    if outputs[0].dtype.kind != "f" or outputs[0].ndim != 4 or outputs[0].shape[:2] != (1, 1):
        raise misfit("a text detector", "a map of shape [1, 1, H, W]", outputs)
    return np.asarray(outputs[0][0, 0])


def smallest_rectangle(points: Array) -> tuple[Array, tuple[float, float]]:
    """The smallest rectangle around `points`: corners clockwise from the top left, and sides."""
    cv2 = require_opencv(_PURPOSE)
    rectangle = cv2.minAreaRect(points)
    corners = cv2.boxPoints(rectangle).tolist()
    by_y = sorted(corners, key=lambda point: point[1])
    (top_left, top_right), (bottom_left, bottom_right) = sorted(by_y[:2]), sorted(by_y[2:])
    across, down = bottom_left[0] - top_left[0], bottom_left[1] - top_left[1]
    is_vertical = abs(across) < _LEANING * down and down > top_right[0] - top_left[0]
    if not is_vertical:  # the two leftmost corners of a long, leaning column are both at one end
        by_x = sorted(corners)
        top_left, bottom_left = sorted(by_x[:2], key=lambda point: point[1])
        top_right, bottom_right = sorted(by_x[2:], key=lambda point: point[1])
    return np.array([top_left, top_right, bottom_right, bottom_left], np.float32), rectangle[1]


def _grown(corners: Array, margin: float) -> Array:
    """Each side moved out by `margin`, on whole pixels as PaddleOCR's polygon library works."""
    sides = corners[_NEXT] - corners
    outwards = sides[:, ::-1] * (1, -1) / np.linalg.norm(sides, axis=1, keepdims=True)
    moved = np.trunc(corners)[:, None] + margin * outwards
    return np.asarray(np.floor(moved + 0.5).reshape(-1, 2), np.float32)


def mean_inside(chances: Array, polygon: Array) -> float:
    cv2 = require_opencv(_PURPOSE)
    (left, right), (top, bottom) = (
        [min(max(edge, 0), side - 1) for edge in (math.floor(min(along)), math.ceil(max(along)))]
        for along, side in zip(polygon.T.tolist(), chances.shape[::-1])
    )
    window = chances[top : bottom + 1, left : right + 1].astype(np.float32, copy=False)
    inside = np.zeros(window.shape, np.uint8)
    cv2.fillPoly(inside, [(polygon - (left, top)).astype(np.int32)], 1)
    return float(cv2.mean(window, inside)[0])


def cut_out(rgb: Array, corners: Sequence[Sequence[int]], turn_tall: bool = True) -> Array:
    """The line inside `corners`, laid flat. A tall one is taken for vertical writing."""
    (left, top), _, (right, bottom), _ = corners
    is_level = [*map(tuple, corners)] == [
        (left, top),
        (right, top),
        (right, bottom),
        (left, bottom),
    ]
    is_inside = 0 <= left < right <= rgb.shape[1] and 0 <= top < bottom <= rgb.shape[0]
    if is_level and is_inside and all(type(edge) is int for edge in (left, top, right, bottom)):
        line = rgb[top:bottom, left:right]
    else:
        line = _warped(rgb, np.array(corners, np.float32))
    return np.rot90(line) if turn_tall and len(line) >= TALL * line.shape[1] else line


def _warped(rgb: Array, points: Array) -> Array:
    cv2 = require_opencv(_PURPOSE)
    top, right, bottom, left = np.linalg.norm(points[_NEXT] - points, axis=1)
    width, height = int(max(top, bottom, 1)), int(max(left, right, 1))
    # OpenCV 4 warps no image with a side past 32,767 pixels, so it gets only a part.
    start = (points.min(axis=0).astype(int) - 2).clip(0, np.subtract(rgb.shape[1::-1], 1))
    stop = points.max(axis=0).astype(int) + 3
    rgb, points = rgb[start[1] : stop[1], start[0] : stop[0]], points - start.astype(np.float32)
    flat = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    line: Array = cv2.warpPerspective(
        rgb,
        cv2.getPerspectiveTransform(points, flat),
        (width, height),
        flags=cv2.INTER_CUBIC,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return line
