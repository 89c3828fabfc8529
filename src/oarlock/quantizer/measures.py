"""Task-specific measures of how far a model's outputs are from float32's."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from oarlock.core.ctc import character_starts
from oarlock.core.types import FLOAT64, Array
from oarlock.quantizer import probability_change

Outputs = Sequence[Array]
Tally = tuple[float, float]  # an error's numerator and denominator
Pairs = Iterable[tuple[Outputs, Outputs]]  # int8's, then float32's

_NOT_FINITE = 1e9  # the error of NaN or infinity, as a number that JSON and a plot can hold
_TEXT_PIXEL = 0.3  # the probability from which PaddleOCR takes a pixel for text
_SURE, _LIKELY = 0.5, 0.4  # An object with the first score must be matched by one with the second.
_LEGIBLE = 0.8  # the probability of a character that is read, not guessed
_SAME_OBJECT = 0.5  # intersection over union


@dataclass(frozen=True)
class Measure:
    """`tally` counts the predictions that differ. `change` sums how far probabilities move."""

    task: str | None
    meaning: str  # of its error
    default_limit: float
    fits: Callable[[Array], bool]  # whether a first output has the task's form
    tally: Callable[[Outputs, Outputs], Tally] | None = None
    change: Callable[[Array, Array], Tally] | None = None  # of the first output
    # A model is unsure of perturbed samples, so quantization moves its results further on them.
    change_limits: tuple[float, float] = (0.05, 0.15)  # on the test samples, and on perturbed ones
    counts_trials: bool = False  # whether its errors are independent, unlike those of pixels

    def error(self, pairs: Pairs) -> float:
        return self.compare(pairs).error

    def compare(self, pairs: Pairs) -> Difference:
        if self.tally is None or self.change is None:
            error = relative_error(pairs)
            return Difference(error, error, 0)
        sums = np.zeros((2, 2))
        for got, expected in pairs:
            if _count(~np.isfinite(got[0])) > _count(~np.isfinite(expected[0])):
                return Difference(_NOT_FINITE, _NOT_FINITE, 0)
            sums += self.tally(got, expected), self.change(got[0], expected[0])
        error, change = (sums[:, 0] / np.maximum(sums[:, 1], 1)).tolist()
        return Difference(error, change, int(sums[0, 1]))

    def has_evidence(self, expected: Outputs) -> bool:
        """Whether these outputs hold anything of the kind that it counts."""
        return self.tally is None or self.tally(expected, expected)[1] > 0


class Difference(NamedTuple):
    error: float
    change: float  # in probabilities, as a share of them; with no task, the error again
    whole: int  # the error's denominator


def relative_error(pairs: Pairs) -> float:
    """The worst output's relative L2 error. For integers, the share that differ."""
    sums: dict[int, Array] = {}
    powers = {}
    for got, expected in pairs:
        for index, (x, y) in enumerate(zip(got, expected)):
            sums[index] = sums.get(index, np.zeros(2)) + _gap(x, y)
            powers[index] = 0.5 if y.dtype.kind in "fc" else 1
    shares = ((wrong / (whole or 1)) ** powers[index] for index, (wrong, whole) in sums.items())
    return float(min(max(shares, default=0), _NOT_FINITE))


def _gap(got: Array, expected: Array) -> Tally:
    if expected.dtype.kind not in "fc":
        return _differing(got, expected)
    finite = np.isfinite(expected)
    size = _energy(expected[finite])
    if got.shape != expected.shape:
        return size or 1, size or 1
    gap = _energy(got[finite] - expected[finite])
    return math.inf if math.isnan(gap) else gap, size


def _energy(x: Array) -> float:
    return float(np.square(np.abs(x), dtype=FLOAT64).sum())


def _count(truths: Array) -> int:
    return int(np.count_nonzero(truths))


def _differing(got: Array, expected: Array) -> Tally:
    if got.shape != expected.shape:
        return (max(got.size, expected.size),) * 2
    return _count(got != expected), expected.size


def _classes(got: Outputs, expected: Outputs) -> Tally:
    return _differing(got[0].argmax(axis=1), expected[0].argmax(axis=1))


def _mask(got: Outputs, expected: Outputs) -> Tally:
    """The commonest class is taken for background, which would hide the loss of a small object."""
    ours, theirs = (
        x[0].argmax(axis=1) if x[0].dtype.kind == "f" else x[0] for x in (got, expected)
    )
    classes, counts = np.unique(theirs, return_counts=True)
    background = classes[counts.argmax()]
    marked = (ours != background) | (theirs != background)
    return _count(ours != theirs), _count(marked)


def _mask_change(got: Array, expected: Array) -> Tally:
    """An integer mask has no probabilities, so its pixels are counted instead."""
    return (
        probability_change.of_mask(got, expected)
        if got.dtype.kind == "f"
        else _mask([got], [expected])
    )


def _text_boxes(got: Outputs, expected: Outputs) -> Tally:
    ours, theirs = got[0] > _TEXT_PIXEL, expected[0] > _TEXT_PIXEL
    return _count(ours ^ theirs), _count(ours | theirs)


