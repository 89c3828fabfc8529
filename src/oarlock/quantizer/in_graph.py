"""Puts int8 layers into a core graph."""

from __future__ import annotations

from collections.abc import Mapping

from oarlock.core.builder import Builder
from oarlock.core.graph import Graph, Node, Value, constant
from oarlock.core.ops.quantize import Dequantize, Quantize, aligned
from oarlock.core.types import BOOL, FLOAT32, TensorType
from oarlock.passes.rewrite import Rewriter, rewrite
from oarlock.quantizer.layers import Operand, WeightedLayer
from oarlock.quantizer.ranges import LEVELS, Rounding
from oarlock.quantizer.weights import Int8Layer, Plan


def with_int8(graph: Graph, plan: Plan) -> Graph:
    return _rewritten(graph, plan, {})


def with_switches(graph: Graph, plan: Plan) -> Graph:
    """It takes one more input for each layer of the plan: a bool that turns its int8 form on."""
    return _rewritten(graph, plan, {layer: Value(TensorType(BOOL, ())) for layer in plan})


def _rewritten(graph: Graph, plan: Plan, switches: Mapping[WeightedLayer, Value]) -> Graph:
    copy = graph.copy()
    copy.inputs += switches.values()
    twins = dict(zip(graph.nodes, copy.nodes))
    layers = {twins[layer.node]: layer for layer in plan}
    rounded: dict[Operand, Value] = {}

    def replace(node: Node, g: Rewriter) -> Value | None:
        if (layer := layers.get(node)) is None:
            return None
        operand, int8 = layer.operand, plan[layer]
        if operand not in rounded:
            rounded[operand] = _rounded(g, node.inputs[0], operand.axis, int8.rounding)
        y = _int8_layer(g, layer, int8, rounded[operand], node.inputs[2:])
        return g.where(switches[layer], y, g.emit(node.op, *node.inputs)) if switches else y

    rewrite(copy, replace)
    return copy


def _rounded(g: Builder, x: Value, axis: int, rounding: Rounding) -> Value:
    if rounding.has_gain:
        x = g.mul(x, g.constant(aligned(rounding.gain, x.rank, axis)))
    if rounding.has_offset:
        x = g.add(x, g.constant(aligned(rounding.offset, x.rank, axis)))
    zero, bound = rounding.zero_point, g.constant(rounding.bound, FLOAT32)
    integers = g.emit(Quantize(None, LEVELS, -128 - zero, 127 - zero, True, zero), x, bound)
    return g.emit(Dequantize(None, LEVELS, zero), integers, bound)


def _int8_layer(
    g: Builder, layer: WeightedLayer, int8: Int8Layer, x: Value, bias: list[Value]
) -> Value:
    integers = constant(int8.integers, layer.node.inputs[1].name)
    weight = g.emit(Dequantize(layer.filter_axis, LEVELS), integers, g.constant(int8.bounds))
    correction = g.constant(int8.correction)
    if layer.kind == "matrix product":
        return g.add(g.matmul(x, weight), correction)
    return g.emit(layer.op, x, weight, g.add(bias[0], correction) if bias else correction)
