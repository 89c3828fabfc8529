"""Division with a remainder, powers and sines. For float32 they work in float64 where need be."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import cast

from oarlock.engines.native.codegen.elements import F32, F64, I32, I64
from oarlock.engines.native.codegen.flow import Flow
from oarlock.engines.native.codegen.terms import Term

_ROUNDER = 1.5 * 2**52  # adding it rounds to an integer, which then sits in the low bits
_ROOT_OF_HALF = 0x3FE6A09E667F3BCD  # its bits
# A float32 quotient has up to 277 bits. Those of one step, times a divisor, are exact in float64.
_STEP_BITS, _STEPS = 24, 12
# 1 / 2π in parts of 28 bits, so that a float32 times any of them is exact in float64.
_TURN_DIGITS = ("28BE60D", "B939105", "4A7F09D", "5F47D4D", "377036D", "8A5664F", "10E4107")
_TURN_PARTS = [int(digits, 16) / 2 ** (28 * n) for n, digits in enumerate(_TURN_DIGITS, 1)]
_LARGE_ANGLE = 1024


def quotient(x: Term, y: Term) -> Term:
    """Of integers, truncated. Dividing by 0 or the lowest integer by -1 must not trap."""
    is_safe = y.differs(0) & y.differs(-1)
    return is_safe.select(x.binary("sdiv", is_safe.select(y, 1)), x * y)


def remainder(x: Term, y: Term) -> Term:
    return x - quotient(x, y) * y


def floored_quotient(x: Term, y: Term) -> Term:
    truncated = quotient(x, y)
    return _is_opposite(x - truncated * y, y).select(truncated - 1, truncated)


def modulo(x: Term, y: Term) -> Term:
    rest = remainder(x, y)
    return _is_opposite(rest, y).select(rest + y, rest)


def _is_opposite(rest: Term, y: Term) -> Term:
    return rest.differs(0) & (rest < 0).differs(y < 0)


def float_remainder(x: Term, y: Term) -> Term:
    rest, divisor = (each.intrinsic("fabs").to(F64) for each in (x, y))
    for step in reversed(range(_STEPS)):
        multiple = divisor * 2.0 ** (step * _STEP_BITS)
        times = (rest / multiple).intrinsic("floor")
        rest = times.equals(0).select(rest, rest - times * multiple)
    return rest.to(F32).intrinsic("copysign", x)


def float_modulo(x: Term, y: Term) -> Term:
    rest = float_remainder(x, y)
    return _is_opposite(rest, y).select(rest + y, rest).intrinsic("copysign", y)


def power(x: Term, y: Term) -> Term:
    size = x.intrinsic("fabs")
    exponent = size.equals(1).select(0, y.to(F64) * _log2(size.to(F64)))
    result = _exp2(exponent.at_least(-200).at_most(200)).to(F32)
    is_whole = y.intrinsic("floor").equals(y)
    is_odd = is_whole & (y * 0.5).intrinsic("floor").differs(y * 0.5)
    result = (is_odd & (x.bits_as(I32) < 0)).select(-result, result)
    has_no_root = (x < 0) & (x > -math.inf) & ~is_whole
    return y.equals(0).select(1, has_no_root.select(math.nan, result))


def sine(x: Term, more_turns: float = 0) -> Term:
    """Only large angles need all the digits of π, so those are behind a branch."""

    def turns_by(parts: list[float]) -> Term:
        return reduce(Term.__add__, (_fraction(wide * part) for part in parts))

    wide, is_large = x.to(F64), x.intrinsic("fabs") > _LARGE_ANGLE
    turns = [turns_by(_TURN_PARTS[:2])]
    is_any_large = is_large.across_lanes(Term.__or__).lane(0) if x.lanes else is_large
    with cast(Flow, x.listing).when(is_any_large, turns):
        turns[0] = is_large.select(turns[0] + turns_by(_TURN_PARTS[2:]), turns[0])
    rest = _fraction(turns[0] + more_turns if more_turns else turns[0])
    size = rest.intrinsic("fabs")
    angle = (size.at_most(0.5 - size) * math.tau).intrinsic("copysign", rest).to(F32)
    odd_terms = [(-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(7))]
    return angle * polynomial(angle * angle, odd_terms)


def _fraction(x: Term) -> Term:
    return x - x.intrinsic("rint")


def polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """The highest power comes first."""
    total = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        total = total.fma(x, coefficient)
    return total


def _log2(x: Term) -> Term:
    bits = x.bits_as(I64)
    whole = (bits - _ROOT_OF_HALF) >> 52
    mantissa = (bits - (whole << 52)).bits_as(F64)
    s = (mantissa - 1) / (mantissa + 1)
    series = polynomial(s * s, [2 / math.log(2) / n for n in range(13, 0, -2)])
    result = s.fma(series, whole.to(I32).to(F64))
    return x.equals(0).select(-math.inf, (x < math.inf).select(result, x))


def _exp2(x: Term) -> Term:
    shifted = x + _ROUNDER
    rest = (x - (shifted - _ROUNDER)) * math.log(2)
    two_to_the = ((shifted.bits_as(I64) + 1023) << 52).bits_as(F64)
    return polynomial(rest, [1 / math.factorial(n) for n in reversed(range(10))]) * two_to_the
