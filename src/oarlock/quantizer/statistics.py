"""An activation's calibration statistics, in constant memory."""

from __future__ import annotations

import numpy as np

from oarlock.core.types import FLOAT32, Array

_ROWS = 512
_EXTREME_ROWS = 64
_MOST_EXCESS = 4  # times the samples' largest value


class Reservoir:
    """A uniform random sample of the rows that it is offered."""

    def __init__(self, capacity: int, width: int) -> None:
        self._rows = np.zeros((capacity, width), FLOAT32)
        self._tickets = np.full(capacity, np.inf)  # The lowest ones stay.
        self._random = np.random.default_rng(0)

    def offer(self, rows: Array) -> None:
        """`rows` may have several axes before the last."""
        capacity, count = len(self._tickets), rows.size // rows.shape[-1]
        places = self._random.choice(count, min(count, capacity), replace=False)
        tickets = np.sort(self._random.random(len(places)))
        slots = np.argsort(-self._tickets, kind="stable")[: len(places)]
        wins = tickets < self._tickets[slots]
        self._tickets[slots[wins]] = tickets[wins]
        self._rows[slots[wins]] = rows[np.unravel_index(places[wins], rows.shape[:-1])]

    @property
    def rows(self) -> Array:
        return np.asarray(self._rows[np.isfinite(self._tickets)])


class Statistics:
    """A row holds all the channels at one pixel or token."""

    def __init__(self, channels: int, axis: int) -> None:
        self.low, self.high = np.full(channels, np.inf), np.full(channels, -np.inf)
        self.typical = Reservoir(_ROWS, channels)
        self._perturbed = Reservoir(_ROWS, channels)
        # Each sample's extremes, which are too rare for the typical rows to show.
        self.lows, self.highs = (Reservoir(_EXTREME_ROWS, channels) for _ in range(2))
        self.shape: tuple[int, ...] = ()  # of the last sample
        self._axis, self._samples, self.row_count = axis, 0, 0
        self._largest = 0.0  # in the samples themselves

    def observe(self, x: Array) -> None:
        if not x.size:
            return
        self._keep_extremes(x)
        self.typical.offer(np.moveaxis(x, self._axis, -1))
        self.shape = x.shape
        self._samples += 1
        self.row_count += x.size // len(self.low)
        self._largest = float(np.abs([self.low, self.high]).max())

    def observe_perturbed(self, x: Array) -> None:
        """Call it after the samples. Activations may explode on a copy, so they are clipped."""
        if x.size and not self.is_empty and np.isfinite(x).all():
            x = x.clip(-_MOST_EXCESS * self._largest, _MOST_EXCESS * self._largest)
            self._keep_extremes(x)
            self._perturbed.offer(np.moveaxis(x, self._axis, -1))

    def _keep_extremes(self, x: Array) -> None:
        others = tuple(axis for axis in range(x.ndim) if axis != self._axis)
        low, high = x.min(others), x.max(others)
        self.low, self.high = np.minimum(self.low, low), np.maximum(self.high, high)
        self.lows.offer(low[None])
        self.highs.offer(high[None])

    @property
    def possible_rows(self) -> Array:
        """The typical ones, and those of the perturbed copies."""
        return np.concatenate([self.typical.rows, self._perturbed.rows])

    @property
    def is_empty(self) -> bool:
        return not self.row_count

    @property
    def is_finite(self) -> bool:
        return self.is_empty or bool(np.isfinite([self.low, self.high]).all())

    @property
    def share_of_extremes(self) -> float:
        """How often a row holds its sample's extreme of a given channel."""
        return self._samples / self.row_count
