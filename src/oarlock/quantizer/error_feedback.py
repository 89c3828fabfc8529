"""Rounds weights one input channel at a time with error feedback, as GPTQ does.

Where input channels are correlated, later weights compensate for earlier rounding errors.
"""

from __future__ import annotations

import numpy as np

from oarlock.core.types import FLOAT32, FLOAT64, Array
from oarlock.passes.qdq import LEVELS

_LEAST_DAMPING = 0.01
_BLOCK = 256  # channels that compensate for each other


def round_filters(filters: Array, rows: Array, spread: Array) -> Array:
    """`filters` are [group, filter, channel, tap] in units of their scales.

    `rows` sample the input. Each channel is given a standard deviation of at least `spread`, or a
    constant one would absorb all the errors.
    """
    groups, count, channels, taps = filters.shape
    if groups > 1 or channels % 2:  # Runtimes pair these up in other ways.
        return np.asarray(np.rint(filters))
    wanted = filters[0].swapaxes(0, 1).reshape(channels, -1).astype(FLOAT32)
    blocks = [slice(start, start + _BLOCK) for start in range(0, channels, _BLOCK)]
    rounded = np.concatenate([_round_block(wanted[b], rows[:, b], spread[b]) for b in blocks])
    return rounded.reshape(channels, count, taps).swapaxes(0, 1)[None]


def _round_block(wanted: Array, rows: Array, spread: Array) -> Array:
    """`wanted` has a row for each channel. Each pair of neighbors sums to at most 128."""
    centered = rows - rows.mean(axis=0, dtype=FLOAT64)
    sizes = np.sqrt(np.maximum(np.square(centered).sum(axis=0), len(rows) * spread**2))
    sizes = np.maximum(sizes, 1e-3 * (sizes.max() or 1))
    correlation = (centered / sizes).T @ (centered / sizes)
    np.fill_diagonal(correlation, 1)
    # The fewer the rows, the noisier their covariance.
    damping = max(len(sizes) / len(rows), _LEAST_DAMPING)
    covariance = (correlation + damping * np.eye(len(sizes))) * np.outer(sizes, sizes)
    # Row j says how the later channels best compensate for an error in channel j.
    shares = np.linalg.cholesky(np.linalg.inv(covariance)).T
    shares = (shares / np.diag(shares)[:, None]).astype(FLOAT32)
    rounded, errors = np.empty_like(wanted), np.empty_like(wanted)
    for channel in range(len(wanted)):
        target = wanted[channel] - shares[:channel, channel] @ errors[:channel]
        before = rounded[channel - 1] if channel % 2 else 0
        low, high = np.maximum(-128 - before, -LEVELS), np.minimum(128 - before, LEVELS)
        rounded[channel] = np.clip(np.rint(target), low, high)
        errors[channel] = target - rounded[channel]
    return rounded
