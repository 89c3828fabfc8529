"""Rounding to bfloat16, in float32 arithmetic, since runtimes drop a pair of casts."""

from __future__ import annotations

import math

import numpy as np

from oarlock.core.graph import Value
from oarlock.core.ops.bfloat16 import RoundToBfloat16
from oarlock.core.types import FLOAT32, INT64
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.registry import maps

_LOWEST_EXPONENT, _HIGHEST_EXPONENT = -126, 127
_STEPS = 128  # from one power of two to the next


def _power_below(g: OnnxBuilder, size: Value) -> Value:
    """The largest normal power of two that is at most `size`, or else the smallest one."""
    powers = 2.0 ** np.arange(_LOWEST_EXPONENT, _HIGHEST_EXPONENT + 1)
    held = g.where(g.apply("greater", size, powers[0]), g.apply("min", size, powers[-1]), powers[0])
    # A logarithm is inexact, so this is that power or the next.
    exponent = g.apply("round", g.div(g.apply("log", held), math.log(2)))
    guess = g.gather(g.constant(powers, FLOAT32), g.sub(g.cast(exponent, INT64), _LOWEST_EXPONENT))
    return g.where(g.apply("less", held, guess), g.mul(guess, 0.5), guess)


@maps(RoundToBfloat16, since=11)
def round_to_bfloat16(op: RoundToBfloat16, g: OnnxBuilder, x: Value) -> Value:
    size = g.apply("abs", x)
    power = _power_below(g, size)
    steps = g.apply("floor" if op.truncates else "round", g.mul(g.div(size, power), _STEPS))
    return g.mul(g.mul(g.div(steps, _STEPS), power), g.apply("sign", x))
