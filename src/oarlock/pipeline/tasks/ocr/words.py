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
from oarlock.pipeline.postprocessing.text_boxes import cut_out
from oarlock.pipeline.tasks.ocr.recognition import RecognizedText
from oarlock.pipeline.text import is_unspaced, word_spans

# In heights of the line.
_REACH = 0.8  # the most from a word's first or last CTC step to its edge
_LEAST_REACH, _GAP = 0.1, 0.1
_EDGE = 0.08  # of the top and the bottom, where other lines and rules may reach in
_GROWTH = 0.25
_MARGINS = 0.05, 0.2  # above and below the ink, in its height
_RULE = 0.9  # of a row's pixels, from which its ink is an underline


class _WordSpan(NamedTuple):
    text: str
    score: float
    first: float  # the places of its first and last characters, in pixels along the line
    last: float


def find_words(
    reading: RecognizedText, rgb: Array, corners: Array, is_right_to_left: bool | None
) -> list[Decoded]:
    """`corners` are the line's on the page `rgb`, from the top left of its text.

    A step tells only roughly where a character is, so the ink settles the edges. The words of a
    line are equally high.
    """
    sides = corners[[3, 2]] - corners[:2]
    # A detector's box often cuts off the tips of the letters.
    corners = corners + _GROWTH * np.vstack([-sides, sides[::-1]])
    ink = _ink(cut_out(rgb, corners.tolist(), turn_tall=False))
    rows, width = ink.shape
    height = rows / (1 + 2 * _GROWTH)
    top, bottom = _inked_rows(ink, _GROWTH * height)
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
    edge = int((_GROWTH + _EDGE) * height)
    band = ink[max(top, edge) : min(bottom, rows - edge)]
    columns = band[band.mean(axis=1) < _RULE].any(axis=0)
    edges = np.array(list(_edges(spans, columns, height))).reshape(-1, 2, 1) / width
    upper = corners[0] + edges * (corners[1] - corners[0])
    down = corners[3] + edges * (corners[2] - corners[3]) - upper
    # Within these margins around the ink, the line's own top and bottom stand.
    least, most = np.multiply(_MARGINS, bottom - top)
    first = np.clip(_GROWTH * height, top - most, top - least)
    last = np.clip(rows - _GROWTH * height, bottom + least, bottom + most)
    points = np.hstack([upper + down * first / rows, (upper + down * last / rows)[:, ::-1]])
    boxes = np.rint(points).astype(int).clip(0, rgb.shape[1::-1]).tolist()
    words = [
        {"text": span.text, "score": span.score, "corners": box} for span, box in zip(spans, boxes)
    ]
    return words_in_logical_order(words, in_logical_order(reading.text, is_right_to_left))


def blanks_between(pixels: Array, places: Array) -> Array:
    """How much of a line has no ink from each of these places to the next, in its heights."""
    height, width = pixels.shape[:2]
    edge = round(_EDGE * height)
    band = _ink(pixels)[edge : height - edge]
    blanks = np.cumsum(~band[band.mean(axis=1) < _RULE].any(axis=0))
    return np.asarray(np.diff(blanks.take((places * width).astype(int), mode="clip")) / height)


def _ink(pixels: Array) -> Array:
    cv2 = require_opencv("finding words")
    gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    level, light = cv2.threshold(gray, 0, 1, cv2.THRESH_OTSU)
    is_paper_light = light[[0, -1]].mean() + light.mean() > 1
    paper = cv2.mean(gray, light if is_paper_light else 1 - light)[0]
    level += (paper - level) / 4  # Thin strokes are faint.
    return np.asarray(gray <= level if is_paper_light else gray > level)


def _inked_rows(ink: Array, growth: float) -> tuple[int, int]:
    """The line's own. Ink that goes on past the rows added by `growth` is another line's."""
    shares, rows = ink.mean(axis=1), len(ink)
    runs = np.flatnonzero(np.diff(shares > shares.max() / 50, prepend=False, append=False))
    own = [
        run for run in runs.reshape(-1, 2).tolist() if run[1] > 0.4 * rows and run[0] < 0.6 * rows
    ]
    top, bottom = (own[0][0], own[-1][1]) if own else (0, rows)
    return top or int(growth), bottom if bottom < rows else rows - int(growth)


def _edges(
    spans: Sequence[_WordSpan], inked: Array, height: float
) -> Iterator[tuple[float, float]]:
    if not spans:
        return
    cuts = [_cut(inked, before, after) for before, after in pairwise(spans)]
    # Words with a space between them never touch, even on a ground that shows no blank.
    gaps = np.array([_GAP * height * (not _is_unspaced_pair(*pair)) for pair in pairwise(spans)])
    for span, low, high in zip(spans, [0, *(cuts + gaps)], [*(cuts - gaps), len(inked)]):
        low, high = max(low, span.first - _REACH * height), min(high, span.last + _REACH * height)
        start = int(max(low, 0))
        ink = start + np.flatnonzero(inked[start : int(np.ceil(high))])
        if len(ink):
            low, high = max(ink[0] - 0.4, low), min(ink[-1] + 1.4, high)  # faint edges are no ink
        slack = max(2 * _LEAST_REACH * height - (high - low), 0) / 2
        yield max(low - slack, 0), min(high + slack, len(inked))


def _is_unspaced_pair(before: _WordSpan, after: _WordSpan) -> bool:
    return is_unspaced(before.text[-1]) and is_unspaced(after.text[0])


def _cut(inked: Array, before: _WordSpan, after: _WordSpan) -> float:
    """In a blank between them that is wide, and near the middle."""
    left, right = before.last, after.first
    # A Chinese character may have a wider blank inside it than beside it.
    pull = 1 if _is_unspaced_pair(before, after) else 0.25
    start, middle = max(int(left), 0), (left + right) / 2
    blank = ~inked[start : int(right) + 1]
    runs = start + np.flatnonzero(np.diff(blank, prepend=False, append=False)).reshape(-1, 2)
    if not len(runs):
        return middle
    centers = runs.mean(axis=1)
    return float(centers[np.argmax(np.diff(runs)[:, 0] - pull * abs(centers - middle))])
