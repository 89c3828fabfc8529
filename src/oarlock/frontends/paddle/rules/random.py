"""Random draws. They have Paddle's distributions, but not its sequence of numbers."""

from __future__ import annotations

import math

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.random import Random
from oarlock.core.ops.reduction import CumSum, TopK
from oarlock.core.ops.slicing import SetSlice
from oarlock.core.types import FLOAT32, FLOAT64, INT64, DType
from oarlock.frontends.common.axes import sizes
from oarlock.frontends.common.checks import require
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers
from oarlock.frontends.paddle.rules.creation import shape_like_batch, shape_operand
from oarlock.frontends.paddle.rules.sorting import sort
from oarlock.frontends.paddle.rules.special_functions import inverse_erf


def _shape(op: PaddleOp, g: Builder) -> Value:
    return shape_like_batch(op, g) if op.type.endswith("_like") else shape_operand(op)


def _fractions(op: PaddleOp, g: Builder, shape: Value, dtype: DType = FLOAT64) -> Value:
    return g.emit(Random("uniform", dtype, op.attr("seed", 0)), shape)


def _float_dtype(op: PaddleOp) -> tuple[DType, DType]:
    """The dtype to draw in, and the one to give."""
    dtype = op.dtype(default=FLOAT32)
    return FLOAT64 if dtype == FLOAT64 else FLOAT32, dtype


@lowers("uniform_random", "uniform_random_batch_size_like", pir="uniform(shape, min, max)")
def uniform(op: PaddleOp, g: Builder) -> Value:
    shape, (working, dtype) = _shape(op, g), _float_dtype(op)
    low, high = (
        op.scalar("min", dtype=working, default=-1),
        op.scalar("max", dtype=working, default=1),
    )
    y = g.add(g.mul(_fractions(op, g, shape, working), g.sub(high, low)), low)
    count, step, fill = op.attr("diag_num", 0), op.attr("diag_step", 0) + 1, op.attr("diag_val", 1)
    if count > 0:
        bounds = (g.ints([bound]) for bound in (0, count * step, step))
        y = g.emit(SetSlice((0,)), g.flatten(y), g.constant(fill, working), *bounds)
        y = g.reshape(y, shape, zero_copies=False)
    return g.cast(y, dtype)


@lowers("gaussian_random", "gaussian_random_batch_size_like", pir="gaussian(shape)")
def gaussian(op: PaddleOp, g: Builder) -> Value:
    working, dtype = _float_dtype(op)
    y = g.emit(Random("normal", working, op.attr("seed", 0)), _shape(op, g))
    return g.cast(g.add(g.mul(y, op.attr("std", 1)), op.attr("mean", 0)), dtype)


@lowers("truncated_gaussian_random", pir="truncated_gaussian_random()")
def truncated_gaussian(op: PaddleOp, g: Builder) -> Value:
    mean, std = op.attr("mean", 0), op.attr("std", 1)
    if std <= 0:
        raise op.unsupported("std", std)
    bounds = op.attr("a", mean - 2 * std), op.attr("b", mean + 2 * std)
    low, high = (math.erf((bound - mean) / std / math.sqrt(2)) for bound in bounds)
    y = inverse_erf(g, g.add(g.mul(_fractions(op, g, _shape(op, g)), high - low), low))
    return g.cast(g.add(g.mul(y, std * math.sqrt(2)), mean), op.dtype(default=FLOAT32))


@lowers("randint", pir="randint(shape)")
def randint(op: PaddleOp, g: Builder) -> Value:
    low, high = op.attr("low", 0), op.attr("high")
    steps = g.cast(g.mul(_fractions(op, g, _shape(op, g)), high - low), INT64)
    return g.cast(g.add(g.apply("min", steps, high - low - 1), low), op.dtype(default=INT64))


@lowers("randperm", pir="randperm()")
def randperm(op: PaddleOp, g: Builder) -> Value:
    _, order = sort(g, _fractions(op, g, g.ints([op.attr("n")])), 0)
    return g.cast(order, op.dtype(default=INT64))


@lowers("bernoulli", pir="bernoulli(x)")
def bernoulli(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    return g.cast(g.apply("less", _fractions(op, g, g.shape(x)), g.cast(x, FLOAT64)), x.dtype)


def _categories(g: Builder, totals: Value, points: Value) -> Value:
    """For each point, how many of its row's running totals it has reached."""
    reached = g.apply("less_equal", g.unsqueeze(totals, [-2]), g.unsqueeze(points, [-1]))
    last = g.sub(g.dim(totals, -1), 1)
    return g.apply("min", g.reduce("sum", g.cast(reached, INT64), [-1]), last)


@lowers("multinomial", pir="multinomial(x, num_samples)")
def multinomial(op: PaddleOp, g: Builder) -> Value:
    x, count = g.cast(op.input("x"), FLOAT64), op.ints("num_samples", default=1)
    replaces = op.attr("replacement", False)
    possible = g.reduce("sum", g.cast(g.apply("greater", x, 0), INT64), [-1])
    x = require(g, x, g.apply("greater_equal", x, 0), "a probability is negative")
    enough = g.apply("greater_equal", possible, 1 if replaces else count)
    x = require(g, x, enough, "too few probabilities are above zero")
    if not replaces:  # A race of exponential waiting times, each at its own rate.
        waits = g.apply("neg", g.apply("log", _fractions(op, g, g.shape(x))))
        return g.emit_all(TopK(x.rank - 1), g.div(x, waits), count)[1]
    totals = g.emit(CumSum(x.rank - 1), x)
    points = _fractions(op, g, g.ints([sizes(g, x, range(x.rank - 1)), count]))
    return _categories(g, totals, g.mul(points, g.narrow(totals, -1, -1)))


@lowers("sampling_id")
def sampling_id(op: PaddleOp, g: Builder) -> Value:
    x, low, high = op.input("x"), op.attr("min", 0), op.attr("max", 1)
    points = g.add(g.mul(_fractions(op, g, g.ints([g.dim(x, 0), 1])), high - low), low)
    return g.flatten(_categories(g, g.emit(CumSum(1), g.cast(x, FLOAT64)), points))
