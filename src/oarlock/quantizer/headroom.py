"""The range that each channel keeps, whether or not calibration filled it.

A channel may be small by the model's design, or only because the samples lack what it responds to.
Its weights tell which: a channel that is always small needs large ones to matter.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from oarlock.core.types import FLOAT64, Array

_STRONG = 0.9  # the quantile of the channels' effects that any of them may reach
# Ranges are stretched by this. Rows of perturbed copies have brought a margin of their own.
_STRETCH, _STRETCH_IF_PERTURBED = 4 / 3, 1.15
_SPREAD = 0.1  # of a channel's room


@dataclass(frozen=True, eq=False)
class Headroom:
    """Every field is per channel."""

    low: Array
    high: Array
    spread: Array  # the least standard deviation to assume


def find_headroom(rows: Array, weight_norms: Array, has_perturbed: bool) -> Headroom:
    """Each channel may grow until it moves the layer's result as much as the strong ones do."""
    low, high = rows.min(axis=0).astype(FLOAT64), rows.max(axis=0).astype(FLOAT64)
    middle = float(np.median(rows))
    reaches = np.maximum(high - middle, middle - low)
    effect = np.quantile(reaches * weight_norms, _STRONG)
    # No weight reads some channels, so nothing depends on their range.
    room = np.divide(effect, weight_norms, out=np.zeros_like(low), where=weight_norms > 0)
    room = np.minimum(room, reaches.max())
    low = np.minimum(low, np.maximum(middle - room, low.min()))
    high = np.maximum(high, np.minimum(middle + room, high.max()))
    stretch = _STRETCH_IF_PERTURBED if has_perturbed else _STRETCH
    low, high = (middle + (end - middle) * stretch for end in (low, high))
    return Headroom(low, high, room * _SPREAD)
