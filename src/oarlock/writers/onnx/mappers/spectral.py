"""Eigenvalues and singular values, by Jacobi's rotations in float64.

The sign of each vector is arbitrary, here as in Paddle, and the two need not match.
"""

from __future__ import annotations

from functools import partial

from oarlock.core.graph import Value
from oarlock.core.ops.indexing import GatherElements
from oarlock.core.ops.linalg import Eigh, Svd
from oarlock.core.ops.reduction import TopK
from oarlock.core.types import FLOAT64
from oarlock.writers.onnx.builder import CONTROL_FLOW_OPSET, OnnxBuilder
from oarlock.writers.onnx.mappers.linalg import flipped, householder, identity, row_numbers
from oarlock.writers.onnx.registry import maps

_SWEEPS = 16  # The error is squared by each sweep once it is small.


def _diagonal(g: OnnxBuilder, x: Value) -> Value:
    """The diagonal, as a row vector."""
    on_it = g.apply("equal", row_numbers(g, x), g.arange(g.dim(x, -1)))
    return g.reduce("sum", g.where(on_it, x, 0), [-2], keepdims=True)


def _eigenvectors(g: OnnxBuilder, symmetric: Value) -> Value:
    """Unsorted. Each step rotates every column against one partner, in round-robin order."""
    size = g.dim(symmetric, -1)
    places = g.arange(size)

    def rotate(step: Value, a: Value, vectors: Value) -> list[Value]:
        partners = g.apply("mod", g.sub(step, places), size)
        swap = partial(g.gather, indices=partners, axis=-1, wraps=False)
        is_first = g.apply("less", places, partners)
        own, shared = _diagonal(g, a), _diagonal(g, swap(a))
        # Both columns of a pair take the angle of the first, so that the rotation is orthogonal.
        ratio = g.div(g.sub(swap(own), own), g.mul(shared, 2))
        slope = g.div(
            1, g.add(g.apply("abs", ratio), g.apply("sqrt", g.add(g.mul(ratio, ratio), 1)))
        )
        slope = g.where(g.apply("less", ratio, 0), g.apply("neg", slope), slope)
        slope = g.where(g.apply("and", is_first, g.apply("not_equal", shared, 0)), slope, 0)
        slope = g.sub(slope, swap(slope))
        cosine = g.div(1, g.apply("sqrt", g.add(g.mul(slope, slope), 1)))

        def rotated(x: Value) -> Value:
            return g.mul(g.sub(x, g.mul(swap(x), slope)), cosine)

        return [rotated(flipped(g, rotated(a))), rotated(vectors)]

    return g.repeat(g.mul(size, _SWEEPS), [symmetric, identity(g, symmetric, size)], rotate)[1]


def _ordered(g: OnnxBuilder, symmetric: Value, largest: bool) -> tuple[Value, Value]:
    """The eigenvalues as a row, and their vectors."""
    vectors = _eigenvectors(g, symmetric)
    values = g.reduce("sum", g.mul(vectors, g.matmul(symmetric, vectors)), [-2], keepdims=True)
    last = vectors.rank - 1
    values, order = g.emit_all(TopK(last, largest), values, g.dim(vectors, -1))
    return values, g.emit(GatherElements(last), vectors, g.expand(order, g.shape(vectors)))


@maps(Eigh, since=CONTROL_FLOW_OPSET)
def eigh(op: Eigh, g: OnnxBuilder, x: Value) -> list[Value]:
    wide, rows = g.cast(x, FLOAT64), row_numbers(g, x)
    symmetric = g.where(g.apply("less", rows, flipped(g, rows)), flipped(g, wide), wide)
    values, vectors = _ordered(g, symmetric, largest=False)
    return [g.cast(g.squeeze(values, [-2]), x.dtype), g.cast(vectors, x.dtype)]


@maps(Svd, since=CONTROL_FLOW_OPSET)
def svd(op: Svd, g: OnnxBuilder, x: Value) -> list[Value]:
    """With V from the Gram matrix, the columns of xV are orthogonal, so its R is diagonal."""
    wide = g.cast(x, FLOAT64)
    _, right = _ordered(g, g.matmul(flipped(g, wide), wide), largest=True)
    left, r = householder(g, g.matmul(wide, right))
    signed, rows, columns = _diagonal(g, r), g.dim(x, -2), g.dim(x, -1)
    right = g.where(g.apply("less", signed, 0), g.apply("neg", right), right)
    values = g.narrow(g.squeeze(g.apply("abs", signed), [-2]), -1, 0, rows)
    if not op.complete:
        left, right = g.narrow(left, -1, 0, columns), g.narrow(right, -1, 0, rows)
    return [g.cast(part, x.dtype) for part in (left, values, flipped(g, right))]
