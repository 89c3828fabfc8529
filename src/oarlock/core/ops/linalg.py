"""Inverses and factorizations of the real matrices on the last two axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import FLOAT32, FLOAT64, Array, Dim, TensorType, differ
from oarlock.errors import OperandError


def _sides(x: TensorType, square: bool = False) -> tuple[Dim, Dim, Dim]:
    """The rows, the columns, and the fewer of the two."""
    if x.dtype not in (FLOAT32, FLOAT64) or x.rank < 2 or (square and differ(*x.shape[-2:])):
        raise OperandError(f"expected {'square ' * square}matrices of float32 or float64, got {x}")
    rows, columns = x.shape[-2:]
    return rows, columns, None if rows is None or columns is None else min(rows, columns)


def _each(x: TensorType, *dims: Dim) -> TensorType:
    return TensorType(x.dtype, x.shape[:-2] + dims)


def _lapack(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except np.linalg.LinAlgError as error:
        raise OperandError(str(error).lower()) from None


@frozen
class Inverse(Op):
    def infer(self, x: TensorType) -> TensorType:
        return _each(x, *_sides(x, square=True)[:2])

    def compute(self, x: Array) -> Any:
        return _lapack(np.linalg.inv, x)


@frozen
class LogDeterminant(Op):
    """(x) → the determinant's sign, and the logarithm of its magnitude."""

    def infer(self, x: TensorType) -> tuple[TensorType, ...]:
        _sides(x, square=True)
        return _each(x), _each(x)

    def compute(self, x: Array) -> Any:
        return _lapack(np.linalg.slogdet, x)


@frozen
class Cholesky(Op):
    """(x) → the lower factor of the matrix that has x's lower triangle."""

    def infer(self, x: TensorType) -> TensorType:
        return _each(x, *_sides(x, square=True)[:2])

    def compute(self, x: Array) -> Any:
        return _lapack(np.linalg.cholesky, x)


@frozen
class Eigh(Op):
    """(x) → ascending eigenvalues and eigenvectors of the matrix that has x's lower triangle."""

    def infer(self, x: TensorType) -> tuple[TensorType, ...]:
        size, _, _ = _sides(x, square=True)
        return _each(x, size), _each(x, size, size)

    def compute(self, x: Array) -> Any:
        return _lapack(np.linalg.eigh, x)


@frozen
class Svd(Op):
    complete: bool

    def infer(self, x: TensorType) -> tuple[TensorType, ...]:
        rows, columns, fewer = _sides(x)
        left, right = (rows, columns) if self.complete else (fewer, fewer)
        return _each(x, rows, left), _each(x, fewer), _each(x, right, columns)

    def compute(self, x: Array) -> Any:
        return _lapack(np.linalg.svd, x, self.complete)


@frozen
class Qr(Op):
    complete: bool

    def infer(self, x: TensorType) -> tuple[TensorType, ...]:
        rows, columns, fewer = _sides(x)
        inner = rows if self.complete else fewer
        return _each(x, rows, inner), _each(x, inner, columns)

    def compute(self, x: Array) -> Any:
        return _lapack(np.linalg.qr, x, "complete" if self.complete else "reduced")
