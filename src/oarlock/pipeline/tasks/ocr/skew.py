"""A page's skew, from the outlines of its lines. Points are complex numbers, x + iy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from oarlock.core.types import Array

# The outline of a short line is level even when the page is not, so it only gives a start.
_TRIED = np.tan(np.radians(np.linspace(-3, 3, 61)))
_DOUBT = np.tan(np.radians(2))
_DRIFT = 0.3  # how far an outline may stray from its line, in heights
_BINS = 16  # to a line's height
_BELL = np.exp(-0.5 * np.linspace(-3, 3, 13) ** 2)  # how near two places must be to line up


def weighted_quantile(values: ArrayLike, weights: ArrayLike, share: float) -> float:
    order = np.argsort(values)
    running = np.cumsum(np.asarray(weights)[order])
    return float(np.asarray(values)[order[np.searchsorted(running, share * running[-1])]])


def leveled(outlines: Array) -> Array:
    """Rows of four corners, moved so that rows of text are level and margins are plumb."""
    along = outlines[:, 1] - outlines[:, 0]
    is_long = abs(along) >= abs(outlines[:, 3] - outlines[:, 0])
    if not is_long.any():
        return outlines
    angle = weighted_quantile(np.angle(along[is_long]), abs(along[is_long]) ** 2, 0.5)
    outlines = outlines * np.exp(-1j * angle)
    lines = outlines[is_long]
    height = max(float(np.median(abs(lines[:, 3] - lines[:, 0]))), 1)
    starts, ends = (lines[:, 0] + lines[:, 3]) / 2 / height, lines[:, 1:3].mean(axis=1) / height
    # A photograph may be sheared, so the two slopes are found apart.
    lean = _best_slope([(edge.real, -edge.imag) for edge in (starts, ends)], 0, _DOUBT)
    middles = (starts + ends) / 2
    lengths = abs(ends - starts)
    doubt = min(_DRIFT / max(weighted_quantile(lengths, lengths, 0.7), 1), _DOUBT)
    slope = _best_slope([(middles.imag, middles.real)], lean * doubt / _DOUBT / 2, doubt)
    return np.asarray(outlines + lean * outlines.imag - 1j * slope * outlines.real)


def _best_slope(places: Sequence[tuple[Array, Array]], expected: float, doubt: float) -> float:
    """The slope at which most pairs of points line up. Each array pair is across, then along."""
    scores = sum(_pairs(across - _TRIED[:, None] * along) for across, along in places)
    # A slope that moves prices by a whole row lines up almost as many as the right one.
    return float(_TRIED[np.argmax((scores + 0.1) * np.exp(-(((_TRIED - expected) / doubt) ** 2)))])


def _pairs(places: Array) -> Array:
    """For each row of places, how many pairs of them line up."""
    bins = np.sort(((places - places.min(axis=1, keepdims=True)) * _BINS + 0.5).astype(int))
    # All rows go on one axis, with long gaps closed up to just beyond the bell's reach.
    reach = len(_BELL) // 2
    gaps = np.diff(bins, prepend=-reach - 1).clip(max=reach + 1)
    packed = gaps.cumsum().reshape(bins.shape)
    near = np.convolve(np.bincount(packed.ravel()), _BELL)[reach:]
    return np.asarray(near[packed].sum(axis=1) - bins.shape[1])
