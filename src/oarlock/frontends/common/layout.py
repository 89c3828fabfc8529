"""Helpers for tensors laid out as NCHW, which all of the core's spatial ops take."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.typing import DTypeLike

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.errors import ModelError
from oarlock.frontends.common.axes import positions


def per_channel(g: Builder, values: Value, x: Value, axis: int) -> Value:
    """One value for each index of x's `axis`, shaped to broadcast against x."""
    return g.reshape(values, [-1, *[1] * (x.rank - 1 - axis % x.rank)])


def spatial_sizes(g: Builder, x: Value) -> Value:
    return g.narrow(g.shape(x), 0, 2)


def of_rank(x: Value, *ranks: int) -> Value:
    if x.rank not in ranks:
        raise ModelError(f"expected rank {' or '.join(map(str, ranks))}, got {x.type}")
    return x


def cell_coordinates(g: Builder, sizes: Sequence[int | Value], dtype: DTypeLike) -> Value:
    """[*sizes, axes]: where each cell is, last axis first, as in (x, y)."""
    rank = len(sizes)
    along = [
        g.unsqueeze(positions(g, size, dtype), [i for i in range(rank + 1) if i != axis])
        for axis, size in enumerate(sizes)
    ]
    return g.concat([g.expand(places, [*sizes, 1]) for places in reversed(along)], -1)


def affine_grid(g: Builder, theta: Value, sizes: Sequence[Value], aligns_corners: bool) -> Value:
    """[batch, *sizes, axes]: each cell's coordinates from -1 to 1, as moved by `theta`."""
    cells, counts = (
        cell_coordinates(g, sizes, theta.dtype),
        g.cast(g.ints(sizes[::-1]), theta.dtype),
    )
    if aligns_corners:
        fractions = g.div(cells, g.apply("max", g.sub(counts, 1), 1))
    else:
        fractions = g.div(g.add(cells, 0.5), counts)
    points = g.reshape(g.sub(g.mul(fractions, 2), 1), [-1, len(sizes)])
    moved = g.matmul(g.pad(points, {1: (0, 1)}, fill=1), g.transpose(theta, [0, 2, 1]))
    return g.reshape(moved, [0, *sizes, len(sizes)])
