"""The transforms of Winograd's minimal filtering, for 3 taps and tiles of side 2, 3 or 4."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from oarlock.core.types import Array
from oarlock.engines.native.codegen.elements import F32
from oarlock.engines.native.codegen.terms import Term

# By the side of a tile: the filter's transform in whole numbers, and what they are divided by.
_FILTER_TRANSFORMS = {
    2: (np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]), 2),
    3: (np.array([[3, 0, 0], [-3, -3, -3], [-1, 1, -1], [1, 2, 4], [0, 0, 6]]), 6),
    4: (np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]), 24),
}
_LAST_ROW_FACTOR = 4  # It is left out of the large transform's last row, until the end.
# Integers take the large tile at the points 0, ±1 and ±2. Floats lose half as much at these.
_NEAR, _FAR = 0.75, 1.5


def filter_transform(side: int, is_integer: bool) -> Array:
    """[place, tap]"""
    transform, divisor = _FILTER_TRANSFORMS[side]
    if is_integer:
        return np.concatenate([transform[:5], transform[5:] // _LAST_ROW_FACTOR])
    if side < 4:
        return np.asarray(transform / divisor)
    points = [0, _NEAR, -_NEAR, _FAR, -_FAR]
    gains = [1, _NEAR, _NEAR, _FAR**2, _FAR**2]  # Each spares `backward` a multiplication.
    rows = [
        gain * np.array([1, x, x * x]) / math.prod(x - other for other in points if other != x)
        for x, gain in zip(points, gains)
    ]
    return np.array([*rows, [0, 0, 1]])


def forward(d: Sequence[Term]) -> list[Term]:
    """The input transform along one axis."""
    if len(d) == 4:
        return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]
    if len(d) == 5:
        e, f = d[3] - d[1], d[3] - d[2]
        return [
            (d[0] - d[2]).fma(2, e),
            d[1].fma(-2, f),
            (d[1] - d[2]).fma(2, f),
            e,
            e.fma(-2, d[4] - d[2]),
        ]
    if d[0].element == F32:
        return _forward_floats(d)
    a, b = d[2].fma(-4, d[4]), d[1].fma(-4, d[3])
    c, e = d[4] - d[2], d[3] - d[1]
    return [
        (d[0] - d[2]).fma(4, c),
        a + b,
        a - b,
        e.fma(2, c),
        e.fma(-2, c),
        e.fma(-4, d[5] - d[3]),
    ]


def _forward_floats(d: Sequence[Term]) -> list[Term]:
    near, far = _NEAR**2, _FAR**2
    first, last = (d[n].fma(near * far, d[n + 2].fma(-near - far, d[n + 4])) for n in (0, 1))
    pairs = []
    for point, other_squared in (_NEAR, far), (_FAR, near):
        even, odd = d[2].fma(-other_squared, d[4]), d[1].fma(-other_squared, d[3])
        pairs += [odd.fma(point, even), odd.fma(-point, even)]
    return [first, *pairs, last]


def backward(m: Sequence[Term]) -> list[Term]:
    """The output transform along one axis."""
    plus, minus = m[1] + m[2], m[1] - m[2]
    if len(m) == 4:
        return [m[0] + plus, minus - m[3]]
    if len(m) == 5:
        return [m[0] + plus + m[3], m[3].fma(2, minus), m[3].fma(4, plus) + m[4]]
    u, v = m[3] + m[4], m[3] - m[4]
    if u.element == F32:
        return [
            u.fma(1 / _FAR**2, plus.fma(1 / _NEAR, m[0])),
            v.fma(1 / _FAR, minus),
            plus.fma(_NEAR, u),
            v.fma(_FAR, minus.fma(_NEAR**2, m[5])),
        ]
    last = m[5] * _LAST_ROW_FACTOR
    return [m[0] + plus + u, v.fma(2, minus), u.fma(4, plus), v.fma(8, minus) + last]


def divided(total: Term, side: int) -> Term:
    """Divide an int32 sum, which may have wrapped, by the transforms' scale factor."""
    if total.element == F32:
        return total
    twos, odd = factors(side)
    return (total * pow(odd, -1, 2**32)) >> twos


def factors(side: int) -> tuple[int, int]:
    """The integer transforms' scale factor, as an exponent of two and an odd number."""
    factor = _FILTER_TRANSFORMS[side][1] ** 2
    twos = (factor & -factor).bit_length() - 1
    return twos, factor >> twos


def on_columns(
    transform: Callable[[Sequence[Term]], list[Term]], side: int, load: Callable[[int, int], Term]
) -> list[tuple[Term, ...]]:
    return list(zip(*(transform([load(y, x) for y in range(side)]) for x in range(side))))
