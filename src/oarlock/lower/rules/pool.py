"""Pooling."""

from __future__ import annotations

from typing import Literal

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.pool import AdaptivePool, Pool
from oarlock.lower.layout import channels_first, own_layout, window_pads
from oarlock.lower.op import PaddleOp
from oarlock.lower.registry import lowers


def _pooled(op: PaddleOp, g: Builder, x: Value, kind: Literal["max", "avg"]) -> Value:
    window = tuple(op.static_ints("ksize", "kernel_size"))
    adaptive = op.attr("adaptive", False)
    if op.attr("global_pooling", False) or (adaptive and set(window) == {1}):
        return g.reduce("max" if kind == "max" else "mean", x, range(2, x.rank), keepdims=True)
    if adaptive:
        return g.emit(AdaptivePool(kind, window), x)
    strides, pads = tuple(op.attr("strides")), window_pads(op, len(window))
    rounding, exclusive = op.attr("ceil_mode", False), op.attr("exclusive", True)
    return g.emit(Pool(kind, window, strides, pads, bool(rounding), bool(exclusive)), x)


@lowers("pool2d", "pool3d", pir=["pool2d(x, kernel_size)", "pool3d(x)"])
def pool(op: PaddleOp, g: Builder) -> Value:
    kind = op.choice("pooling_type", {"max": "max", "avg": "avg"})
    return own_layout(op, g, _pooled(op, g, channels_first(op, g, op.input("x")), kind))
