"""Inverses, determinants, factorizations and linear systems."""

from __future__ import annotations

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.linalg import Cholesky, Eigh, Inverse, LogDeterminant, Qr, Svd
from oarlock.core.types import INT32, INT64
from oarlock.frontends.common.axes import swap_last
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.linalg import determinant_of
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers
from oarlock.frontends.paddle.rules.diagonals import band, triangle
from oarlock.frontends.paddle.rules.products import product


def _identity(g: Builder, x: Value) -> Value:
    return g.cast(band(g, "equal", g.dim(x, -2), g.dim(x, -1), 0), x.dtype)


@lowers("inverse", pir="inverse(input)")
def inverse(op: PaddleOp, g: Builder) -> Value:
    return g.emit(Inverse(), op.input("input"))


@lowers("determinant", pir="det(input)")
def determinant(op: PaddleOp, g: Builder) -> Value:
    return op.as_written(determinant_of(g, op.input("input")))


@lowers("slogdeterminant", pir="slogdet(input)")
def log_determinant(op: PaddleOp, g: Builder) -> Value:
    parts = g.emit_all(LogDeterminant(), op.input("input"))
    return g.concat([g.unsqueeze(part, [0]) for part in parts], 0)


@lowers(pir="slogdet_v2(x)")
def sign_and_log_determinant(op: PaddleOp, g: Builder) -> tuple[Value, ...]:
    return tuple(g.emit_all(LogDeterminant(), op.input("x")))


@lowers("matrix_power", pir="matrix_power(x)")
def matrix_power(op: PaddleOp, g: Builder) -> Value:
    x, n = op.input("x"), op.attr("n")
    if n == 0:
        return g.expand(_identity(g, x), g.shape(x))
    y = x = g.emit(Inverse(), x) if n < 0 else x
    for bit in f"{abs(n):b}"[1:]:
        y = g.matmul(y, y)
        y = g.matmul(y, x) if bit == "1" else y
    return y


def _solved(g: Builder, matrix: Value, y: Value) -> Value:
    """In double precision, where going through the inverse loses no digit that float32 holds."""
    inverted = g.emit(Inverse(), g.cast(matrix, np.float64))
    return g.cast(product(g, inverted, g.cast(y, np.float64)), y.dtype)


@lowers("solve", pir="solve(x, y)")
def solve(op: PaddleOp, g: Builder) -> Value:
    x, y = op.input("x"), op.input("y")
    if y.rank == 1 or y.rank != x.rank - 1:
        return _solved(g, x, y)
    # The sizes decide whether y holds one vector for each matrix, and so the result's rank.
    stated_x, stated_y = op.declared_dims("x"), op.declared_dims("y")
    expects_vectors = stated_x is None or stated_x[:-1] == stated_y
    holds_vectors = g.reduce("all", g.apply("equal", g.narrow(g.shape(x), 0, 0, -1), g.shape(y)))
    as_expected = g.apply("equal", holds_vectors, expects_vectors)
    y = require(g, y, as_expected, "these sizes change the rank that the file declares")
    if expects_vectors:
        return g.squeeze(_solved(g, x, g.unsqueeze(y, [-1])), [-1])
    return _solved(g, x, y)


@lowers("lstsq", pir="lstsq(x, y, rcond)", outputs=["Solution"], ignores=["driver"])
def least_squares(op: PaddleOp, g: Builder) -> Value:
    """The solution alone: which of the other outputs Paddle fills depends on its LAPACK driver."""
    u, spectrum, vh = g.emit_all(Svd(False), op.input("x"))
    cutoff = op.scalar("rcond", dtype=spectrum.dtype, default=0)
    floor = g.mul(g.reduce("max", spectrum, [-1], keepdims=True), cutoff)
    weights = g.where(g.apply("greater", spectrum, floor), g.div(1, spectrum), 0)
    projected = g.mul(g.matmul(swap_last(g, u), op.input("y")), g.unsqueeze(weights, [-1]))
    return g.matmul(swap_last(g, vh), projected)


