"""The diagonal of two axes, as a strided slice."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import check_axes


def matrix_order(rank: int, first: int, second: int) -> list[int]:
    """The order of axes that puts these two last."""
    pair = check_axes([first, second], rank)
    return [*(axis for axis in range(rank) if axis not in pair), *pair]


def flat_diagonal(g: Builder, x: Value, offset: int) -> tuple[Value, list[Value]]:
    """The last two axes as one, and the start, end and step of a diagonal along it."""
    rows, columns = g.dim(x, -2), g.dim(x, -1)
    count = g.apply("min", g.add(rows, min(offset, 0)), g.sub(columns, max(offset, 0)))
    start, step = g.mul(columns, -offset) if offset < 0 else g.ints([offset]), g.add(columns, 1)
    end = g.add(start, g.mul(g.apply("max", count, 0), step))
    return g.reshape(x, [0] * (x.rank - 2) + [-1]), [start, end, step]


def diagonal(g: Builder, x: Value, offset: int = 0, first: int = -2, second: int = -1) -> Value:
    """The diagonal of two axes, as a new last axis."""
    flat, bounds = flat_diagonal(g, g.transpose(x, matrix_order(x.rank, first, second)), offset)
    return g.slice(flat, [-1], *bounds)
