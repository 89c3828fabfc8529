"""Text detection at the scale that suits the text, whatever the size of the page.

The first pass sees the whole page as the model's configuration says. Areas where it found lines
that are too thin to trust, or left ink unexplained, get another pass at a larger scale, and so on.
A DB detector marks a core along each line, about 0.4 of the font's size thick.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from oarlock.core.types import Array
from oarlock.pipeline.extras import require_opencv
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.text_boxes import TextBox, TextBoxes, probability_map
from oarlock.pipeline.preprocessing.resample import Size, resize
from oarlock.pipeline.preprocessing.steps import Normalize
from oarlock.pipeline.tasks.ocr.ink import Area, Ink
from oarlock.pipeline.tasks.ocr.skew import weighted_quantile
from oarlock.pipeline.tasks.ocr.tiles import stitched_map
from oarlock.pipeline.tasks.stages import Predictors, Stage

# Thicknesses of a core, in pixels of the map. Below the first, lines merge or go missing.
_THIN, _WANTED, _HEADING = 6, 7.5, 12
_MANY_THIN = 0.2  # of the lines' length; then a thicker core may be two lines as one
_SURE_SCORE = 0.75  # a paragraph that was taken for one line scores less
_LIKELY_SCORE = 0.6
_STEP = 3  # the rise in scale where no line tells the text's size
_LEAST_STEP = 1.25
_LARGEST_SCALE = 3
_MOST_ENLARGED_PIXELS = 32_000_000
_SMALL_PAGE = 960  # pixels on the long side, up to which bare ink is worth enlarging
_GAP, _MARGIN = 32, 24  # pixels of the map: between two areas, and around one
_COVERED = 0.5
_FAR_LARGER = 2.5  # times a line's height; such a box, as of a watermark, hides no line


@dataclass(frozen=True)
class OnePass:
    """For a size that the user chose, and for seals."""

    stage: Stage

    def __call__(self, predictors: Predictors, rgb: Array) -> list[Decoded]:
        return list(predictors.predict(self.stage, rgb)["lines"])


@dataclass(frozen=True)
class LineDetector:
    stage: Stage
    boxes: TextBoxes
    fixed: Size | None = None  # the only size that the model takes

    def __call__(self, predictors: Predictors, rgb: Array) -> list[Decoded]:
        outputs, frame = predictors.infer(self.stage, rgb)
        chances = probability_map(outputs)
        found = self.boxes.trace(chances, (frame.span / chances.shape)[::-1])
        whole = Area(0, 0, rgb.shape[1], rgb.shape[0])
        found = _Search(self, predictors, rgb).refine(whole, min(frame.scale), found, [])
        return self.boxes.records(found, frame.source)

    def map_of(self, predictors: Predictors, image: Array) -> Array:
        """The probability map of an image at its own size."""
        assert self.stage.configuration is not None
        steps = tuple(
            step for step in self.stage.configuration.steps if isinstance(step, Normalize)
        )
        unresized = replace(self.stage.configuration, steps=steps)

        def detect(tile: Array) -> Array:
            chances = probability_map(predictors.infer(self.stage, tile, unresized)[0])
            return resize(chances[..., None], (tile.shape[0], tile.shape[1]))[..., 0]

        return stitched_map(image, detect, self.fixed)


class _Search:
    """The further passes over one page."""

    def __init__(self, detector: LineDetector, predictors: Predictors, rgb: Array) -> None:
        self._detector, self._predictors, self._rgb = detector, predictors, rgb
        self._ink = Ink(rgb)
        self._largest_for_ink = min(max(_SMALL_PAGE / max(rgb.shape[:2]), 1), _LARGEST_SCALE)

    def refine(
        self, area: Area, scale: float, found: list[TextBox], settled: list[TextBox]
    ) -> list[TextBox]:
        """The lines of an area in which a pass at `scale` has `found` these, beside `settled`."""
        lines, doubtful = _sure_and_doubtful(found)
        settled = settled + lines
        self._ink.erase(box.corners for box in lines)
        if _LEAST_STEP * scale > self._largest_for_ink:
            self._ink.erase_all(area)
        for part in self._ink.areas(area, (box.corners for box in doubtful), _GAP / scale):
            coarse = [box for box in doubtful if part.holds(box.center)]
            doubtful = [box for box in doubtful if not part.holds(box.center)]
            finer = self._next_scale(part, scale, coarse)
            if finer < _LEAST_STEP * scale:
                lines += coarse
                continue
            fine = _outside(self._detect(part, finer), settled)
            if not coarse:  # Most ink that a pass has ignored is no text.
                fine = [box for box in fine if box.score >= _LIKELY_SCORE]
            fine = self.refine(part, finer, fine, settled)
            # Large or faint text may fall apart at a larger scale, or vanish.
            coarse = _outside([box for box in coarse if box.score >= _LIKELY_SCORE], fine)
            lines += coarse + _outside(fine, coarse)
        return lines + doubtful

    def _next_scale(self, area: Area, scale: float, lines: Sequence[TextBox]) -> float:
        thickness = _thin_end(lines, 0.25)
        if thickness < _THIN:
            # A core has about one pixel more than its share of the font's size.
            wanted = min(scale * (_WANTED - 1) / max(thickness - 1, 2), _LARGEST_SCALE)
        else:
            wanted = min(scale * _STEP, self._largest_for_ink)
        pixels = (area.right - area.left) * (area.bottom - area.top)
        return min(wanted, max(math.sqrt(_MOST_ENLARGED_PIXELS / pixels), 1))

    def _detect(self, area: Area, scale: float) -> list[TextBox]:
        seen = area.grown(math.ceil(_MARGIN / scale), self._rgb)
        source = seen.of(self._rgb)
        image = _scaled(source, scale)
        to_page = np.divide(source.shape[1::-1], image.shape[1::-1])
        # Text that touches the image's edge is missed without a border.
        sides = np.abs(np.subtract(seen, area)) * scale < _MARGIN / 2
        left, top, right, bottom = (sides * _MARGIN).tolist()
        if sides.any():
            image = _with_border(image, top, bottom, left, right)
        chances = self._detector.map_of(self._predictors, image)
        origin = seen[:2] - to_page * (left, top)
        found = self._detector.boxes.trace(chances, to_page, origin)
        return [box for box in found if area.holds(box.center)]


def _thin_end(lines: Sequence[TextBox], share: float) -> float:
    """The thickness that this share of the lines' length is within."""
    if not lines:
        return math.inf
    return weighted_quantile([box.thickness for box in lines], [box.length for box in lines], share)


