"""Recognition of one line, however long."""

from __future__ import annotations

import math
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.postprocessing import rounded
from oarlock.pipeline.postprocessing.text import Text
from oarlock.pipeline.preprocessing.resample import resize
from oarlock.pipeline.preprocessing.steps import PadLine, ResizeLine
from oarlock.pipeline.tasks.ocr.drafts import doubtful_steps, revised, squeezed_width
from oarlock.pipeline.tasks.ocr.windows import STRIDE, PlacedPath, stitched
from oarlock.pipeline.tasks.stages import Predictors, Stage

_OVERLAP = 4  # of two windows, in heights of the line
# A missed space spoils two words, but a false one inside a number changes its value.
_SPACE_BY_A_LETTER, _SPACE_ELSEWHERE = 0.2, 0.5


@dataclass(frozen=True)
class RecognizedText:
    """A line's characters in visual order. One may have a space added after it."""

    characters: list[str]
    places: Array  # from 0 at the line's left to 1 at its right
    scores: Array

    @property
    def text(self) -> str:
        return "".join(self.characters)

    @property
    def score(self) -> float:
        return rounded(self.scores.mean()) if self.characters else 0.0

    def part(self, start: int, stop: int, left: float, right: float) -> RecognizedText:
        """These characters, without spaces at the end, as a line between those two places."""
        characters = self.characters[start:stop]
        while characters[-1].isspace():
            characters.pop()
        characters[-1], stop = characters[-1].rstrip(" "), start + len(characters)
        places = (self.places[start:stop] - left) / (right - left)
        return RecognizedText(characters, places, self.scores[start:stop])


@dataclass(frozen=True)
class LineRecognizer:
    stage: Stage
    as_paddleocr: bool = False  # pad short lines, and take only the spaces on the best path
    rereader: Stage | None = None  # With it, `stage` is in int8 and reads squeezed lines.

    @property
    def _postprocessor(self) -> Text:
        assert self.stage.configuration is not None and isinstance(
            self.stage.configuration.postprocessor, Text
        )
        return self.stage.configuration.postprocessor

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset("".join(self._postprocessor.labels or ()).lower())

    def knows(self, character: str) -> bool:
        """Whether its dictionary has this character, in either case."""
        return character.lower() in self._known

    def __call__(self, predictors: Predictors, line: Array) -> RecognizedText:
        whole = self._best_path(predictors, line)
        path, starts = whole.path, whole.path.starts
        characters = self._postprocessor.spell(path.classes[starts])
        if not self.as_paddleocr:
            characters = _with_spaces(characters, starts, path.spaces)
        return RecognizedText(characters, whole.places[starts] / whole.right, path.scores[starts])

    def _best_path(self, predictors: Predictors, line: Array) -> PlacedPath:
        """A cheap draft where the model allows one. What it doubts is read as PaddleOCR would."""
        full, sizing = self.rereader or self.stage, self._sizing
        if sizing is None or self.as_paddleocr or sizing.widest <= sizing.size[1]:
            return self._read(predictors, full, line)
        height, padded = sizing.size
        width = math.ceil(height * line.shape[1] / line.shape[0])
        if self.rereader is None and width + STRIDE >= padded:
            return self._read(predictors, full, line)
        squeezed = squeezed_width(line, width, height) if self.rereader else width
        draft = self._read(predictors, self.stage, resize(line, (height, squeezed)), tight=True)
        draft = draft.stretched(width)
        doubts = doubtful_steps(draft.path, self._postprocessor, is_squeezed=squeezed < width)
        if draft.path.starts.size and not doubts.size:
            return draft
        if doubts.size and width > padded:
            pixels = resize(line, (height, width))

            def reread(left: int, right: int) -> PlacedPath:
                return self._run(predictors, full, pixels[:, left:right], left, tight=True)

            if revision := revised(draft, doubts, reread, height, sizing.widest):
                return revision
        return self._read(predictors, full, line)

    @cached_property
    def _sizing(self) -> ResizeLine | None:
        assert self.stage.configuration is not None
        return next((s for s in self.stage.configuration.steps if isinstance(s, ResizeLine)), None)

    def _read(
        self, predictors: Predictors, stage: Stage, line: Array, tight: bool = False
    ) -> PlacedPath:
        windows = self._windows(line)
        return stitched([self._run(predictors, stage, part, left, tight) for left, part in windows])

    def _windows(self, line: Array) -> list[tuple[int, Array]]:
        """Overlapping parts of a line that the model would otherwise crush, each with its left."""
        sizing = self._sizing
        if sizing is None or line.shape[1] * sizing.size[0] <= sizing.widest * line.shape[0]:
            return [(0, line)]
        height = sizing.size[0]
        width = math.ceil(height * line.shape[1] / line.shape[0])
        line = resize(line, (height, width))
        overlap = min(_OVERLAP * height, sizing.widest * 2 // 5)
        count = math.ceil((width - overlap) / max(sizing.widest - overlap - STRIDE, 1))
        advance = math.ceil((width - overlap) / count / STRIDE) * STRIDE
        lefts = range(0, width - overlap, advance)
        return [(left, line[:, left : left + advance + overlap]) for left in lefts]

    def _run(
        self, predictors: Predictors, stage: Stage, pixels: Array, left: int, tight: bool
    ) -> PlacedPath:
        """`tight` pixels are at the model's height already, and get one step of padding."""
        configuration = stage.configuration
        assert configuration is not None
        if tight:
            width = max(math.ceil(pixels.shape[1] / STRIDE + 1) * STRIDE, len(pixels))
            steps = [s for s in configuration.steps if not isinstance(s, ResizeLine | PadLine)]
            configuration = replace(configuration, steps=(*steps, PadLine(width)))
        outputs, frame = predictors.infer(stage, pixels, configuration)
        path = self._postprocessor.best_path(outputs)
        places = left + (np.arange(len(path.classes)) + 0.5) * frame.size[1] / len(path.classes)
        return PlacedPath(path, places, left, left + frame.extent[1])


def _with_spaces(characters: list[str], starts: Array, spaces: Array) -> list[str]:
    """Adds those whose probability is spread over several steps, at none of which it wins."""
    no_space = np.cumsum(np.log1p(-spaces.clip(0, 0.999), dtype=np.float64))
    chances = -np.expm1(no_space[starts[1:] - 1] - no_space[starts[:-1]])
    characters = list(characters)
    for i in np.flatnonzero(chances > _SPACE_BY_A_LETTER).tolist():
        pair = characters[i][-1:] + characters[i + 1][:1]
        is_by_a_letter = any(unicodedata.category(c) in ("Lu", "Ll") for c in pair)
        if " " not in pair and chances[i] > (0 if is_by_a_letter else _SPACE_ELSEWHERE):
            characters[i] += " "
    return characters
