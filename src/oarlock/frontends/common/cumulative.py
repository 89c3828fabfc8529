"""Running totals along an axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.control import Loop
from oarlock.core.ops.reduction import CumSum
from oarlock.core.types import INT64, TensorType
from oarlock.frontends.common.axes import flipped

Combiner = Callable[[Value, Value], Value]


def scan(g: Builder, x: Value, axis: int, combine: Combiner) -> Value:
    """Each pass joins every element with the one a distance before it, and doubles the distance."""
    size, one = g.dim(x, axis), g.ints([1])
    types = [TensorType(INT64, (1,)), TensorType(x.dtype, x.shape)]
    distance, y = carried = [Value(held) for held in types]
    with g.region(carried) as body:
        later = combine(g.narrow(y, axis, 0, g.sub(size, distance)), g.narrow(y, axis, distance))
        joined, doubled = (
            g.concat([g.narrow(y, axis, 0, distance), later], axis),
            g.mul(distance, 2),
        )
        body.outputs = [g.apply("less", doubled, size), doubled, joined]
    return g.emit_regions(Loop(), [g.apply("less", one, size), one, x], [body], types)[1]


def _add_logarithms(g: Builder, x: Value, y: Value) -> Value:
    high, low = g.apply("max", x, y), g.apply("min", x, y)
    total = g.add(high, g.apply("log1p", g.apply("exp", g.sub(low, high))))
    return g.where(g.apply("is_inf", high), high, total)


def running_totals(
    g: Builder, kind: str, x: Value, axis: int, backwards: bool, exclusive: bool
) -> Value:
    """`kind` is "cumsum", "cumprod" or "logcumsumexp"."""
    x = flipped(g, x, [axis]) if backwards else x
    if kind == "cumsum":
        y, neutral = g.emit(CumSum(axis), x), 0.0
    elif kind == "cumprod":
        y, neutral = scan(g, x, axis, g.mul), 1.0
    else:
        y, neutral = scan(g, x, axis, partial(_add_logarithms, g)), -math.inf
    if exclusive:
        first = g.full(g.shape(g.narrow(y, axis, 0, 1)), neutral, y.dtype)
        y = g.concat([first, g.narrow(y, axis, 0, -1)], axis)
    return flipped(g, y, [axis]) if backwards else y