def _sure_and_doubtful(lines: Sequence[TextBox]) -> tuple[list[TextBox], list[TextBox]]:
    least = _HEADING if _thin_end(lines, _MANY_THIN) < _THIN else _THIN
    sure: list[TextBox] = []
    doubtful: list[TextBox] = []
    for box in lines:
        is_sure = box.thickness >= least and box.score >= _SURE_SCORE
        (sure if is_sure else doubtful).append(box)
    return sure, doubtful


def _outside(lines: Sequence[TextBox], others: Sequence[TextBox]) -> list[TextBox]:
    shares = covered_shares([box.corners for box in lines], [box.corners for box in others])
    return [box for box, share in zip(lines, shares) if share < _COVERED]


def covered_shares(boxes: Sequence[ArrayLike], others: Sequence[ArrayLike]) -> list[float]:
    """How much of the strip along each box's middle lies in the `others`."""
    if not boxes or not others:
        return [0.0] * len(boxes)
    cv2 = require_opencv("finding lines of text")
    covers = np.array(others, np.float32)
    starts, ends = covers.min(axis=1), covers.max(axis=1)
    heights = np.linalg.norm(covers[:, [1, 3]] - covers[:, :1], axis=2).min(axis=1)
    shares = []
    for box in np.array(boxes, np.float32):
        across, down = np.linalg.norm(box[[1, 3]] - box[0], axis=1)
        strip = (2 * box + box[[3, 2, 1, 0] if across > down else [1, 0, 3, 2]]) / 3
        is_near = ((starts < strip.max(axis=0)) & (ends > strip.min(axis=0))).all(axis=1)
        near = covers[is_near & (heights < _FAR_LARGER * min(across, down))]
        shared = sum(cv2.intersectConvexConvex(strip, cover)[0] for cover in near)
        shares.append(shared / max(cv2.contourArea(strip), 1))
    return shares


def _scaled(rgb: Array, scale: float) -> Array:
    cv2 = require_opencv("finding lines of text")
    height, width = (max(round(side * scale), 1) for side in rgb.shape[:2])
    # Linear resizing skips pixels below a half, and thin strokes with them.
    while rgb.shape[0] > 2 * height and rgb.shape[1] > 2 * width:
        rgb = cv2.resize(rgb, None, None, 0.5, 0.5, cv2.INTER_AREA)
    return resize(rgb, (height, width))


def _with_border(image: Array, *widths: int) -> Array:
    """In the color of the paper, which is taken to be the commonest along the image's edge."""
    cv2 = require_opencv("finding lines of text")
    edge = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
    paper = np.median(edge, axis=0).tolist()
    return np.asarray(cv2.copyMakeBorder(image, *widths, cv2.BORDER_CONSTANT, value=paper))
