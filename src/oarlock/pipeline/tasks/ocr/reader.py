"""From a page to its text: detection, turning, recognition and order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.direction import in_logical_order, runs_right_to_left
from oarlock.pipeline.inputs.page import Page
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.seals import straightened
from oarlock.pipeline.postprocessing.text_boxes import TALL, cut_out
from oarlock.pipeline.tasks.ocr.bridges import gutter_crossings
from oarlock.pipeline.tasks.ocr.detection import covered_shares
from oarlock.pipeline.tasks.ocr.doubts import LOW_SCORE, warning_for
from oarlock.pipeline.tasks.ocr.font_check import FontCheck
from oarlock.pipeline.tasks.ocr.lines import DetectedLine, without_repeated_rows
from oarlock.pipeline.tasks.ocr.order import Order, in_reading_order
from oarlock.pipeline.tasks.ocr.recognition import LineRecognizer
from oarlock.pipeline.tasks.ocr.vertical import is_vertical_writing
from oarlock.pipeline.tasks.ocr.words import find_words
from oarlock.pipeline.tasks.orientation import Orienter, lie_sideways, turned_back, turned_page
from oarlock.pipeline.tasks.stages import Predictors

_END_WIDTH = 3  # in heights of the line
_FEW_LINES = 5  # too few to outvote the classifier's mistakes
_HIGH_SCORE = 0.9
_ONE_CHARACTER = 3  # height over width, up to which a tall box may hold a digit that stands upright


@dataclass(frozen=True)
class ReadText:
    """Finds a page's lines, turns them if there is a classifier, and recognizes them."""

    detect: Callable[[Predictors, Array], list[Decoded]]
    orienter: Orienter | None
    recognizer: LineRecognizer
    check_fonts: FontCheck
    order: Order = "auto"
    words: bool = False
    min_score: float = 0
    loosening: float = 1  # the height of what is cut out, over that of a line's box

    def __call__(self, predictors: Predictors, page: Page) -> Decoded:
        page = self.check_fonts(predictors, page)
        if page.layer is not None:
            if page.layer.rest is None:
                return self._with_angle(self._read_page(predictors, page, []))
            page = replace(page, rgb=page.layer.rest, layer=None)
        lines = self._find(predictors, page)
        if self.orienter is None or len(page.lines) > len(lines):
            return self._with_angle(self._read_page(predictors, page, lines))
        if len(lines) <= _FEW_LINES:
            lines = self._read(predictors, page.rgb, lines)
        # A tall line is turned by a quarter as it is cut out.
        turns = int(lie_sideways([line.box for line in lines]))
        if sum(line.is_upside_down for line in lines) > len(lines) / 2:
            turns += 2
        if turns % 2:
            turns -= self._is_vertical(predictors, page.rgb, lines)
        if turns:  # Starting again gives just what the upright page would, in its order.
            page = turned_page(page, turns)
            lines = self._find(predictors, page)
        return turned_back(self._read_page(predictors, page, lines), page.rgb, turns)

    def _is_vertical(self, predictors: Predictors, rgb: Array, lines: list[DetectedLine]) -> bool:
        def read_line(pixels: Array) -> Decoded:
            reading = self.recognizer(predictors, pixels)
            return {"text": reading.text, "score": reading.score}

        longest = sorted(lines, key=lambda line: -line.tallness)[:2]
        words = [
            word
            for line in self._read(predictors, rgb, longest)
            if line.reading and line.reading.text and "outline" not in line.box
            for word in find_words(line.reading, rgb, line.corners_as_read, None)
        ]
        return is_vertical_writing(rgb, words, read_line)

    def _with_angle(self, result: Decoded) -> Decoded:
        return result if self.orienter is None else result | {"angle": 0}

    def _find(self, predictors: Predictors, page: Page) -> list[DetectedLine]:
        boxes = self.detect(predictors, page.rgb)
        if page.lines:
            shares = covered_shares(*([each["corners"] for each in b] for b in (boxes, page.lines)))
            boxes = [box for box, share in zip(boxes, shares) if share < 0.3]
        if (orienter := self.orienter) is None or not boxes:
            return [DetectedLine(box) for box in boxes]

        def classify(predictors: Predictors, box: Decoded) -> DetectedLine:
            return DetectedLine(
                box, orienter.turns(predictors, _ends(straightened(page.rgb, box))) == 2
            )

        return predictors.for_each(classify, boxes)

    def _read(
        self, predictors: Predictors, rgb: Array, lines: Sequence[DetectedLine]
    ) -> list[DetectedLine]:
        if not lines:
            return []
        is_sideways = lie_sideways([line.box for line in lines])

        def read(predictors: Predictors, line: DetectedLine) -> list[DetectedLine]:
            if line.reading is not None:
                return [line]
            pixels = line.pixels(rgb, self.loosening)
            whole = self._read_either_way_up(predictors, line, pixels)
            if line.tallness < TALL or is_sideways or "outline" in line.box:
                return [whole]
            return self._read_as_figures(predictors, rgb, whole, np.rot90(pixels, -1)) or [whole]

        return without_repeated_rows(predictors.for_each(read, lines, _length))

    def _read_either_way_up(
        self, predictors: Predictors, line: DetectedLine, pixels: Array
    ) -> DetectedLine:
        """A classifier errs both ways, so the recognizer has the last word on which is up."""
        reading = self.recognizer(predictors, pixels)
        may_be_turned = self.orienter is not None or line.tallness > _ONE_CHARACTER
        if line.is_upside_down or (may_be_turned and reading.score < LOW_SCORE):
            other = self.recognizer(predictors, np.rot90(pixels, 2))
            if other.score >= (reading.score if line.is_upside_down else _HIGH_SCORE):
                return DetectedLine(line.box, True, other)
        return DetectedLine(line.box, False, reading)

    def _read_as_figures(
        self, predictors: Predictors, rgb: Array, line: DetectedLine, upright: Array
    ) -> list[DetectedLine]:
        """A tall box may be no vertical line, but one upright digit, or a column of a table."""
        if line.tallness <= _ONE_CHARACTER:
            reading = self.recognizer(predictors, upright)
            if len(reading.text.strip()) == 1 and reading.score >= _HIGH_SCORE:
                return [DetectedLine(line.box, reading=reading, stands_upright=True)]
        assert line.reading is not None
        if line.reading.score >= _HIGH_SCORE and any(map(str.isalpha, line.reading.text)):
            return []
        rows = []
        for row in line.cut_into_rows(upright):
            reading = self.recognizer(predictors, cut_out(rgb, row.box["corners"], turn_tall=False))
            if reading.score < _HIGH_SCORE or not any(map(str.isdigit, reading.text)):
                return []
            rows.append(DetectedLine(row.box, reading=reading, stands_upright=True))
        return rows if len(rows) > 1 else []

    def _read_page(
        self, predictors: Predictors, page: Page, lines: Sequence[DetectedLine]
    ) -> Decoded:
        lines = _split_at_gutters(page.rgb, self._read(predictors, page.rgb, lines))
        records = [line.record() for line in lines]
        is_right_to_left = runs_right_to_left(record["text"] for record in records)
        legible = []
        for line, record in zip(lines, records):
            record["text"] = in_logical_order(record["text"], is_right_to_left)
            if record["text"] and record["score"] >= self.min_score:
                legible.append(record)
                if self.words and line.reading:
                    corners = line.corners_as_read
                    record["words"] = find_words(line.reading, page.rgb, corners, is_right_to_left)
        legible += page.lines
        if not any("outline" in record for record in legible):  # a seal's lines form no rows
            runs_upward = sum(line.is_upside_down for line in lines) > len(lines) / 2
            turns = (3 if runs_upward else 1) if lie_sideways(legible) else 0
            legible = in_reading_order(legible, self.order, turns)
        result = {"text": "\n".join(line["text"] for line in legible), "lines": legible}

        def read_upside_down(record: Decoded) -> Decoded:
            reading = self.recognizer(predictors, np.rot90(straightened(page.rgb, record), 2))
            return record | {"text": reading.text, "score": reading.score}

        warning = warning_for(records, None if self.orienter else read_upside_down)
        # Beside a PDF's own text, a few poor lines are only the marks of a chart or a logo.
        if warning and len(records) >= len(page.lines):
            result["warning"] = warning
        return result


def _length(line: DetectedLine) -> float:
    """In its own heights, which is what recognition's time follows."""
    return max(line.tallness, 1 / line.tallness)


def _split_at_gutters(rgb: Array, lines: list[DetectedLine]) -> list[DetectedLine]:
    plain = [line for line in lines if line.runs_across and line.reading]
    if not plain:
        return lines
    outlines = np.array([line.box["corners"] for line in plain]) @ (1, 1j)
    readings = [line.reading for line in plain if line.reading]
    found = gutter_crossings(outlines, readings, lambda n: straightened(rgb, plain[n].box))
    crossings = dict(zip(plain, found))
    return [part for line in lines for part in line.cut_before(crossings.get(line, []))]


def _ends(line: Array) -> Array:
    """A long line without its middle. Squeezed whole, it would leave the classifier to guess."""
    width = _END_WIDTH * len(line)
    return np.hstack([line[:, :width], line[:, -width:]]) if line.shape[1] > 2 * width else line
