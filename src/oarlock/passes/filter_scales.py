"""Move per-channel scales from a layer's result onto its int8 weight, which gives the QDQ form."""

from __future__ import annotations

import numpy as np

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.core.ops.elementwise import Elementwise
from oarlock.core.ops.matmul import MatMul
from oarlock.core.ops.quantize import Dequantize
from oarlock.passes.rewrite import Rewriter, rewrite


def find_filter_scales(graph: Graph) -> None:
    if any(isinstance(node.op, Dequantize) for node in graph.walk()):
        rewrite(graph, _with_scaled_weight)


def _with_scaled_weight(node: Node, g: Rewriter) -> Value | None:
    if node.op != Elementwise("mul") or (scales := node.inputs[1].constant) is None:
        return None
    layer = g.sole_producer(node.inputs[0])
    if not (layer and isinstance(layer.op, Conv | ConvTranspose | MatMul)) or layer.inputs[2:]:
        return None
    op, source = layer.op, layer.inputs[1].producer
    if source is None or not isinstance(source.op, Dequantize):
        return None
    integers, ones = source.inputs
    if ones.constant is None or (ones.constant != 1).any() or integers.constant is None:
        return None
    axis = 0 if isinstance(op, Conv) else 1
    if isinstance(op, MatMul) and integers.rank != 2:
        return None
    count = integers.constant.shape[axis]
    groups = op.groups if isinstance(op, ConvTranspose) else 1  # They share their scales.
    bounds = scales.ravel()[:count]
    by_channel = np.tile(bounds, groups).reshape(-1, *[1] * (integers.rank - 2))
    if len(bounds) != count or not np.array_equal(scales, by_channel):
        return None
    g.origin = source.origin
    scaled = Dequantize(axis, source.op.levels, source.op.zero_point)
    weight = g.emit(scaled, integers, g.constant(bounds))
    g.origin = layer.origin
    return g.emit(op, layer.inputs[0], weight)
