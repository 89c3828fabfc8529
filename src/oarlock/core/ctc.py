"""Greedy (best-path) decoding of a CTC recognizer's output."""

from __future__ import annotations

import numpy as np

from oarlock.core.types import Array


def character_starts(best_classes: Array) -> Array:
    """The steps at which a character begins: not the blank, which is class 0, and no repeat."""
    is_start = best_classes != 0
    is_start[1:] &= best_classes[1:] != best_classes[:-1]
    return np.flatnonzero(is_start)
