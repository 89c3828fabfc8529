"""Chooses how a tensor is rounded, by the error that this causes in the layers that read it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oarlock.core.types import FLOAT32, Array
from oarlock.quantizer.headroom import find_headroom
from oarlock.quantizer.layers import WeightedLayer
from oarlock.quantizer.statistics import Statistics

LEVELS = 127
# How far channels are evened out. It is never fully, since a channel that was quiet in
# calibration needs room to be louder later.
_STRENGTHS = (0.25, 0.5, 0.75)
_QUIETEST = 1 / 256  # of the widest channel; narrower and constant ones count as this wide
_FEW_ROWS = 8  # These tell nothing of single channels, and twice as many tell widths to a half.
_WORTHWHILE = 0.8  # the share of the error that a further step in the run must get below
_CLIPS = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2)
_NARROWEST = 1e-20
_COMMON = 0.02  # the share of rows from which a repeated value is worth holding exactly


@dataclass(frozen=True, eq=False)
class Rounding:
    """x * gain + offset goes to int8, as whole steps from the zero point.

    The gain and the offset have a number for each channel, and the readers' weights undo them.
    """

    gain: Array
    offset: Array
    bound: float  # `LEVELS` steps
    zero_point: int
    spread: Array  # the least standard deviation that each channel is expected to reach

    @property
    def step(self) -> float:
        return self.bound / LEVELS

    @property
    def has_gain(self) -> bool:
        return bool((self.gain != 1).any())

    @property
    def has_offset(self) -> bool:
        return bool(self.offset.any())

    def rounded(self, rows: Array) -> Array:
        """What the readers get."""
        steps = np.rint((rows * self.gain + self.offset) / np.float32(self.step))
        held = np.clip(steps, -128 - self.zero_point, 127 - self.zero_point)
        return np.asarray(held * np.float32(self.step))

    def squared_errors(self, rows: Array) -> Array:
        """The mean for each channel."""
        gap = (self.rounded(rows) - self.offset) / self.gain - rows
        return np.asarray(np.square(gap, dtype=np.float64).mean(axis=0))


def choose_rounding(seen: Statistics, readers: Sequence[WeightedLayer]) -> Rounding:
    judge = _Judge(seen, readers)
    ones, zeros = np.ones_like(seen.low), np.zeros_like(seen.low)
    centers = [zeros]
    quietest = min(max(_QUIETEST, _FEW_ROWS / seen.row_count), 1)
    if seen.row_count > _FEW_ROWS and not any(layer.reads_padding for layer in readers):
        centers.append(judge.rows.mean(axis=0, dtype=np.float64))
    forms = []
    for center in centers:
        widths = np.maximum(judge.high - center, center - judge.low)
        widths = np.maximum(widths / (widths.max() or 1), quietest)
        forms += [(gain, center) for gain in (ones, *(widths**-power for power in _STRENGTHS))]

    def cost(form: tuple[Array, Array]) -> float:
        rounding = _spanning(judge, *form)
        error = judge.input_error(rounding) + judge.weight_error(rounding.gain)
        return error / _WORTHWHILE ** (rounding.has_gain + rounding.has_offset)

    gain, center = min(forms, key=cost)
    top = min((1, *_CLIPS), key=lambda n: judge.input_error(_spanning(judge, gain, center, 1, n)))
    options = [_spanning(judge, gain, center, bottom, top) for bottom in (1, *_CLIPS)]
    return _holding_modes(min(options, key=judge.input_error), seen.typical.rows)


def _holding_modes(rounding: Rounding, rows: Array) -> Rounding:
    """Lowers each gain a little, so that the channel's commonest value falls on a step.

    Padding and flat backgrounds repeat one value, whose errors add up where others' cancel.
    """
    if not rounding.has_gain or rounding.has_offset:
        return rounding
    gain = rounding.gain.copy()
    for channel, column in enumerate(rows.T):
        values, counts = np.unique(column[column != 0], return_counts=True)
        if counts.max(initial=0) > max(_COMMON * len(rows), 1):
            steps = abs(values[counts.argmax()]) * gain[channel] / rounding.step
            if steps >= 2:  # or it would cost the other values too much
                gain[channel] *= math.floor(steps) / steps
    return replace(rounding, gain=gain)


def _spanning(
    judge: _Judge, gain: Array, center: Array, bottom: float = 1, top: float = 1
) -> Rounding:
    """It spans these shares of what was seen below and above the center, and all the headroom."""
    kept = judge.headroom
    low = min((np.minimum((judge.low - center) * bottom, kept.low - center) * gain).min(), 0)
    high = max((np.maximum((judge.high - center) * top, kept.high - center) * gain).max(), 0)
    if high - low < _NARROWEST:  # Nothing varied, so there is only its size to go by.
        high = max(np.abs(center * gain).max(), 1)
        low = -high
    bound = float(np.float32((high - low) / 255 * LEVELS))
    step = bound / LEVELS
    # By whole steps, so that 0, which many activations give often, is held exactly.
    offset = np.rint(-center * gain / step) * step
    zero_point = -128 - round(low / step)
    return Rounding(gain.astype(FLOAT32), offset.astype(FLOAT32), bound, zero_point, kept.spread)


class _Judge:
    """Estimates squared errors at the readers' outputs, taking each as independent of the rest."""

    def __init__(self, seen: Statistics, readers: Sequence[WeightedLayer]) -> None:
        self.rows = seen.possible_rows
        self._extremes = np.concatenate([seen.lows.rows, seen.highs.rows])
        self._share_of_extremes = 2 * seen.share_of_extremes
        self._variances = self.rows.var(axis=0, dtype=np.float64)
        self._influence = np.zeros_like(self._variances)  # of each channel
        self._filters: list[tuple[Array, Array]] = []
        for layer in readers:
            filters = layer.filters
            energies = np.square(filters, dtype=np.float64).sum(axis=3)
            signals = (energies * self._variances.reshape(len(filters), 1, -1)).sum(axis=2)
            # A norm may follow, so each filter counts by its own size, unless it is nearly silent.
            importance = 1 / (signals + (np.median(signals) or signals.max() or 1))
            self._influence += (energies * importance[..., None]).sum(axis=1).ravel()
            self._filters.append((np.abs(filters).max(axis=3), importance * filters.shape[3]))
        has_perturbed = len(self.rows) > len(seen.typical.rows)
        self.headroom = kept = find_headroom(self.rows, np.sqrt(self._influence), has_perturbed)
        self.low, self.high = np.minimum(seen.low, kept.low), np.maximum(seen.high, kept.high)
        self._variances = np.maximum(self._variances, kept.spread**2)

    def input_error(self, rounding: Rounding) -> float:
        errors = rounding.squared_errors(self.rows)
        errors += rounding.squared_errors(self._extremes) * self._share_of_extremes
        return float(errors @ self._influence)

    def weight_error(self, gain: Array) -> float:
        """Only what varies counts, since the bias takes up the mean."""
        total = 0.0
        for peaks, importance in self._filters:
            groups = len(peaks)
            steps = (peaks / gain.reshape(groups, 1, -1)).max(axis=2).astype(np.float64) / LEVELS
            signals = (self._variances * gain**2).reshape(groups, -1).sum(axis=1, keepdims=True)
            total += float((steps**2 / 12 * signals * importance).sum())
        return total
