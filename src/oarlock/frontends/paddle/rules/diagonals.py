"""Diagonals and triangles of matrices."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import NonZero
from oarlock.core.ops.slicing import Pad, SetSlice
from oarlock.core.types import FLOAT32, INT64
from oarlock.frontends.common.axes import positions, swap_last, with_rank
from oarlock.frontends.common.diagonals import diagonal, flat_diagonal, matrix_order
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


def band(g: Builder, relation: str, rows: int | Value, columns: int | Value, offset: int) -> Value:
    """The mask of the places whose column minus row has `relation` to `offset`."""
    shifted = g.add(positions(g, rows), offset) if offset else positions(g, rows)
    return g.apply(relation, positions(g, columns), g.unsqueeze(shifted, [1]))


def triangle(g: Builder, x: Value, lower: bool, offset: int = 0) -> Value:
    relation = "less_equal" if lower else "greater_equal"
    return g.where(band(g, relation, g.dim(x, -2), g.dim(x, -1), offset), x, 0)


def _undone(order: list[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


def _embedded(g: Builder, x: Value, offset: int, fill: float = 0) -> Value:
    """Matrices that have x's last axis on a diagonal."""
    pads = [0] * (2 * x.rank)
    pads[x.rank - 1 if offset > 0 else -1] = abs(offset)
    row = g.emit(Pad(), x, g.ints(pads), g.constant(0, x.dtype)) if offset else x
    size = g.dim(row, -1)
    return g.where(band(g, "equal", size, size, offset), g.unsqueeze(row, [-2]), fill)


@lowers("tril_triu", pir=["tril(x)", "triu(x)"])
def tril_triu(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    return triangle(g, x, op.attr("lower", op.type == "tril"), op.attr("diagonal", 0))


@lowers("tril_indices", "triu_indices", pir=["tril_indices()", "triu_indices()"])
def triangle_indices(op: PaddleOp, g: Builder) -> Value:
    relation = "less_equal" if op.type == "tril_indices" else "greater_equal"
    mask = band(g, relation, op.attr(("rows", "row")), op.attr(("cols", "col")), op.attr("offset"))
    return g.cast(swap_last(g, g.emit(NonZero(), mask)), op.dtype(default=INT64))


@lowers("eye", pir="eye(num_rows, num_columns)")
def eye(op: PaddleOp, g: Builder) -> Value:
    rows, columns = op.ints("num_rows"), op.ints("num_columns", default=-1)
    columns = g.where(g.apply("equal", columns, -1), rows, columns)
    return g.cast(band(g, "equal", rows, columns, 0), op.dtype(default=FLOAT32))


@lowers("diag", "diag_v2", pir="diag(x)")
def diag(op: PaddleOp, g: Builder) -> Value:
    x, offset, fill = op.input("x", "diagonal"), op.attr("offset", 0), op.attr("padding_value", 0)
    return diagonal(g, x, offset) if x.rank > 1 else _embedded(g, g.flatten(x), offset, fill)


@lowers("diag_embed", pir="diag_embed(input)")
def diag_embed(op: PaddleOp, g: Builder) -> Value:
    y = _embedded(g, op.input("input"), op.attr("offset", 0))
    return g.transpose(y, _undone(matrix_order(y.rank, op.attr("dim1", -2), op.attr("dim2", -1))))


@lowers("diagonal", "trace", pir=["diagonal(input)", "trace(input)"])
def diagonal_or_trace(op: PaddleOp, g: Builder) -> Value:
    axes = op.attr(("axis1", "dim1"), 0), op.attr(("axis2", "dim2"), 1)
    y = diagonal(g, op.input("input"), op.attr("offset", 0), *axes)
    return y if op.type == "diagonal" else op.as_written(g.reduce("sum", y, [-1]))


@lowers("fill_diagonal_tensor", pir="fill_diagonal_tensor(x, y)")
def fill_diagonal(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    order = matrix_order(x.rank, op.attr("dim1", 0), op.attr("dim2", 1))
    matrices = g.transpose(x, order)
    flat, bounds = flat_diagonal(g, matrices, op.attr("offset", 0))
    update = with_rank(g, op.input("y"), flat.rank)
    filled = g.emit(SetSlice((flat.rank - 1,)), flat, update, *bounds)
    return g.transpose(g.reshape(filled, g.shape(matrices), zero_copies=False), _undone(order))
