"""Recognition of one line, however long."""

from __future__ import annotations

import math
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.postprocessing import rounded
from oarlock.pipeline.postprocessing.text import BestPath, Text
from oarlock.pipeline.preprocessing.resample import resize
from oarlock.pipeline.preprocessing.steps import ResizeLine
from oarlock.pipeline.tasks.stages import Predictors, Stage

_OVERLAP = 4  # of two windows, in heights of the line
_STRIDE = 8  # pixels to a step in PP-OCR; windows that start on it agree on their steps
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
    greedy: bool = False  # take only the spaces on the best path, as PaddleOCR does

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
        windows = [self._run(predictors, pixels, left) for left, pixels in self._windows(line)]
        path, places = _stitched(windows)
        starts = path.starts
        characters = self._postprocessor.spell(path.classes[starts])
        if not self.greedy:
            characters = _with_spaces(characters, starts, path.spaces)
        return RecognizedText(characters, places[starts] / windows[-1].right, path.scores[starts])

    def _windows(self, line: Array) -> list[tuple[int, Array]]:
        """Overlapping parts of a line that the model would otherwise crush, each with its left."""
        assert self.stage.configuration is not None
        sizing = next(
            (s for s in self.stage.configuration.steps if isinstance(s, ResizeLine)), None
        )
        if sizing is None or line.shape[1] * sizing.size[0] <= sizing.widest * line.shape[0]:
            return [(0, line)]
        height = sizing.size[0]
        width = math.ceil(height * line.shape[1] / line.shape[0])
        line = resize(line, (height, width))
        overlap = min(_OVERLAP * height, sizing.widest * 2 // 5)
        count = math.ceil((width - overlap) / max(sizing.widest - overlap - _STRIDE, 1))
        advance = math.ceil((width - overlap) / count / _STRIDE) * _STRIDE
        lefts = range(0, width - overlap, advance)
        return [(left, line[:, left : left + advance + overlap]) for left in lefts]

    def _run(self, predictors: Predictors, pixels: Array, left: int) -> _Window:
        outputs, frame = predictors.infer(self.stage, pixels)
        path = self._postprocessor.best_path(outputs)
        places = left + (np.arange(len(path.classes)) + 0.5) * frame.size[1] / len(path.classes)
        return _Window(path, places, left, left + frame.extent[1])


@dataclass(frozen=True)
class _Window:
    path: BestPath
    places: Array  # of its steps, along the line
    left: int
    right: float


def _stitched(windows: list[_Window]) -> tuple[BestPath, Array]:
    """The whole line's path, and the places of its steps."""
    kept, start = [], 0
    for before, after in pairwise(windows):
        stop, next_start = _seam(before, after)
        kept.append([values[start:stop] for values in (*before.path, before.places)])
        start = next_start
    kept.append([values[start:] for values in (*windows[-1].path, windows[-1].places)])
    *path, places = map(np.concatenate, zip(*kept))
    return BestPath(*path), places


def _seam(before: _Window, after: _Window) -> tuple[int, int]:
    """The step of each window at which one takes over from the other.

    That is a character which both have in the same place, so none is lost or doubled.
    """
    middle, reach = (after.left + before.right) / 2, (before.right - after.left) / 3
    first, second = (
        [step for step in each.path.starts.tolist() if abs(each.places[step] - middle) < reach]
        for each in (before, after)
    )
    shared = [
        (2 * shift + abs(before.places[i] - middle), i, j)
        for i in first
        for j in second
        if before.path.classes[i] == after.path.classes[j]
        if (shift := abs(before.places[i] - after.places[j])) <= 1.5 * _STRIDE
    ]
    if shared:
        return min(shared)[1:]
    # Otherwise the place that is farthest from any character.
    taken = np.sort([middle - reach, *before.places[first], *after.places[second], middle + reach])
    widest = np.argmax(np.diff(taken))
    place = taken[widest : widest + 2].mean()
    return int(np.searchsorted(before.places, place)), int(np.searchsorted(after.places, place))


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
