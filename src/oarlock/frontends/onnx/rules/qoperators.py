"""ONNX Runtime's QOperator ops. Each is a float op between dequantizing and quantizing."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import FLOAT32
from oarlock.frontends.common.axes import swap_last
from oarlock.frontends.onnx.contrib import microsoft
from oarlock.frontends.onnx.flow import FlowBuilder
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx
from oarlock.frontends.onnx.rules.activations import normalized
from oarlock.frontends.onnx.rules.pooling import averaged
from oarlock.frontends.onnx.rules.quantization import dequantized, requantized


def _real(node: NodeReader, g: Builder, first: int) -> Value:
    """From the three inputs that start there: integers, their scale and their zero point."""
    return dequantized(
        g, node.input(first), g.scalar(node.input(first + 1)), node.optional(first + 2), 0
    )


def _result(node: NodeReader, g: Builder, y: Value, first: int) -> Value:
    zero_point = node.optional(first + 1) or g.constant(0, node.input().dtype)
    return requantized(g, y, node.input(first), zero_point)


@lowers_onnx(*microsoft("QLinearAdd", "QLinearMul"))
def binary(node: NodeReader, g: Builder) -> Value:
    y = g.apply(node.type[-3:].lower(), _real(node, g, 0), _real(node, g, 3))
    return _result(node, g, y, 6)


@lowers_onnx(*microsoft("QLinearSigmoid"))
def sigmoid(node: NodeReader, g: Builder) -> Value:
    return _result(node, g, g.apply("sigmoid", _real(node, g, 0)), 3)


@lowers_onnx(*microsoft("QLinearLeakyRelu"))
def leaky_relu(node: NodeReader, g: Builder) -> Value:
    y = g.apply("leaky_relu", _real(node, g, 0), parameters=[node.attr("alpha")])
    return _result(node, g, y, 3)


@lowers_onnx(*microsoft("QLinearSoftmax"))
def softmax(node: NodeReader, g: Builder) -> Value:
    y = normalized(g, "Softmax", _real(node, g, 0), node.attr("axis"), node.attr("opset"))
    return _result(node, g, y, 3)


@lowers_onnx(*microsoft("QLinearGlobalAveragePool"))
def global_pool(node: NodeReader, g: Builder) -> Value:
    x = _real(node, g, 0)
    return _result(node, g, g.reduce("mean", x, range(2, x.rank), keepdims=True), 3)


@lowers_onnx(*microsoft("QLinearAveragePool"))
def average_pool(node: NodeReader, g: FlowBuilder) -> Value:
    return _result(node, g, averaged(node, g, _real(node, g, 0)), 3)


@lowers_onnx(*microsoft("QLinearConcat"))
def concat(node: NodeReader, g: Builder) -> Value:
    parts = [_real(node, g, first) for first in range(2, len(node.inputs()), 3)]
    return requantized(g, g.concat(parts, node.attr("axis")), node.input(0), node.input(1))


@lowers_onnx(*microsoft("QLinearWhere"))
def where(node: NodeReader, g: Builder) -> Value:
    y = g.where(node.input(), _real(node, g, 1), _real(node, g, 4))
    return requantized(g, y, node.input(7), node.input(8))


@lowers_onnx(*microsoft("QGemm"))
def gemm(node: NodeReader, g: Builder) -> Value:
    # Transposing the integers leaves a layer that the passes know as an integer one.
    a, b = (
        swap_last(g, node.input(index)) if node.attr(name) else node.input(index)
        for index, name in ((0, "transA"), (3, "transB"))
    )
    a_scale, b_scale = g.scalar(node.input(1)), node.input(4)
    left = dequantized(g, a, a_scale, node.optional(2), axis=0)
    y = g.matmul(left, dequantized(g, b, b_scale, node.optional(5), axis=1))
    if bias := node.optional(6):
        y = g.add(y, g.mul(g.cast(bias, FLOAT32), g.mul(a_scale, b_scale)))
    y = y if node.attr("alpha") == 1 else g.mul(y, node.attr("alpha"))
    return _result(node, g, y, 7) if node.optional(7) else y
