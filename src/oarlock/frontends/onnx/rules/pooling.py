"""Pooling in sliding windows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Literal

import numpy as np

from oarlock.core.graph import Value
from oarlock.core.ops.pool import Pool
from oarlock.core.ops.reduction import extremes
from oarlock.core.ops.slicing import END
from oarlock.errors import UnsupportedError
from oarlock.frontends.common.axes import extent, positions, sizes
from oarlock.frontends.common.layout import spatial_sizes
from oarlock.frontends.onnx.flow import FlowBuilder
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx
from oarlock.frontends.onnx.windows import Amounts, Window, known_pads, read_window

_MAX_TAPS = 4096  # in a window that is decomposed into slices


def _overshoots(node: NodeReader, window: Window) -> list[int]:
    """The extra padding at the end that makes floor mode give the windows of ceil_mode.

    A last window that would start in the padding is dropped.
    """
    if not node.attr("ceil_mode", 0) or node.attr("auto_pad") not in ("NOTSET", ""):
        return [0] * len(window.sizes)
    axes = zip(window.strides, window.extents, window.pads)
    return [max(min(stride - 1, extent - 1 - after), 0) for stride, extent, (_, after) in axes]


def _with_overshoots(amounts: Amounts, overshoots: Sequence[int]) -> Amounts:
    sides = zip(amounts, overshoots)
    return [(a, b + more if isinstance(b, int) else b) for (a, b), more in sides]


def _taps(g: FlowBuilder, x: Value, window: Window, amounts: Amounts, fill: float) -> list[Value]:
    """For each tap of the window, in row-major order, the strided slice of x that it reads."""
    if math.prod(window.sizes) > _MAX_TAPS:
        raise UnsupportedError(
            f"these attributes are supported up to a window of {_MAX_TAPS} places"
        )
    g.count_ops(4 * math.prod(window.sizes))
    x = g.pad(x, dict(enumerate(amounts, 2)), fill)
    taps = []
    for place in np.ndindex(*window.sizes):
        starts = np.multiply(place, window.dilations).tolist()
        ends = [start + 1 - extent or END for start, extent in zip(starts, window.extents)]
        taps.append(g.slice(x, range(2, x.rank), starts, ends, window.strides))
    return taps


def _core_pool(kind: Literal["max", "avg"], window: Window, amounts: Amounts) -> Pool | None:
    """The core's op, if it has these windows. Its averages leave the padding out."""
    pads = known_pads(amounts)
    if max(window.dilations) > 1 or (pads is None and window.same != "SAME_UPPER"):
        return None
    return Pool(kind, window.sizes, window.strides, pads)


@lowers_onnx("AveragePool")
def average_pool(node: NodeReader, g: FlowBuilder) -> Value:
    return averaged(node, g, node.input())


def averaged(node: NodeReader, g: FlowBuilder, x: Value) -> Value:
    window = read_window(node)
    amounts, overshoots = window.amounts(g, x), _overshoots(node, window)
    pads = known_pads(amounts)
    if node.attr("count_include_pad") and max(window.dilations) > 1:
        # Here alone, the standard's reference also counts what ceil_mode adds.
        taps = _taps(g, x, window, _with_overshoots(amounts, overshoots), 0)
        return g.div(reduce(g.add, taps), len(taps))
    if node.attr("count_include_pad") and (pads is None or np.any(pads)):
        if pads and all(a == b for a, b in pads) and not any(overshoots):
            return g.emit(Pool("avg", window.sizes, window.strides, pads, exclusive=False), x)
        x, amounts = g.pad(x, dict(enumerate(amounts, 2))), [(0, 0)] * len(amounts)
    amounts = _with_overshoots(amounts, overshoots)
    if pool := _core_pool("avg", window, amounts):
        return g.emit(pool, x)
    ones = g.full([1, 1, spatial_sizes(g, x)], 1, x.dtype)
    return g.div(*(reduce(g.add, _taps(g, v, window, amounts, 0)) for v in (x, ones)))


@lowers_onnx("LpPool", "GlobalLpPool")
def norm_pool(node: NodeReader, g: FlowBuilder) -> Value:
    powers = g.apply("pow", g.apply("abs", node.input()), node.attr("p"))
    if node.type == "GlobalLpPool":
        total = g.reduce("sum", powers, range(2, powers.rank), keepdims=True)
    else:
        window = read_window(node)
        amounts = _with_overshoots(window.amounts(g, powers), _overshoots(node, window))
        total = reduce(g.add, _taps(g, powers, window, amounts, 0))
    return g.apply("pow", total, 1 / node.attr("p"))


@lowers_onnx("MaxPool")
def max_pool(node: NodeReader, g: FlowBuilder) -> list[Value]:
    x, window = node.input(), read_window(node)
    amounts = _with_overshoots(window.amounts(g, x), _overshoots(node, window))
    is_column_major = node.choice("storage_order", {0: False, 1: True}, 0)
    if not node.wants(1) and (pool := _core_pool("max", window, amounts)):
        return [g.emit(pool, x)]
    best, *others = _taps(g, x, window, amounts, extremes(x.dtype)[0])
    if not node.wants(1):
        return [reduce(partial(g.apply, "max"), others, best)]
    order = [0, 1, *range(2, x.rank)[:: -1 if is_column_major else 1]]
    places = g.reshape(positions(g, extent(g, x, order)), sizes(g, x, order), zero_copies=False)
    index, *indices = _taps(g, g.transpose(places, order), window, amounts, -1)
    for value, place in zip(others, indices):
        wins = g.apply("or", g.apply("greater", value, best), g.apply("less", index, 0))
        best, index = g.where(wins, value, best), g.where(wins, place, index)
    return [best, index]