def _text(got: Outputs, expected: Outputs) -> Tally:
    ours, theirs = ([_characters(line) for line in x[0]] for x in (got, expected))
    return sum(map(Levenshtein.distance, ours, theirs)), sum(map(len, theirs))


def is_legible(outputs: Outputs) -> bool:
    """Whether a recognizer is sure of any character. In a whole page it guesses at one or two."""
    return bool(probability_change.probabilities(outputs[0], 2)[..., 1:].max(initial=0) > _LEGIBLE)


def _characters(scores: Array) -> list[int]:
    """Without spaces, the last class, at the ends: a margin may be read as one."""
    best = scores.argmax(axis=1)
    read: list[int] = best[character_starts(best)].tolist()
    inked = [place for place, index in enumerate(read) if index != scores.shape[1] - 1]
    return read[inked[0] : inked[-1] + 1] if inked else read


def _objects(got: Outputs, expected: Outputs) -> Tally:
    ours, theirs = (x[0] if x[0].size > 1 else np.zeros((0, 6)) for x in (got, expected))
    lost, sure = _unmatched(theirs, ours)
    invented, _ = _unmatched(ours, theirs)
    return lost + invented, sure + invented


def _unmatched(rows: Array, others: Array) -> Tally:
    """Counts the confident objects that `others` lack. A row is a class, a score and corners."""
    rows = rows[(rows[:, 0] >= 0) & (rows[:, 1] > _SURE)]
    others = others[others[:, 1] > _LIKELY]
    (low, high), (other_low, other_high) = _extents(rows), _extents(others)
    shared = np.minimum(high[:, None], other_high) - np.maximum(low[:, None], other_low)
    common = shared.clip(0).prod(axis=2)
    union = (high - low).prod(axis=1)[:, None] + (other_high - other_low).prod(axis=1) - common
    matches = (common >= _SAME_OBJECT * union) & (rows[:, :1] == others[:, 0])
    return _count(~matches.any(axis=1)), len(rows)


def _extents(rows: Array) -> tuple[Array, Array]:
    corners = rows[:, 2:].reshape(len(rows), rows.shape[1] // 2 - 1, 2)
    return corners.min(axis=1), corners.max(axis=1)


def _is_real(x: Array, rank: int) -> bool:
    return x.dtype.kind == "f" and x.ndim == rank and x.size > 0


RELATIVE = Measure(None, "relative error", 0.05, lambda x: True)
MEASURES = {
    "classes": Measure(
        "classes",
        "share of classes that differ",
        0.01,
        lambda x: _is_real(x, 2) and x.shape[1] > 1,
        _classes,
        probability_change.of_classes,
        change_limits=(0.02, 0.05),
        counts_trials=True,
    ),
    "text": Measure(
        "text",
        "share of characters that differ",
        0.005,
        lambda x: _is_real(x, 3),
        _text,
        probability_change.of_text,
        change_limits=(0.08, 0.15),  # Probability also moves between a character's steps.
        counts_trials=True,
    ),
    "text-boxes": Measure(
        "text-boxes",
        "share of the text's area that differs",
        0.05,
        lambda x: _is_real(x, 4) and x.shape[1] == 1,
        _text_boxes,
        probability_change.of_text_boxes,
    ),
    "mask": Measure(
        "mask",
        "share of the masks' area that differs",
        0.05,
        lambda x: (_is_real(x, 4) and x.shape[1] > 1) or (x.dtype.kind in "iu" and x.ndim > 2),
        _mask,
        _mask_change,
    ),
    "objects": Measure(
        "objects",
        "share of objects that are lost or new",
        0.02,
        lambda x: x.dtype.kind == "f" and x.ndim == 2 and (x.size <= 1 or x.shape[1] in (6, 10)),
        _objects,
        probability_change.of_objects,
        counts_trials=True,
    ),
}


def evident_task(outputs: Outputs) -> str | None:
    """The task, if the outputs' shapes and values make it unambiguous."""
    first = outputs[0]
    if len(outputs) == 2 and MEASURES["objects"].fits(first):
        counts = outputs[1]
        return "objects" if counts.dtype.kind == "i" and counts.sum() == len(first) else None
    if len(outputs) > 1 or first.dtype.kind != "f" or not first.size:
        return "mask" if len(outputs) == 1 and first.size and MEASURES["mask"].fits(first) else None
    if not 0 <= first.min() <= first.max() <= 1 or first.ndim not in (2, 3, 4):
        return None
    axis = 2 if first.ndim == 3 else 1
    if first.shape[axis] == 1:  # A detector's map is mostly near 0 or 1, unlike an image.
        is_map = first.ndim == 4 and np.median(np.minimum(first, 1 - first)) < 1e-3
        return "text-boxes" if is_map else None
    if not np.allclose(first.sum(axis), 1, atol=1e-3):
        return None
    if first.ndim == 3:  # CTC gives mostly blanks.
        return "text" if np.bincount(first.argmax(axis).ravel()).argmax() == 0 else None
    return "classes" if first.ndim == 2 else "mask"
