"""How the back end rounds to float16, and how it quantizes filters."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from oarlock.core.types import Array

INT8_RANGE = 127
# The default capacities that the driver assumes for a board.
_FILTER_CAPACITY = 2048
_FILTER_ALIGNMENT = 16


def round_half_away(x: Array) -> Array:
    rounded: Array = np.copysign(np.floor(np.abs(x.astype(np.float64)) + 0.5), x)
    return rounded


def half_toward_zero(values: Any) -> Array:
    """The host's table conversion, used for biases, multipliers and depthwise weights."""
    x = np.asarray(values, np.float32)
    with np.errstate(over="ignore"):
        nearest = x.astype(np.float16)
    overshot = (np.abs(nearest) > np.abs(x)) & (np.abs(x) < 2**16)
    return np.where(overshot, np.nextafter(nearest, np.float16(0)), nearest)


def half_ties_away(values: Any) -> Array:
    """The host's bit-shift conversion, used for pooling reciprocals and leaky slopes.

    The result stays float32: the real conversion gives nonsense outside float16's normal range,
    where this one keeps the same eleven bits.
    """
    mantissa, exponent = np.frexp(np.asarray(values, np.float32))
    return np.asarray(np.ldexp(round_half_away(mantissa * 2**11), exponent - 11), np.float32)


def filters_per_block(filter_size: int) -> int:
    """How many filters of that many weights the device holds at once; 0 if they are too large."""
    return min(_FILTER_CAPACITY, _FILTER_CAPACITY // -(-filter_size // 16) * _FILTER_ALIGNMENT)


class Filters(NamedTuple):
    """A filter's real weights are about `weights * step * multiplier`."""

    weights: Array  # int8
    step: Array  # float32: the largest magnitude in the filter's block, over 127
    multiplier: Array  # float16: the filter's own range as a share of its block's


def quantize_filters(weights: Array, groups: int = 1) -> Filters:
    """Each filter has its own range, but no less than a quarter of the largest in its block."""
    own = np.abs(weights).reshape(groups, len(weights) // groups, -1).max(axis=2)
    size = filters_per_block(weights[0].size)
    starts = np.arange(0, own.shape[1], size)
    block = np.maximum.reduceat(own, starts, axis=1).repeat(size, axis=1)[:, : own.shape[1]].ravel()
    block = np.where(block == 0, 1, block)
    ranges = np.maximum(own.ravel(), block / 4)
    scaled = weights.astype(np.float64) * INT8_RANGE / ranges.reshape(-1, *[1] * (weights.ndim - 1))
    step = (block / INT8_RANGE).astype(np.float32)
    return Filters(round_half_away(scaled).astype(np.int8), step, half_toward_zero(ranges / block))
