"""Hides the static shape of a loop-carried value that the loop resizes.

OpenVINO holds such a value to its initial shape, unless it can prove that the body changes it.
"""

from __future__ import annotations

import math

from oarlock.core.graph import Value
from oarlock.core.ops.slicing import Pad
from oarlock.core.types import BOOL, INT64, Shape
from oarlock.writers.onnx.builder import OnnxBuilder


def with_dynamic_axes(g: OnnxBuilder, first: Value, carried: Shape | None) -> Value:
    """`first`, made dynamic for shape inference on the axes that are dynamic in `carried`."""
    sources = [x for x in g.model_inputs if not x.type.is_list and x.type.dims is not None]
    if not (g.portable and sources) or first.type.is_list or None in (first.type.dims, carried):
        return first
    assert carried is not None
    hidden = [later is None and size is not None for later, size in zip(carried, first.shape)]
    if not any(hidden):
        return first
    zero = _unforeseen_zero(g, min(sources, key=lambda x: x.type.size or math.inf))
    amounts = [0] * first.rank + [zero if hides else 0 for hides in hidden]
    return g.emit(Pad(), first, g.ints(amounts), g.constant(0, first.dtype))


def _unforeseen_zero(g: OnnxBuilder, x: Value) -> Value:
    corner = g.flatten(g.slice(x, range(x.rank), [0] * x.rank, [1] * x.rank))
    zero_or_one = g.reduce("sum", g.cast(g.cast(corner, BOOL), INT64), keepdims=True)
    return g.cast(g.apply("greater", zero_or_one, 1), INT64)
