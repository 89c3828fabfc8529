"""Rewrite the ops of ONNX's dynamic quantization as those that have kernels.

A GEMM knows its zero points beforehand. One that only the run knows is taken out of the sum:
Σ (x - z) w = Σ x w - z Σ w.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Graph, Node, Value
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.dynamic_quantize import QuantizeTensor, TensorRange
from oarlock.core.ops.integer import CenteredProduct, IntegerConv, IntegerMatMul, Saturate
from oarlock.core.ops.matmul import MatMul
from oarlock.core.types import FLOAT32, INT32, Array
from oarlock.passes.rewrite import Rewriter, rewrite

_EXACT_TAPS = 2**24 // 255**2  # whose sum float32 holds exactly
_UINT8 = np.dtype("uint8")


def center_products(graph: Graph) -> None:
    """Takes a simplified graph. A product of two activations stays as it is."""
    if any(isinstance(node.op, QuantizeTensor | CenteredProduct) for node in graph.walk()):
        rewrite(graph, _for_kernels)


def _for_kernels(node: Node, g: Rewriter) -> Value | Sequence[Value] | None:
    if isinstance(node.op, QuantizeTensor):
        scale, zero = g.emit_all(TensorRange(), *node.inputs)
        shifted = g.add(g.apply("round", g.div(node.inputs[0], scale)), zero)
        return g.emit(Saturate(_UINT8, 0, 255, True), shifted), scale, g.cast(zero, _UINT8)
    if not isinstance(node.op, CenteredProduct):
        return None
    layer, (x, right, zero, right_zero) = node.op.layer, node.inputs
    weight, weight_zero = right.constant, right_zero.constant
    if weight is None or weight_zero is None or not weight.size:
        return None
    if isinstance(layer, MatMul):
        return _on_integers(g, layer, x, zero, weight, weight_zero) if weight.ndim == 2 else None
    if weight.shape[1] > 1 or weight[0].size > _EXACT_TAPS:
        return _on_integers(g, layer, x, zero, weight, weight_zero)
    # A depthwise layer is bound by memory, and in floats it needs no padded copy.
    centered = g.sub(g.cast(x, FLOAT32), g.cast(zero, FLOAT32))
    sums = g.emit(layer, centered, g.constant(weight.astype(FLOAT32) - weight_zero))
    return g.cast(g.apply("round", sums), INT32)


def _on_integers(
    g: Builder, layer: Conv | MatMul, x: Value, zero: Value, weight: Array, weight_zero: Array
) -> Value:
    is_known = zero.constant is not None and zero.constant.size == 1
    known_zero = zero.constant.item() if zero.constant is not None and is_known else 0
    product: IntegerConv | IntegerMatMul = IntegerMatMul((known_zero, 0))
    summed, by_filter, ones = [0], [-1], [len(weight), 1]
    if isinstance(layer, Conv):
        if not is_known and layer.pads and np.any(layer.pads):
            x = g.pad(x, dict(enumerate(layer.pads, 2)), g.scalar(zero))
            layer = Conv(layer.strides, ((0, 0),) * len(layer.pads), layer.dilations, layer.groups)
        product = IntegerConv(layer, (known_zero, 0))
        summed, by_filter = [*range(1, weight.ndim)], [-1, *[1] * (weight.ndim - 2)]
        ones = [layer.groups, *weight.shape[1:]]

    centered = weight.astype(np.int16) - weight_zero
    if centered.min() >= -128 and centered.max() <= 127:
        sums = g.emit(product, x, g.constant(centered, np.int8))
    else:  # The rest of the weight's zero point is multiplied by the activations' sum.
        middle = 128 * (weight.dtype == _UINT8)
        sums = g.emit(product, x, g.constant(weight.astype(np.int16) - middle, np.int8))
        window_sums = g.emit(product, x, g.constant(np.ones(ones, np.int8)))
        if isinstance(layer, Conv) and layer.groups > 1:
            groups = np.arange(len(weight)) // (len(weight) // layer.groups)
            window_sums = g.gather(window_sums, g.constant(groups, np.int64), 1)
        rest = middle - weight_zero.astype(INT32).reshape(by_filter)
        sums = g.add(sums, g.mul(window_sums, g.constant(rest, INT32)))
    if is_known:
        return sums
    totals = g.constant(centered.sum(tuple(summed), INT32).reshape(by_filter))
    return g.sub(sums, g.mul(g.cast(zero, INT32), totals))
