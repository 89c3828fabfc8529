"""Chooses an activation's scale, zero point, gains and offsets, by the error in its readers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oarlock.core.types import FLOAT32, Array
from oarlock.passes.qdq import LEVELS, InputQuantization
from oarlock.passes.weighted_layers import WeightedLayer
from oarlock.quantizer.headroom import find_headroom
from oarlock.quantizer.statistics import Statistics

# Smoothing exponents. None is 1, since a channel that was narrow in calibration needs room to grow.
_STRENGTHS = (0.25, 0.5, 0.75)
_NARROWEST_SHARE = 1 / 256  # of the widest channel; narrower and constant ones count as this wide
_FEW_ROWS = 8  # With n rows, no channel counts as narrower than this / n of the widest.
_WORTHWHILE = 0.8  # A gain or an offset costs time, so it must cut the error to this share.
_CLIPS = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2)
_NARROWEST = 1e-20
_COMMON = 0.02  # the share of rows from which a repeated value is worth holding exactly


def choose_quantization(
    seen: Statistics, readers: Sequence[WeightedLayer]
) -> tuple[InputQuantization, Array]:
    """Also returns the least standard deviation to expect of each channel, after its gain."""
    estimator = _ErrorEstimator(seen, readers)
    ones, zeros = np.ones_like(seen.low), np.zeros_like(seen.low)
    centers = [zeros]
    narrowest = min(max(_NARROWEST_SHARE, _FEW_ROWS / seen.row_count), 1)
    if seen.row_count > _FEW_ROWS and not any(layer.reads_padding for layer in readers):
        centers.append(estimator.rows.mean(axis=0, dtype=np.float64))
    forms = []
    for center in centers:
        widths = np.maximum(estimator.high - center, center - estimator.low)
        widths = np.maximum(widths / (widths.max() or 1), narrowest)
        forms += [(gain, center) for gain in (ones, *(widths**-power for power in _STRENGTHS))]

    def cost(form: tuple[Array, Array]) -> float:
        quantization = _spanning(estimator, *form)
        error = estimator.input_error(quantization) + estimator.weight_error(quantization.gain)
        return error / _WORTHWHILE ** (quantization.has_gain + quantization.has_offset)

    gain, center = min(forms, key=cost)
    top = min(
        (1, *_CLIPS), key=lambda n: estimator.input_error(_spanning(estimator, gain, center, 1, n))
    )
    options = [_spanning(estimator, gain, center, bottom, top) for bottom in (1, *_CLIPS)]
    best = _with_exact_modes(min(options, key=estimator.input_error), seen.typical.rows)
    return best, estimator.headroom.spread * best.gain


def _with_exact_modes(quantization: InputQuantization, rows: Array) -> InputQuantization:
    """Lowers each gain a little, so that the channel's commonest value is exactly representable.

    Padding and flat backgrounds repeat one value, whose errors add up where others' cancel.
    """
    if not quantization.has_gain or quantization.has_offset:
        return quantization
    gain = quantization.gain.copy()
    for channel, column in enumerate(rows.T):
        values, counts = np.unique(column[column != 0], return_counts=True)
        if counts.max(initial=0) > max(_COMMON * len(rows), 1):
            steps = abs(values[counts.argmax()]) * gain[channel] / quantization.step
            if steps >= 2:  # or it would cost the other values too much
                gain[channel] *= math.floor(steps) / steps
    return replace(quantization, gain=gain)


def _spanning(
    estimator: _ErrorEstimator, gain: Array, center: Array, bottom: float = 1, top: float = 1
) -> InputQuantization:
    """Covers all the headroom, and the shares `bottom` and `top` of the observed range."""
    kept = estimator.headroom
    low = min((np.minimum((estimator.low - center) * bottom, kept.low - center) * gain).min(), 0)
    high = max((np.maximum((estimator.high - center) * top, kept.high - center) * gain).max(), 0)
    if high - low < _NARROWEST:  # Nothing varied, so there is only its size to go by.
        high = max(np.abs(center * gain).max(), 1)
        low = -high
    bound = float(np.float32((high - low) / 255 * LEVELS))
    step = bound / LEVELS
    # By whole steps, so that 0, which many activations give often, is held exactly.
    offset = np.rint(-center * gain / step) * step
    zero_point = -128 - round(low / step)
    return InputQuantization(gain.astype(FLOAT32), offset.astype(FLOAT32), bound, zero_point)


def _squared_errors(quantization: InputQuantization, rows: Array) -> Array:
    """The mean squared quantization error of each channel."""
    gap = (quantization.applied(rows) - quantization.offset) / quantization.gain - rows
    return np.asarray(np.square(gap, dtype=np.float64).mean(axis=0))


class _ErrorEstimator:
    """Estimates squared errors at the readers' outputs, assuming independent channels."""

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

    def input_error(self, quantization: InputQuantization) -> float:
        errors = _squared_errors(quantization, self.rows)
        errors += _squared_errors(quantization, self._extremes) * self._share_of_extremes
        return float(errors @ self._influence)

    def weight_error(self, gain: Array) -> float:
        """Only the input's variance counts, since bias correction removes the mean error."""
        total = 0.0
        for peaks, importance in self._filters:
            groups = len(peaks)
            steps = (peaks / gain.reshape(groups, 1, -1)).max(axis=2).astype(np.float64) / LEVELS
            signals = (self._variances * gain**2).reshape(groups, -1).sum(axis=1, keepdims=True)
            total += float((steps**2 / 12 * signals * importance).sum())
        return total
