"""Gamma, Bessel and inverse error functions, from series that hold to about 1e-9."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import FLOAT64
from oarlock.frontends.common.checks import require
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers
from oarlock.frontends.paddle.rules.unary import as_float

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66)  # B₂, B₄, …
_STEPS = 10  # The asymptotic series are used this far up, where they converge quickly.
_BESSEL_NODES, _BESSEL_FAR = 32, 50


def _widened(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    x = as_float(op, g, op.input("x"))
    return x, g.cast(x, FLOAT64)


def _polynomial(g: Builder, x: Value, coefficients: Sequence[float]) -> Value:
    total = g.constant(coefficients[-1], x.dtype)
    for coefficient in coefficients[-2::-1]:
        total = g.add(g.mul(total, x), coefficient)
    return total


def _ladder(g: Builder, x: Value) -> Value:
    """x, x + 1, … on a new last axis."""
    return g.add(g.unsqueeze(x, [-1]), g.constant(np.arange(_STEPS), x.dtype))


def _mirrored(g: Builder, x: Value) -> tuple[Value, Value, Value]:
    """For the reflection formulas: where x is negative, x or 1 - x, and x's fraction times π."""
    negative = g.apply("less", x, 0)
    angle = g.mul(g.sub(x, g.apply("floor", x)), math.pi)
    return negative, g.where(negative, g.sub(1, x), x), angle


@lowers("lgamma", pir=["lgamma(x)", "gammaln(x)"])
def log_gamma(op: PaddleOp, g: Builder) -> Value:
    given, x = _widened(op, g)
    negative, positive, angle = _mirrored(g, x)
    far = g.add(positive, _STEPS)
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    y = g.sub(g.mul(g.sub(far, 0.5), g.apply("log", far)), far)
    y = g.add(y, g.div(_polynomial(g, g.div(1, g.mul(far, far)), terms), far))
    y = g.sub(y, g.reduce("sum", g.apply("log", _ladder(g, positive)), [-1]))
    y = g.add(y, math.log(2 * math.pi) / 2)
    y = g.where(negative, g.sub(g.apply("log", g.div(math.pi, g.apply("sin", angle))), y), y)
    return g.cast(g.where(g.apply("is_inf", x), math.inf, y), given.dtype)


def _digamma(g: Builder, x: Value) -> Value:
    negative, positive, angle = _mirrored(g, x)
    far = g.add(positive, _STEPS)
    terms = [0, *(b / (2 * k) for k, b in enumerate(_BERNOULLI, 1))]
    y = g.sub(g.apply("log", far), g.div(0.5, far))
    y = g.sub(y, _polynomial(g, g.div(1, g.mul(far, far)), terms))
    y = g.sub(y, g.reduce("sum", g.div(1, _ladder(g, positive)), [-1]))
    y = g.where(negative, g.sub(y, g.div(math.pi, g.apply("tan", angle))), y)
    return g.where(g.apply("and", negative, g.apply("equal", angle, 0)), math.nan, y)


@lowers("digamma", "polygamma", pir=["digamma(x)", "polygamma(x)"])
def polygamma(op: PaddleOp, g: Builder) -> Value:
    (given, x), n = _widened(op, g), op.attr("n", 0)
    if n == 0:
        return g.cast(_digamma(g, x), given.dtype)
    if not 0 < n <= 100:
        raise op.unsupported("n", n)
    # Hurwitz's zeta function, by the Euler-Maclaurin formula.
    x = require(g, x, g.apply("not", g.apply("less", x, 0)), "negative values are not supported")
    far = g.add(x, _STEPS)
    terms = [
        1 / n,
        *(b * math.comb(n + 2 * k, n) / (n + 2 * k) for k, b in enumerate(_BERNOULLI, 1)),
    ]
    tail = g.add(_polynomial(g, g.div(1, g.mul(far, far)), terms), g.div(0.5, far))
    head = g.reduce("sum", g.apply("pow", _ladder(g, x), -n - 1), [-1])
    zeta = g.add(head, g.mul(tail, g.apply("pow", far, -n)))
    return g.cast(g.mul(zeta, (-1.0) ** (n + 1) * math.factorial(n)), given.dtype)


@lowers("i0", "i0e", "i1", "i1e", pir=["i0(x)", "i0e(x)", "i1(x)", "i1e(x)"])
def bessel(op: PaddleOp, g: Builder) -> Value:
    (given, x), order = _widened(op, g), int(op.type[1])
    size = g.apply("abs", x)
    # The midpoint rule on the defining integral converges geometrically, as it is periodic.
    angles = (np.arange(_BESSEL_NODES) + 0.5) * math.pi / _BESSEL_NODES
    heights = g.apply("exp", g.mul(g.unsqueeze(size, [-1]), g.constant(np.cos(angles) - 1)))
    near = g.reduce("mean", g.mul(heights, g.constant(np.sin(angles) ** (2 * order))), [-1])
    near = g.mul(near, size) if order else near
    terms = np.cumprod([1, *(((2 * k - 1) ** 2 - 4 * order) / (8 * k) for k in range(1, 7))])
    far = _polynomial(g, g.div(1, size), terms.tolist())
    far = g.div(far, g.apply("sqrt", g.mul(size, 2 * math.pi)))
    y = g.where(g.apply("less", size, _BESSEL_FAR), near, far)
    y = g.mul(y, g.apply("sign", x)) if order else y
    return g.cast(y if op.type.endswith("e") else g.mul(y, g.apply("exp", size)), given.dtype)


def inverse_erf(g: Builder, x: Value) -> Value:
    """Winitzki's closed form, good to three digits, refined by Newton's method."""
    logarithm = g.apply("log1p", g.apply("neg", g.mul(x, x)))
    middle = g.add(g.mul(logarithm, 0.5), 2 / (math.pi * 0.147))
    root = g.apply("sqrt", g.sub(g.mul(middle, middle), g.div(logarithm, 0.147)))
    y = g.mul(g.apply("sqrt", g.apply("abs", g.sub(root, middle))), g.apply("sign", x))
    for _ in range(3):
        inverse_slope = g.mul(g.apply("exp", g.mul(y, y)), math.sqrt(math.pi) / 2)
        y = g.sub(y, g.mul(g.sub(g.apply("erf", y), x), inverse_slope))
    return g.where(g.apply("equal", g.apply("abs", x), 1), g.mul(x, math.inf), y)


@lowers("erfinv", pir="erfinv(x)")
def erfinv(op: PaddleOp, g: Builder) -> Value:
    given, x = _widened(op, g)
    return g.cast(inverse_erf(g, x), given.dtype)
