"""Inverses and factorizations, which ONNX lacks, as loops over the columns in float64."""

from __future__ import annotations

from oarlock.core.graph import Value
from oarlock.core.ops.control import Require
from oarlock.core.ops.linalg import Cholesky, Inverse, LogDeterminant, Qr
from oarlock.core.ops.reduction import ArgReduce
from oarlock.core.types import FLOAT64
from oarlock.writers.onnx.builder import CONTROL_FLOW_OPSET, OnnxBuilder
from oarlock.writers.onnx.registry import maps


def row_numbers(g: OnnxBuilder, x: Value) -> Value:
    return g.unsqueeze(g.arange(g.dim(x, -2)), [1])


def identity(g: OnnxBuilder, x: Value, size: Value) -> Value:
    """A matrix of that size for each of x's matrices."""
    places = g.arange(size)
    eye = g.cast(g.apply("equal", g.unsqueeze(places, [1]), places), FLOAT64)
    return g.expand(eye, [g.narrow(g.shape(x), 0, 0, -2), size, size])


def flipped(g: OnnxBuilder, x: Value) -> Value:
    return g.move_axis(x, -1, -2)


def _column(g: OnnxBuilder, x: Value, step: Value) -> Value:
    return g.gather(x, g.flatten(step), -1, wraps=False)


def _row(g: OnnxBuilder, x: Value, chosen: Value) -> Value:
    return g.reduce("sum", g.where(chosen, x, 0), [-2], keepdims=True)


def _eliminate(g: OnnxBuilder, x: Value) -> tuple[Value, Value, Value]:
    """Gauss-Jordan with row swaps: x's rows reduced, and the determinant's sign and logarithm."""
    rows = row_numbers(g, x)

    def clear_column(step: Value, a: Value, sign: Value, log: Value) -> list[Value]:
        sizes = g.where(g.apply("less", rows, step), -1, g.apply("abs", _column(g, a, step)))
        best = g.emit(ArgReduce("max", a.rank - 2, keepdims=True), sizes)
        is_best, is_own = g.apply("equal", rows, best), g.apply("equal", rows, step)
        leading = _row(g, a, is_best)
        pivot = _column(g, leading, step)
        leading = g.div(leading, g.where(g.apply("equal", pivot, 0), 1, pivot))
        a = g.where(is_best, _row(g, a, is_own), a)
        a = g.where(is_own, leading, g.sub(a, g.mul(_column(g, a, step), leading)))
        sign = g.mul(sign, g.apply("sign", pivot))
        sign = g.where(g.apply("equal", best, step), sign, g.apply("neg", sign))
        return [a, sign, g.add(log, g.apply("log", g.apply("abs", pivot)))]

    each = g.ints([g.narrow(g.shape(x), 0, 0, -2), 1, 1])
    first = [x, g.full(each, 1, FLOAT64), g.full(each, 0, FLOAT64)]
    reduced, sign, log = g.repeat(g.dim(x, -2), first, clear_column)
    return reduced, g.squeeze(sign, [-2, -1]), g.squeeze(log, [-2, -1])


@maps(Inverse, since=CONTROL_FLOW_OPSET)
def inverse(op: Inverse, g: OnnxBuilder, x: Value) -> Value:
    size = g.dim(x, -1)
    reduced, sign, _ = _eliminate(g, g.concat([g.cast(x, FLOAT64), identity(g, x, size)], -1))
    result = g.cast(g.narrow(reduced, -1, size), x.dtype)
    return g.emit(Require("singular matrix"), result, g.apply("not_equal", sign, 0))


@maps(LogDeterminant, since=CONTROL_FLOW_OPSET)
def log_determinant(op: LogDeterminant, g: OnnxBuilder, x: Value) -> list[Value]:
    return [g.cast(part, x.dtype) for part in _eliminate(g, g.cast(x, FLOAT64))[1:]]


@maps(Cholesky, since=CONTROL_FLOW_OPSET)
def cholesky(op: Cholesky, g: OnnxBuilder, x: Value) -> Value:
    rows, wide = row_numbers(g, x), g.cast(x, FLOAT64)

    def take_column(step: Value, rest: Value, lower: Value) -> list[Value]:
        column = g.where(g.apply("less", rows, step), 0, _column(g, rest, step))
        pivot = _row(g, column, g.apply("equal", rows, step))
        positive = Require("matrix is not positive definite")
        column = g.div(
            column, g.apply("sqrt", g.emit(positive, pivot, g.apply("greater", pivot, 0)))
        )
        lower = g.where(g.apply("equal", flipped(g, rows), step), column, lower)
        return [g.sub(rest, g.mul(column, flipped(g, column))), lower]

    return g.cast(g.repeat(g.dim(x, -1), [wide, wide], take_column)[1], x.dtype)


def householder(g: OnnxBuilder, x: Value) -> tuple[Value, Value]:
    """The complete Q and R of float64 matrices, with LAPACK's signs."""
    rows = row_numbers(g, x)

    def reflect(step: Value, q: Value, r: Value) -> list[Value]:
        column, is_own = _column(g, r, step), g.apply("equal", rows, step)
        head, tail = _row(g, column, is_own), g.where(g.apply("greater", rows, step), column, 0)
        below = g.reduce("sum", g.mul(tail, tail), [-2], keepdims=True)
        norm = g.apply("sqrt", g.add(g.mul(head, head), below))
        lead = g.add(head, g.where(g.apply("less", head, 0), g.apply("neg", norm), norm))
        normal = g.where(is_own, lead, tail)
        factor = g.where(g.apply("equal", below, 0), 0, g.div(2, g.add(g.mul(lead, lead), below)))
        scaled = flipped(g, g.mul(normal, factor))
        return [
            g.sub(q, g.mul(g.matmul(q, normal), scaled)),
            g.sub(r, g.mul(normal, g.matmul(scaled, r))),
        ]

    fewer = g.apply("min", g.dim(x, -2), g.dim(x, -1))
    q, r = g.repeat(fewer, [identity(g, x, g.dim(x, -2)), x], reflect)
    return q, g.where(g.apply("greater", rows, g.arange(g.dim(x, -1))), 0, r)


@maps(Qr, since=CONTROL_FLOW_OPSET)
def qr(op: Qr, g: OnnxBuilder, x: Value) -> list[Value]:
    q, r = householder(g, g.cast(x, FLOAT64))
    if not op.complete:
        q, r = g.narrow(q, -1, 0, g.dim(x, -1)), g.narrow(r, -2, 0, g.dim(x, -1))
    return [g.cast(q, x.dtype), g.cast(r, x.dtype)]
