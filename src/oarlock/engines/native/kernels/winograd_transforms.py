"""The transforms of Winograd's minimal filtering, for 3 taps and tiles of side 2, 3 or 4."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from oarlock.engines.native.codegen.elements import F32
from oarlock.engines.native.codegen.terms import Term

# By the side of a tile: the filter's transform in whole numbers, and what they are divided by.
FILTER_TRANSFORMS = {
    2: (np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]), 2),
    3: (np.array([[3, 0, 0], [-3, -3, -3], [-1, 1, -1], [1, 2, 4], [0, 0, 6]]), 6),
    4: (np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]), 24),
}
LAST_ROW_FACTOR = 4  # Integers leave it out of the large transform's last row, until the end.


def forward(d: Sequence[Term]) -> list[Term]:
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


def backward(m: Sequence[Term]) -> list[Term]:
    plus, minus = m[1] + m[2], m[1] - m[2]
    if len(m) == 4:
        return [m[0] + plus, minus - m[3]]
    if len(m) == 5:
        return [m[0] + plus + m[3], m[3].fma(2, minus), m[3].fma(4, plus) + m[4]]
    u, v = m[3] + m[4], m[3] - m[4]
    last = m[5] if m[5].element == F32 else m[5] * LAST_ROW_FACTOR
    return [m[0] + plus + u, v.fma(2, minus), u.fma(4, plus), v.fma(8, minus) + last]


def divided(total: Term, side: int) -> Term:
    """An integer sum, which may have wrapped around, by the factor that the transforms left."""
    if total.element == F32:
        return total
    twos, odd = factors(side)
    return (total * pow(odd, -1, 2**32)) >> twos


def factors(side: int) -> tuple[int, int]:
    """That factor, as a power of two's exponent and an odd number."""
    factor = FILTER_TRANSFORMS[side][1] ** 2
    twos = (factor & -factor).bit_length() - 1
    return twos, factor >> twos


def on_columns(
    transform: Callable[[Sequence[Term]], list[Term]], side: int, load: Callable[[int, int], Term]
) -> list[tuple[Term, ...]]:
    return list(zip(*(transform([load(y, x) for y in range(side)]) for x in range(side))))
