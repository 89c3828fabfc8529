"""Linear algebra that both front ends lower in the same way."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.linalg import LogDeterminant


def determinant_of(g: Builder, x: Value) -> Value:
    sign, logarithm = g.emit_all(LogDeterminant(), g.cast(x, np.float64))
    return g.cast(g.mul(sign, g.apply("exp", logarithm)), x.dtype)


def numpy_matmul(
    g: Builder, a: Value, b: Value, multiply: Callable[[Value, Value], Value] | None = None
) -> Value:
    """NumPy's matmul: a vector is one row on the left, and one column on the right."""
    left = g.unsqueeze(a, [0]) if a.rank == 1 else a
    right = g.unsqueeze(b, [1]) if b.rank == 1 else b
    return g.squeeze(
        (multiply or g.matmul)(left, right), [-2] * (a.rank == 1) + [-1] * (b.rank == 1)
    )
