"""A cheap first reading of a line: how narrow it may be, what in it is doubtful, and its repair."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.extras import require_opencv
from oarlock.pipeline.postprocessing.text import BestPath, Text
from oarlock.pipeline.tasks.ocr.windows import STRIDE, PlacedPath, joined

# Pixels from one stroke to the next. That leaves a Latin letter nearly the two steps in which CTC
# tells a double letter from a single one, and keeps the strokes of dense Chinese apart.
_STROKE_PITCH = 10
_NARROWEST = 0.65
_SHORT = 4  # heights of the line; it has too few strokes to measure
_BLURRED = 14  # pixels; in a lower line, strokes run together and cannot be counted

_SURE_CHARACTER, _SURE_BLANK = 0.8, 0.6
_DIGIT_STEPS = 1.9  # A more crowded number may lose a repeated digit, and show no doubt.
_SPACE_IN_NUMBER = 0.02  # Or it may lose the space that parts it from the next.
_NUMBER = re.compile(r"\d{3,}")

# In heights of the line: from a doubt to a landmark, and from there to the edge of the window.
_CONTEXT, _MARGIN = 0.6, 0.6
_DRIFT = 0.5  # between two readings of one character
_MOST_REREAD = 0.7  # of a line; beyond it, the whole is as cheap


def squeezed_width(line: Array, width: int, height: int) -> int:
    """For a line that is `width` wide at the model's `height`, by the density of its strokes."""
    if width < _SHORT * height or len(line) < _BLURRED:
        return width
    cv2 = require_opencv("reading lines of text")
    rows = line[np.linspace(0.3 * len(line), 0.7 * len(line), 7).astype(int)]
    _, ink = cv2.threshold(cv2.cvtColor(rows, cv2.COLOR_RGB2GRAY), 0, 1, cv2.THRESH_OTSU)
    strokes = np.count_nonzero(ink[:, 1:] != ink[:, :-1], axis=1).max() / 2
    return int(min(max(strokes * _STROKE_PITCH, _NARROWEST * width), width))


def doubtful_steps(path: BestPath, text: Text, is_squeezed: bool) -> Array:
    # A blank that might be a space is no doubt, since spaces are weighed over the whole gap.
    is_doubtful = (path.classes == 0) & (path.scores + path.spaces < _SURE_BLANK)
    starts = path.starts
    if not starts.size:
        return np.flatnonzero(is_doubtful)
    is_doubtful[starts] = (_peaks(path) < _SURE_CHARACTER) & (path.scores != path.spaces)[starts]
    if is_squeezed:
        letters = "".join(each[:1] or " " for each in text.spell(path.classes[starts]))
        for number in _NUMBER.finditer(letters):
            steps = starts[slice(*number.span())]
            may_be_two = path.spaces[steps[0] : steps[-1]].sum() > _SPACE_IN_NUMBER
            if may_be_two or np.diff(steps).mean() < _DIGIT_STEPS:
                is_doubtful[steps] = True
    return np.flatnonzero(is_doubtful)


def revised(
    draft: PlacedPath,
    doubts: Array,
    reread: Callable[[int, int], PlacedPath],
    height: int,
    widest: int,
) -> PlacedPath | None:
    """The draft, with a second reading between two landmarks around each doubt.

    A landmark is a character that both readings must have, so none is lost or doubled at the seam.
    Gives None if the whole line had better be read again.
    """
    spans = list(_between_landmarks(draft, doubts, height))
    windows = [_window(draft, first, last, height) for first, last in spans]
    widths = [right - left for left, right in windows]
    if sum(widths) > _MOST_REREAD * draft.right or max(widths) > widest:
        return None
    parts, start = [], 0
    for (first, last), window in zip(spans, windows):
        second = reread(*window)
        begin = 0 if first is None else _same_character(second, draft, first, height)
        end = len(second.places) if last is None else _same_character(second, draft, last, height)
        if begin is None or end is None or begin > end:
            return None
        old, new = draft.steps(first or 0, last), second.steps(begin, end)
        parts += [draft.steps(start, first or 0), old if _is_surer(old.path, new.path) else new]
        start = len(draft.places) if last is None else last
    return joined([*parts, draft.steps(start, None)])


def _is_surer(draft: BestPath, second: BestPath) -> bool:
    """Of as many characters. A window has less context, which rare Chinese characters need."""
    if len(draft.starts) != len(second.starts) or not len(draft.starts):
        return False
    return bool(_peaks(draft).prod() > _peaks(second).prod())


def _peaks(path: BestPath) -> Array:
    """Each character's highest probability."""
    return np.maximum.reduceat(path.scores * (path.classes != 0), path.starts)


def _between_landmarks(
    draft: PlacedPath, doubts: Array, height: int
) -> Iterator[tuple[int | None, int | None]]:
    """The steps of the landmarks around each group of doubts. None is the line's end."""
    path, places, starts = draft.path, draft.places, draft.path.starts
    classes = path.classes[starts]
    is_landmark = (np.diff(classes, prepend=-1) != 0) & (np.diff(classes, append=-1) != 0)
    is_landmark &= path.scores[starts] != path.spaces[starts]
    is_landmark &= np.abs(places[starts, None] - places[doubts]).min(axis=1) >= _CONTEXT * height
    landmarks: list[int | None] = [None, *starts[is_landmark].tolist(), None]
    gaps = np.unique(np.searchsorted(starts[is_landmark], doubts)).tolist()
    first = landmarks[gaps[0]]
    for gap, following in pairwise(gaps):
        last, next_first = landmarks[gap + 1], landmarks[following]
        if places[next_first] - places[last] > 2 * _MARGIN * height:
            yield first, last
            first = next_first
    yield first, landmarks[gaps[-1] + 1]


def _window(draft: PlacedPath, first: int | None, last: int | None, height: int) -> tuple[int, int]:
    left = 0 if first is None else max(draft.places[first] - _MARGIN * height, 0)
    right = draft.right if last is None else min(draft.places[last] + _MARGIN * height, draft.right)
    return int(left) // STRIDE * STRIDE, round(right)


def _same_character(second: PlacedPath, draft: PlacedPath, step: int, height: int) -> int | None:
    """The step at which the second reading has the character that the draft has at `step`."""
    starts = second.path.starts
    is_near = np.abs(second.places[starts] - draft.places[step]) <= _DRIFT * height
    found = starts[is_near & (second.path.classes[starts] == draft.path.classes[step])]
    return int(found[0]) if len(found) == 1 else None
