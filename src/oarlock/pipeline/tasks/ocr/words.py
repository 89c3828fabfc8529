"""A line's words and their places, from the CTC steps at which its characters were read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.direction import in_logical_order, words_in_logical_order
from oarlock.pipeline.extras import require_opencv
from oarlock.pipeline.postprocessing import Decoded, rounded
from oarlock.pipeline.tasks.ocr.recognition import RecognizedText
from oarlock.pipeline.text import word_spans

# In heights of the line.
_REACH = 0.55  # the most from a word's first or last CTC step to its edge
_LEAST_REACH = 0.1
_EDGE = 0.2  # of the top and the bottom, where other lines and rules may reach in


class _WordSpan(NamedTuple):
    text: str
    score: float
    first: float  # the places of its first and last characters, in pixels along the line
    last: float


def find_words(
    reading: RecognizedText, pixels: Array, corners: Array, is_right_to_left: bool | None
) -> list[Decoded]:
    """`pixels` are the line as it was read, and `corners` start at their top left.

    A step tells only roughly where a character is, so the ink settles the edges. Each word is as
    high as its line.
    """
    height, width = pixels.shape[:2]
    places = reading.places * width
    spans = [
        _WordSpan(
            "".join(reading.characters[start:stop]).strip(),
            rounded(reading.scores[start:stop].mean()),
            places[start],
            places[stop - 1],
        )
        for start, stop in word_spans(reading.characters)
    ]
    edges = np.array(list(_edges(spans, _inked_columns(pixels), height))).reshape(-1, 2, 1) / width
    tops = corners[0] + edges * (corners[1] - corners[0])
    bottoms = corners[3] + edges * (corners[2] - corners[3])
    boxes = np.rint(np.hstack([tops, bottoms[:, ::-1]])).astype(int).tolist()
    words = [
        {"text": span.text, "score": span.score, "corners": box} for span, box in zip(spans, boxes)
    ]
    return words_in_logical_order(words, in_logical_order(reading.text, is_right_to_left))


def _inked_columns(pixels: Array) -> Array:
    cv2 = require_opencv("finding words")
    gray = cv2.cvtColor(np.ascontiguousarray(pixels), cv2.COLOR_RGB2GRAY)
    _, light = cv2.threshold(gray, 0, 1, cv2.THRESH_OTSU)
    margin = int(_EDGE * len(gray))
    paper = round((light[[0, -1]].mean() + light.mean()) / 2)
    ink = light[margin : len(gray) - margin] != paper
    return np.asarray(ink[ink.mean(axis=1) < 0.9].any(axis=0))  # without an underline


def _edges(spans: Sequence[_WordSpan], inked: Array, height: int) -> Iterator[tuple[float, float]]:
    if not spans:
        return
    cuts = [_cut(inked, before.last, after.first) for before, after in pairwise(spans)]
    for span, low, high in zip(spans, [0, *cuts], [*cuts, len(inked)]):
        low, high = max(low, span.first - _REACH * height), min(high, span.last + _REACH * height)
        start = int(max(low, 0))
        ink = start + np.flatnonzero(inked[start : int(np.ceil(high))])
        if len(ink):
            low, high = ink[0], ink[-1] + 1
        slack = max(2 * _LEAST_REACH * height - (high - low), 0) / 2
        yield max(low - slack, 0), min(high + slack, len(inked))


def _cut(inked: Array, left: float, right: float) -> float:
    """Between two characters: in the widest blank, for which being near the middle also counts."""
    start, middle = max(int(left), 0), (left + right) / 2
    blank = ~inked[start : int(right) + 1]
    runs = start + np.flatnonzero(np.diff(blank, prepend=False, append=False)).reshape(-1, 2)
    if not len(runs):
        return middle
    centers = runs.mean(axis=1)
    return float(centers[np.argmax(np.diff(runs)[:, 0] - abs(centers - middle) / 4)])