@lowers("triangular_solve", pir="triangular_solve(x, y)")
def triangular_solve(op: PaddleOp, g: Builder) -> Value:
    x, lower = op.input("x"), not op.attr("upper", True)
    if op.attr("unitriangular", False):
        x = g.add(triangle(g, x, lower, -1 if lower else 1), _identity(g, x))
    else:
        x = triangle(g, x, lower)
    return _solved(g, swap_last(g, x) if op.attr("transpose", False) else x, op.input("y"))


def _lower_triangle(g: Builder, x: Value, upper: bool) -> Value:
    return triangle(g, swap_last(g, x) if upper else x, lower=True)


@lowers("cholesky", pir="cholesky(x)")
def cholesky(op: PaddleOp, g: Builder) -> Value:
    upper = op.attr("upper", False)
    factor = g.emit(Cholesky(), _lower_triangle(g, op.input("x"), upper))
    return swap_last(g, factor) if upper else factor


@lowers("cholesky_solve", pir="cholesky_solve(x, y)")
def cholesky_solve(op: PaddleOp, g: Builder) -> Value:
    factor = _lower_triangle(g, op.input("y"), op.attr("upper", False))
    return _solved(g, swap_last(g, factor), _solved(g, factor, op.input("x")))


@lowers(
    *("eigh", "eigvalsh"),
    pir=["eigh(x)", "eigvalsh(x)"],
    outputs=["Eigenvalues", "Eigenvectors"],
    ignores=["is_test"],
)
def eigh(op: PaddleOp, g: Builder) -> tuple[Value, ...]:
    x = op.input("x")
    upper = op.choice("uplo", {"L": False, "U": True}, "L")
    return tuple(g.emit_all(Eigh(), swap_last(g, x) if upper else x))


@lowers("svd", pir="svd(x)", outputs=["U", "S", "VH"])
def svd(op: PaddleOp, g: Builder) -> tuple[Value, ...]:
    return tuple(g.emit_all(Svd(op.attr("full_matrices", False)), op.input("x")))


@lowers(pir="svdvals(x)")
def singular_values(op: PaddleOp, g: Builder) -> Value:
    return g.emit_all(Svd(False), op.input("x"))[1]


@lowers("qr", pir="qr(x)", outputs=["Q", "R"])
def qr(op: PaddleOp, g: Builder) -> tuple[Value, ...]:
    complete = op.choice("mode", {"reduced": False, "r": False, "complete": True}, "reduced")
    return tuple(g.emit_all(Qr(complete), op.input("x")))


@lowers(
    "matrix_rank",
    pir=[
        "matrix_rank(x)",
        "matrix_rank_tol(x, tol_tensor)",
        "matrix_rank_atol_rtol(x, tol_tensor, rtol)",
    ],
)
def matrix_rank(op: PaddleOp, g: Builder) -> Value:
    x, absolute, relative = op.input("x"), op.optional("tol_tensor"), op.optional("rtol")
    if op.attr("hermitian", False):
        spectrum = g.apply("abs", g.emit_all(Eigh(), x)[0])
    else:
        spectrum = g.emit_all(Svd(False), x)[1]
    floor = g.cast(absolute, x.dtype) if absolute else g.constant(op.attr("tol", 0), x.dtype)
    longer = g.cast(g.scalar(g.apply("max", g.dim(x, -2), g.dim(x, -1))), x.dtype)
    noise, largest = g.mul(longer, float(np.finfo(x.dtype).eps)), g.reduce("max", spectrum, [-1])
    if relative:
        floor = g.apply("max", floor, g.mul(largest, g.cast(relative, x.dtype)))
    elif op.type.endswith("rtol"):
        floor = g.where(g.apply("greater", floor, 0), floor, g.mul(largest, noise))
    elif op.attr("use_default_tol", True) and not absolute:
        floor = g.mul(largest, noise)
    counted = g.cast(g.apply("greater", spectrum, g.unsqueeze(floor, [-1])), INT64)
    return op.as_written(g.cast(g.reduce("sum", counted, [-1]), INT64 if op.is_pir else INT32))
