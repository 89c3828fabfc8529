"""How a job's models work together on one picture."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.columns import by_columns
from oarlock.pipeline.decode import Decoded
from oarlock.pipeline.decode.seals import straightened
from oarlock.pipeline.decode.table import with_text
from oarlock.pipeline.orientation import Orienter, lie_sideways, turned, turned_back
from oarlock.pipeline.stages import Predictors, Stage

Chain = Callable[[Predictors, Array], Decoded]

_END_WIDTH = 3  # in heights of the line
_FEW_LINES = 5  # too few to outvote the classifier's mistakes
_LOW_SCORE, _HIGH_SCORE = 0.8, 0.9
_NEARLY_ALL = 0.75
_TURN = "add a line classifier with another --then, or give --page-orientation"
_CHECK = "Check that it is legible, and that the recogniser and its labels are for its script"


@dataclass(frozen=True)
class OneModel:
    stage: Stage

    def __call__(self, predictors: Predictors, rgb: Array) -> Decoded:
        return predictors.decode(self.stage, rgb)


@dataclass(frozen=True)
class UprightFirst:
    """Turns the page as a classifier says, before another chain sees it."""

    orienter: Orienter
    chain: Chain

    def __call__(self, predictors: Predictors, rgb: Array) -> Decoded:
        turns = self.orienter.turns(predictors, rgb)
        upright = turned(rgb, turns)
        return turned_back(self.chain(predictors, upright), upright, turns)


@dataclass(frozen=True)
class _Line:
    box: Decoded
    pixels: Array
    is_upside_down: bool
    reading: Decoded | None = None


@dataclass(frozen=True)
class ReadText:
    """Finds a page's lines, turns them if there is a classifier, and reads them."""

    detector: Stage
    orienter: Orienter | None
    recogniser: Stage
    columns: bool = False

    def __call__(self, predictors: Predictors, rgb: Array) -> Decoded:
        lines = self._find(predictors, rgb)
        if self.orienter is None:
            return self._read_page(predictors, lines)
        if len(lines) <= _FEW_LINES:
            lines = predictors.for_each(self._read_line, lines)
        # A tall line is turned by a quarter as it is cut out.
        turns = int(lie_sideways([line.box for line in lines]))
        if sum(line.is_upside_down for line in lines) > len(lines) / 2:
            turns += 2
        if turns:  # Starting again gives just what the upright page would, in its order.
            rgb = turned(rgb, turns)
            lines = self._find(predictors, rgb)
        return turned_back(self._read_page(predictors, lines), rgb, turns)

    def _find(self, predictors: Predictors, rgb: Array) -> list[_Line]:
        def cut(predictors: Predictors, box: Decoded) -> _Line:
            pixels = straightened(rgb, box)
            turns = self.orienter.turns(predictors, _ends(pixels)) if self.orienter else 0
            return _Line(box, pixels, turns == 2)

        return predictors.for_each(cut, predictors.decode(self.detector, rgb)["lines"])

    def _read_page(self, predictors: Predictors, lines: Sequence[_Line]) -> Decoded:
        readings = list(map(_record, predictors.for_each(self._read_line, lines)))
        legible = [reading for reading in readings if reading["text"]]
        if self.columns:
            legible = by_columns(legible)
        page = {"text": "\n".join(line["text"] for line in legible), "lines": legible}
        if warning := _warning(readings, can_turn=self.orienter is not None):
            page["warning"] = warning
        return page

    def _read_line(self, predictors: Predictors, line: _Line) -> _Line:
        """The classifier errs both ways, so the recogniser has the last word on which is up."""
        if line.reading is not None:
            return line
        reading = predictors.decode(self.recogniser, line.pixels)
        if line.is_upside_down or (self.orienter and reading["score"] < _LOW_SCORE):
            other = predictors.decode(self.recogniser, np.rot90(line.pixels, 2))
            if other["score"] >= (reading["score"] if line.is_upside_down else _HIGH_SCORE):
                return replace(line, is_upside_down=True, reading=other)
        return replace(line, is_upside_down=False, reading=reading)


def _record(line: _Line) -> Decoded:
    assert line.reading is not None
    place = {key: value for key, value in line.box.items() if key != "score"}
    return {**line.reading, **place, "box_score": line.box["score"]}


@dataclass(frozen=True)
class ReadTable:
    """Finds a table's structure, and fills its cells with the lines that are read."""

    table: Stage
    reader: ReadText

    def __call__(self, predictors: Predictors, rgb: Array) -> Decoded:
        page = self.reader(predictors, rgb)
        turns = page.get("angle", 0) // 90
        upright = turned(rgb, turns)
        lines = turned_back(page, rgb, 4 - turns)["lines"] if turns else page["lines"]
        table = with_text(predictors.decode(self.table, upright), lines)
        return (turned_back(table, upright, turns) if turns else table) | page


def _ends(line: Array) -> Array:
    """A long line without its middle. Squeezed whole, it would leave the classifier to guess."""
    width = _END_WIDTH * len(line)
    return np.hstack([line[:, :width], line[:, -width:]]) if line.shape[1] > 2 * width else line


def _warning(lines: Sequence[Decoded], can_turn: bool) -> str | None:
    low = sum(line["score"] < _LOW_SCORE for line in lines)
    if lines and low >= _NEARLY_ALL * len(lines):
        cure = _CHECK if can_turn else f"If the page is upside down or on its side, {_TURN}"
        return f"{low} of {len(lines)} lines score below {_LOW_SCORE}. {cure}"
    if lie_sideways(lines) and not can_turn:
        return f"its lines run up or down, so their order may be wrong. To turn the page, {_TURN}"
    return None
