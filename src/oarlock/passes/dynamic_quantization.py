"""Rewrite float layers as int8 ones, with no samples.

Weights are rounded now, with a step for each filter. Activations are rounded in the run.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from oarlock.core import pages
from oarlock.core.graph import Graph, Node, Value
from oarlock.core.op import Op
from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.core.ops.dynamic_quantize import CoarseGelu, QuantizeImages, QuantizeRows, Rescale
from oarlock.core.ops.elementwise import Elementwise
from oarlock.core.ops.integer import IntegerConv, IntegerMatMul
from oarlock.core.ops.slicing import END
from oarlock.core.types import FLOAT32, Array, DType
from oarlock.passes.rewrite import Rewriter, count_uses, rewrite
from oarlock.passes.weighted_layers import WeightedLayer, weighted_layers

_LEVELS = 127
MOST_TERMS = 2**31 // (255 * _LEVELS)  # whose sum fits in int32
# Narrower layers give coordinates and scores, or have too few terms for errors to average out.
_FEWEST_CHANNELS, _FEWEST_TERMS, _FEWEST_FILTERS = 16, 32, 24
# A stem's few channels carry large offsets, which magnify the rounding of the weights.
_STEM_LAYERS, _STEM_CHANNELS = 4, 64
_LARGE_HEAD = 1 << 18  # weights; a vocabulary's head is too much of the work to leave in float


class Int8Format(NamedTuple):
    """What the engine's fastest int8 instruction takes."""

    activations: DType
    limits_pairs: bool  # whether two neighboring weights must sum to 128 at most


def quantize_dynamically(
    graph: Graph, format: Int8Format, is_faster: Callable[[WeightedLayer], bool]
) -> None:
    """Takes a simplified graph. The engine's `is_faster` says which layers gain from int8."""
    layers = weighted_layers(graph)
    nodes = {layer.node for layer in layers}
    heads, depths = _heads(graph, nodes), _depths(graph, nodes)
    readers: dict[object, list[WeightedLayer]] = defaultdict(list)
    for layer in filter(_can_quantize, layers):
        is_stem = depths[layer.node] <= _STEM_LAYERS and layer.filters.shape[2] <= _STEM_CHANNELS
        if is_faster(layer) and not is_stem:
            can_share = is_pointwise(layer) and not _strides(layer)
            readers[layer.operand if can_share else layer].append(layer)
    groups = [
        _SharedInput(group)
        for group in readers.values()
        if sum(layer.weight.size for layer in group) >= _LARGE_HEAD
        or not all(layer.node in heads for layer in group)
    ]
    rewrite(graph, _Quantizer(graph, format, groups).rewrite)


def is_pointwise(layer: WeightedLayer) -> bool:
    """Whether each output row depends on one input row alone."""
    return set(layer.weight.shape[2:]) <= {1} and not layer.reads_padding


def _strides(layer: WeightedLayer) -> tuple[int, ...]:
    """None are given if all are 1."""
    return layer.op.strides if isinstance(layer.op, Conv) and max(layer.op.strides) > 1 else ()


def _can_quantize(layer: WeightedLayer) -> bool:
    if isinstance(layer.op, ConvTranspose) or layer.weight.dtype != FLOAT32:
        return False
    if not layer.weight.size or layer.weight.ndim > 4 or len(layer.node.inputs) > 2:
        return False
    _, filters, channels, taps = layer.filters.shape
    if channels < _FEWEST_CHANNELS or filters < _FEWEST_FILTERS:
        return False
    return bool(_FEWEST_TERMS <= channels * taps <= MOST_TERMS)


def _depths(graph: Graph, layers: set[Node]) -> dict[Node, int]:
    """For each node, the most layers on a path from the inputs through it."""
    depths: dict[Node, int] = {}
    for node in graph.walk():
        before = (depths.get(value.producer, 0) for value in node.inputs if value.producer)
        depths[node] = max(before, default=0) + (node in layers)
    return depths


def _heads(graph: Graph, layers: set[Node]) -> set[Node]:
    """The layers whose results no other layer reads, so that their errors reach the outputs."""
    read: set[Value] = set()
    for node in reversed(list(graph.walk())):
        if node in layers or not read.isdisjoint(node.outputs):
            read.update(node.reads())
            read.update(value for region in node.regions for value in region.outputs)
    return {node for node in layers if node.output not in read}


