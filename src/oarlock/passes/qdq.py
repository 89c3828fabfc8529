"""Turn float layers into int8 ones in QDQ form: a float op between dequantized operands."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Graph, Node, Value, constant
from oarlock.core.ops.matmul import MatMul
from oarlock.core.ops.quantize import Dequantize, Quantize, aligned
from oarlock.core.types import BOOL, FLOAT32, Array, TensorType
from oarlock.passes.rewrite import Rewriter, rewrite
from oarlock.passes.weighted_layers import AffineTail, Operand, WeightedLayer

LEVELS = 127
# Some runtimes add the bias to the int32 accumulator, so it may be at most this many of its steps.
LARGEST_BIAS = 2**24
SMALLEST_BOUND = 1e-20


@dataclass(frozen=True, eq=False)
class InputQuantization:
    """`x * gain + offset` is quantized to int8, with one scale and one zero point.

    The gain and the offset are per channel, as in SmoothQuant. The layers' weights and biases
    undo them.
    """

    gain: Array
    offset: Array
    bound: float  # the scale times `LEVELS`, which is how Paddle states it
    zero_point: int

    @property
    def step(self) -> float:
        """The scale, in ONNX's sense."""
        return self.bound / LEVELS

    @property
    def has_gain(self) -> bool:
        return bool((self.gain != 1).any())

    @property
    def has_offset(self) -> bool:
        return bool(self.offset.any())

    def applied(self, rows: Array) -> Array:
        """The rows as the layers see them, after the QDQ pair."""
        steps = np.rint((rows * self.gain + self.offset) / np.float32(self.step))
        held = np.clip(steps, -128 - self.zero_point, 127 - self.zero_point)
        return np.asarray(held * np.float32(self.step))


@dataclass(frozen=True, eq=False)
class Int8Layer:
    quantization: InputQuantization  # Layers that read one tensor share this object.
    integers: Array  # in the weight's shape
    bounds: Array  # each filter's scale times `LEVELS`
    correction: Array  # what bias correction adds to each output channel


Int8Layers = Mapping[WeightedLayer, Int8Layer]


def with_int8(graph: Graph, int8_layers: Int8Layers) -> Graph:
    """A copy of the graph with these layers in int8."""
    return _rewritten(graph, int8_layers, {})


def with_switches(graph: Graph, int8_layers: Int8Layers) -> Graph:
    """A copy that takes one more input for each layer: a bool that selects int8 over float."""
    switches = {layer: Value(TensorType(BOOL, ())) for layer in int8_layers}
    return _rewritten(graph, int8_layers, switches)


def _rewritten(
    graph: Graph, int8_layers: Int8Layers, switches: Mapping[WeightedLayer, Value]
) -> Graph:
    copy = graph.copy()
    copy.inputs += switches.values()
    copied_nodes = dict(zip(graph.nodes, copy.nodes))
    layers = {copied_nodes[layer.node]: layer for layer in int8_layers}
    pairs: dict[tuple[Operand, InputQuantization], Value] = {}
    folded: set[Node] = set()

    def replace(node: Node, g: Rewriter) -> Value | None:
        if node in folded:
            (y,) = (x for x in node.inputs if x.constant is None)
            y.name = node.output.name or y.name
            return y
        if (layer := layers.get(node)) is None:
            return None
        operand, int8 = layer.operand, int8_layers[layer]
        if (key := (operand, int8.quantization)) not in pairs:
            pairs[key] = _qdq_pair(g, node.inputs[0], operand.axis, int8.quantization)
        biases = node.inputs[2:]
        if layer.tail and not switches:
            int8 = _with_tail(layer, int8, layer.tail)
            biases = [g.mul(x, g.constant(layer.tail.scale, FLOAT32)) for x in biases]
            folded.update(copied_nodes[each] for each in layer.tail.nodes)
        y = _int8_layer(g, layer, int8, pairs[key], biases)
        return g.where(switches[layer], y, g.emit(node.op, *node.inputs)) if switches else y

    rewrite(copy, replace)
    return copy


def _qdq_pair(g: Builder, x: Value, axis: int, quantization: InputQuantization) -> Value:
    if quantization.has_gain:
        x = g.mul(x, g.constant(aligned(quantization.gain, x.rank, axis)))
    if quantization.has_offset:
        x = g.add(x, g.constant(aligned(quantization.offset, x.rank, axis)))
    zero, bound = quantization.zero_point, g.constant(quantization.bound, FLOAT32)
    integers = g.emit(Quantize(None, LEVELS, -128 - zero, 127 - zero, True, zero), x, bound)
    return g.emit(Dequantize(None, LEVELS, zero), integers, bound)


def _int8_layer(
    g: Builder, layer: WeightedLayer, int8: Int8Layer, x: Value, biases: list[Value]
) -> Value:
    integers = constant(int8.integers, layer.node.inputs[1].name)
    weight = g.emit(Dequantize(layer.filter_axis, LEVELS), integers, g.constant(int8.bounds))
    correction = g.constant(int8.correction)
    if isinstance(layer.op, MatMul):
        return g.add(g.matmul(x, weight), correction)
    return g.emit(layer.op, x, weight, g.add(biases[0], correction) if biases else correction)


def _with_tail(layer: WeightedLayer, int8: Int8Layer, tail: AffineTail) -> Int8Layer:
    """Folds the tail in, since ONNX Runtime has no integer kernel for a layer that one follows."""
    bias = int8.correction * tail.scale + tail.shift
    bias_bounds = np.abs(bias) / int8.quantization.step / LARGEST_BIAS * LEVELS
    bounds = np.where(tail.is_constant, bias_bounds, int8.bounds * np.abs(tail.scale))
    signs = np.where(tail.is_constant, 0, np.sign(tail.scale)).astype(np.int8)
    return Int8Layer(
        int8.quantization,
        int8.integers * aligned(signs, int8.integers.ndim, layer.filter_axis),
        np.maximum(bounds, SMALLEST_BOUND).astype(FLOAT32),
        bias.astype(FLOAT32),
    )
