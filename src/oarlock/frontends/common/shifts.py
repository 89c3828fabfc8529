"""Bit shifts, as multiplications and divisions."""

from __future__ import annotations

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import INT64


def shifted_bits(g: Builder, x: Value, y: Value, is_left: bool, keeps_sign: bool = True) -> Value:
    """A negative shift is one by the whole width."""
    width = 8 * x.dtype.itemsize
    places = g.cast(y, INT64)
    places = g.where(g.apply("less", places, 0), width, g.apply("min", places, width))
    powers = np.array([1 << n for n in range(width)] + [0], np.uint64).astype(x.dtype)
    if is_left:
        return g.mul(x, g.gather(g.constant(powers), places))
    # The first place is shifted apart, because the largest power of two does not fit a signed type.
    halved = g.apply("floor_div", x, 2)
    if not keeps_sign:
        halved = g.apply("and", halved, int(np.iinfo(x.dtype).max))
    divisors = np.array([1, *powers[:-2], np.iinfo(x.dtype).max], x.dtype)
    rest = g.apply("floor_div", halved, g.gather(g.constant(divisors), places))
    rest = g.where(g.apply("equal", places, width), g.apply("sign", g.apply("min", rest, 0)), rest)
    return g.where(g.apply("equal", places, 0), x, rest)