@dataclass(eq=False)
class _SharedInput:
    """Layers that read the same activation, which is quantized once for them all."""

    layers: list[WeightedLayer]
    # For each region that has needed it: the integers, their step and their zero point.
    quantized: dict[Graph, list[Value]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.weights = tuple(layer.node.inputs[1] for layer in self.layers)


def _gains(layers: Sequence[WeightedLayer]) -> Array | None:
    """Channel equalization. None if a weight is not finite.

    A channel with small weights tends to have large activations. Scaling it by the square root of
    its largest relative weight shares the imbalance between the two, so neither loses many bits.
    """
    relative = []
    for layer in layers:
        sizes = np.abs(layer.filters).max(axis=3)
        largest = sizes.max(axis=2, keepdims=True)
        if not np.isfinite(largest).all():
            return None
        sizes /= np.where(largest > 0, largest, np.float32(1))
        relative.append(sizes.max(axis=1).ravel())
    return np.asarray(np.sqrt(np.max(relative, axis=0)))


def rounded_filters(filters: Array, limits_pairs: bool) -> tuple[Array, Array, Array]:
    """[group, filter, input channel, tap] in int8, and each filter's total and step."""
    largest = np.abs(filters).max(axis=(2, 3), keepdims=True)
    if limits_pairs:
        pairs = np.abs(filters[:, :, :-1:2] + filters[:, :, 1::2])
        largest = np.maximum(largest, pairs.max(axis=(2, 3), keepdims=True))
    steps = np.maximum(largest / np.float32(_LEVELS), np.finfo(np.float32).tiny)
    whole = np.rint(filters / steps).astype(np.int8)
    return whole, whole.sum(axis=(2, 3), dtype=np.int32).astype(FLOAT32), steps[..., 0, 0]


def _rounded(layer: WeightedLayer, gains: Array, limits_pairs: bool) -> list[Array]:
    """The weight in int8, and each filter's total and step."""
    weight = layer.weight / layer.by_input_channel(np.where(gains > 0, gains, np.float32(1)))
    whole, totals, steps = rounded_filters(layer.grouped(weight), limits_pairs)
    integers = whole.reshape(weight.shape) if isinstance(layer.op, Conv) else whole[0, :, :, 0].T
    pages.release(layer.weight)
    shape = (-1, *[1] * (weight.ndim - 2))
    return [integers, totals.reshape(shape), steps.reshape(shape)]


class _Quantizer:
    def __init__(self, graph: Graph, format: Int8Format, groups: Sequence[_SharedInput]) -> None:
        self._format = format
        self._layers = {layer.node: (layer, group) for group in groups for layer in group.layers}
        # A weight that several layers share is rounded once, so that it is packed once.
        self._gains: dict[tuple[Value, ...], Array | None] = {}
        self._rounded: dict[tuple[Value, tuple[Value, ...]], list[Value]] = {}
        uses = count_uses(graph)
        inputs = ((group.layers[0].operand.value, len(group.layers)) for group in groups)
        self._only_quantized = {value for value, readers in inputs if uses[value] == readers}

    def rewrite(self, node: Node, g: Rewriter) -> Value | None:
        if node.output in self._only_quantized and node.op in _GELUS:
            return g.emit(CoarseGelu(), *node.inputs)
        if node not in self._layers:
            return None
        layer, group = self._layers.pop(node)
        if group.weights not in self._gains:
            self._gains[group.weights] = _gains(group.layers)
        if (gains := self._gains[group.weights]) is None:
            return None
        if (key := (node.inputs[1], group.weights)) not in self._rounded:
            rounded = _rounded(layer, gains, self._format.limits_pairs)
            self._rounded[key] = list(map(g.constant, rounded))
        if g.graph not in group.quantized:
            group.quantized[g.graph] = self._quantize_input(g, layer, g.constant(gains))
        integers, step, zero = group.quantized[g.graph]
        weight, totals, steps = self._rounded[key]
        sums = g.emit(_integer_op(layer), integers, weight)
        return g.emit(Rescale(), sums, step, zero, totals, steps)

    def _quantize_input(self, g: Rewriter, layer: WeightedLayer, gains: Value) -> list[Value]:
        (x, axis), dtype = layer.operand, self._format.activations
        if isinstance(layer.op, Conv) and not is_pointwise(layer):
            return g.emit_all(QuantizeImages(dtype, layer.op, layer.weight.shape[2:]), x, gains)
        if strides := _strides(layer):
            x = g.slice(x, range(2, x.rank), [0] * len(strides), [END] * len(strides), strides)
        return g.emit_all(QuantizeRows(dtype, axis), x, gains)


_GELUS = (Elementwise("gelu"), Elementwise("gelu_tanh"))


def _integer_op(layer: WeightedLayer) -> Op:
    """The layer on its quantized input, which has had any padding or subsampling."""
    if not isinstance(conv := layer.op, Conv):
        return IntegerMatMul()
    axes = len(conv.strides)
    strides = (1,) * axes if is_pointwise(layer) else conv.strides
    return IntegerConv(Conv(strides, ((0, 0),) * axes, conv.dilations, conv.groups))
