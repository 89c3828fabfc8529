"""How far a task's probabilities move. It shows on a few samples, before predictions change.

Each function gives the probability that has moved, and the whole that it is a share of. For a
classifier, that share is the total variation distance. Backgrounds and blanks do not count.
"""

from __future__ import annotations

import numpy as np

from oarlock.core.types import FLOAT32, FLOAT64, Array

_FAINT = 0.3  # Objects that score less come and go with a detector's own threshold.


def probabilities(scores: Array, axis: int) -> Array:
    """Logits get their softmax."""
    if 0 <= scores.min() <= scores.max() <= 1.001:
        return scores
    scores = np.nan_to_num(scores.astype(FLOAT32))
    powers = np.exp(scores - scores.max(axis, keepdims=True))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


def _moved(got: Array, expected: Array) -> tuple[float, float]:
    moved, ours, theirs = (np.abs(x).sum(dtype=FLOAT64) for x in (got - expected, got, expected))
    return float(moved / 2), float((ours + theirs) / 2)


def of_classes(got: Array, expected: Array) -> tuple[float, float]:
    return _moved(probabilities(got, 1), probabilities(expected, 1))


def of_text(got: Array, expected: Array) -> tuple[float, float]:
    return _moved(probabilities(got, 2)[..., 1:], probabilities(expected, 2)[..., 1:])


def of_text_boxes(got: Array, expected: Array) -> tuple[float, float]:
    return _moved(np.nan_to_num(got).clip(0, 1), np.nan_to_num(expected).clip(0, 1))


def of_mask(got: Array, expected: Array) -> tuple[float, float]:
    ours, theirs = probabilities(got, 1), probabilities(expected, 1)
    background = theirs.sum(axis=(0, 2, 3)).argmax()
    return _moved(np.delete(ours, background, 1), np.delete(theirs, background, 1))


def of_objects(got: Array, expected: Array) -> tuple[float, float]:
    """Scores are paired by rank, since the boxes of equal scores come in any order."""
    scores = [
        np.sort(x[x[:, 0] >= 0, 1])[::-1] if x.size > 1 else x[:0, 0] for x in (got, expected)
    ]
    count = max(np.count_nonzero(x > _FAINT) for x in scores)
    ours, theirs = (
        np.concatenate([x, np.full(count, _FAINT)])[:count].clip(_FAINT) for x in scores
    )
    return _moved(ours, theirs)
