"""A line on its way from detection to a record, and the ways to cut one into several."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.extras import require_opencv
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.seals import straightened
from oarlock.pipeline.postprocessing.text_boxes import TALL, cut_out
from oarlock.pipeline.tasks.ocr.detection import covered_shares
from oarlock.pipeline.tasks.ocr.recognition import RecognizedText

_END_MARGIN = 0.4  # from a character's middle to the end of its box, in heights of the line
_ROW_MARGIN = 0.25  # above and below a row of ink, in its height
_SHORT, _BLURRED = 4, 14  # heights long; pixels high. Such lines need all their resolution.


@dataclass(frozen=True, eq=False)
class DetectedLine:
    box: Decoded
    is_upside_down: bool = False  # as it is cut out
    reading: RecognizedText | None = None
    stands_upright: bool = False  # it is tall, but was read as it stands

    @cached_property
    def tallness(self) -> float:
        first, second, _, fourth = np.array(self.box["corners"]) @ (1, 1j)
        return int(max(abs(fourth - first), 1)) / int(max(abs(second - first), 1))

    @property
    def runs_across(self) -> bool:
        return self.tallness < 1 and not self.is_upside_down and "outline" not in self.box

    @property
    def corners_as_read(self) -> Array:
        """From the top left of what the recognizer saw."""
        turns = 2 * self.is_upside_down + (self.tallness >= TALL and not self.stands_upright)
        return np.roll(np.array(self.box["corners"], float), -turns, axis=0)

    def pixels(self, rgb: Array, loosening: float) -> Array:
        """Laid flat. A long line is cut out `loosening` times as high, if the page has the room."""
        corners = np.array(self.box["corners"])
        down = corners[3] - corners[0]
        if (
            self.tallness * _SHORT <= 1
            and np.hypot(*down) >= _BLURRED
            and "outline" not in self.box
        ):
            margin = np.rint(down * (loosening - 1) / 2).astype(int)
            corners = corners + np.outer((-1, -1, 1, 1), margin)
            if corners.min() >= 0 and (corners <= rgb.shape[1::-1]).all():
                return cut_out(rgb, corners.tolist())
        return straightened(rgb, self.box)

    def record(self) -> Decoded:
        assert self.reading is not None
        place = {key: value for key, value in self.box.items() if key != "score"}
        reading = {"text": self.reading.text, "score": self.reading.score}
        return {**reading, **place, "box_score": self.box["score"]}

    def cut_before(self, firsts: Sequence[int]) -> Iterator[DetectedLine]:
        """`firsts` are the characters at which a new part begins."""
        if not firsts or (reading := self.reading) is None:
            yield self
            return
        margin, count = _END_MARGIN * self.tallness, len(reading.characters)
        for start, stop in pairwise([0, *firsts, count]):
            places = reading.part(start, stop, 0, 1).places
            left = places[0] - margin if start else 0
            right = places[-1] + margin if stop < count else 1
            box = self._part(left, 0, right, 1)
            yield DetectedLine(box, False, reading.part(start, stop, left, right), True)

    def cut_into_rows(self, pixels: Array) -> list[DetectedLine]:
        """At each blank stretch of a tall box, whose upright `pixels` these are."""
        cv2 = require_opencv("finding lines of text")
        gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        _, light = cv2.threshold(gray, 0, 1, cv2.THRESH_OTSU)
        has_ink = (light != round(light.mean())).any(axis=1)
        edges = np.flatnonzero(np.diff(has_ink, prepend=False, append=False)).reshape(-1, 2)
        margins = _ROW_MARGIN * np.diff(edges)
        spans = ((edges + margins * (-1, 1)) / len(gray)).clip(0, 1)
        return [DetectedLine(self._part(0, top, 1, bottom)) for top, bottom in spans]

    def _part(self, left: float, top: float, right: float, bottom: float) -> Decoded:
        """Its sides are fractions of this box's."""
        first, second, third, fourth = np.array(self.box["corners"])
        corners = [
            (first + x * (second - first)) * (1 - y) + (fourth + x * (third - fourth)) * y
            for x, y in ((left, top), (right, top), (right, bottom), (left, bottom))
        ]
        return self.box | {"corners": np.round(corners).astype(int).tolist()}


def without_repeated_rows(parts: Sequence[Sequence[DetectedLine]]) -> list[DetectedLine]:
    """Of the parts of each box. A row of a tall one may have been detected on its own too."""
    whole = [each[0].box["corners"] for each in parts if len(each) == 1]
    rows = [row for each in parts if len(each) > 1 for row in each]
    shares = dict(zip(rows, covered_shares([row.box["corners"] for row in rows], whole)))
    return [line for each in parts for line in each if shares.get(line, 0) < 0.5]
