"""The convolutions and matrix products of a graph whose weights can be rounded."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.core.ops.integer import MOST_TERMS
from oarlock.core.ops.matmul import MatMul
from oarlock.core.types import FLOAT32, Array

# With fewer, rounding the input and rescaling the sums cost more than the products save.
_LEAST_TERMS, _LEAST_FILTERS = 32, 8


class Operand(NamedTuple):
    """A tensor that layers read, with the axis that they sum over."""

    value: Value
    axis: int


@dataclass(eq=False)
class WeightedLayer:
    name: str
    node: Node
    op: Conv | ConvTranspose | MatMul
    weight: Array

    @property
    def operand(self) -> Operand:
        x = self.node.inputs[0]
        return Operand(x, x.rank - 1 if isinstance(self.op, MatMul) else 1)

    @property
    def bias(self) -> Array:
        """The op's own, as far as it is known before the run."""
        known = [value.constant for value in self.node.inputs[2:] if value.constant is not None]
        return np.nan_to_num(known[0], posinf=0, neginf=0) if known else np.zeros(())

    @property
    def filter_axis(self) -> int:
        """Of the weight."""
        return 0 if isinstance(self.op, Conv) else 1

    @property
    def filters(self) -> Array:
        return self.grouped(self.weight)

    def grouped(self, weight: Array) -> Array:
        """An array of the weight's shape as [group, filter, input channel, tap]."""
        groups = 1 if isinstance(self.op, MatMul) else self.op.groups
        first, second = weight.shape[:2]
        grouped = weight.reshape(groups, first // groups, second, -1)
        return grouped if isinstance(self.op, Conv) else grouped.swapaxes(1, 2)

    def by_input_channel(self, numbers: Array) -> Array:
        """One number for each input channel, in a shape that broadcasts against the weight."""
        if isinstance(self.op, Conv):
            groups = self.op.groups
            numbers = np.repeat(numbers.reshape(groups, -1), len(self.weight) // groups, axis=0)
        return numbers.reshape(*numbers.shape, *[1] * (self.weight.ndim - numbers.ndim))

    @property
    def reads_padding(self) -> bool:
        """If so, 0 has to stay 0 in its input."""
        if isinstance(self.op, Conv):
            return bool(np.any(self.op.pads)) if self.op.pads else max(self.weight.shape[2:]) > 1
        return isinstance(self.op, ConvTranspose)

    @property
    def kind(self) -> str:
        if isinstance(self.op, Conv):
            groups, _, channels, _ = self.filters.shape
            return "depthwise convolution" if channels == 1 < groups else "convolution"
        return "matrix product" if isinstance(self.op, MatMul) else "transposed convolution"

    @property
    def gains_speed(self) -> bool:
        _, filters, channels, taps = self.filters.shape
        terms = channels * taps
        if isinstance(self.op, ConvTranspose):  # Each place meets only some of the taps.
            terms //= math.prod(self.op.strides)
        return bool(terms >= _LEAST_TERMS and filters >= _LEAST_FILTERS)


def as_layer(node: Node) -> WeightedLayer | None:
    if not isinstance(node.op, Conv | ConvTranspose | MatMul):
        return None
    x, weight = node.inputs[0], node.inputs[1].constant
    if (
        weight is None
        or x.constant is not None
        or (isinstance(node.op, MatMul) and weight.ndim > 2)
    ):
        return None
    return WeightedLayer(node.describe(), node, node.op, weight)


def obstacle(layer: WeightedLayer, graph: Graph) -> str | None:
    """Why the layer cannot be quantized, if it cannot."""
    if layer.node not in graph.nodes:
        return "in a branch or a loop"
    if layer.weight.dtype != FLOAT32:
        return f"computes in {layer.weight.dtype}"
    if not layer.weight.size or not np.isfinite(layer.weight).all():
        return "weights are not finite numbers"
    if layer.node.inputs[0].type.dims is None:
        return "input has no fixed rank"
    return "sums would pass 32 bits" if layer.filters[0, 0].size > MOST_TERMS else None


def last_layers(graph: Graph, layers: list[WeightedLayer]) -> list[WeightedLayer]:
    """Those whose results reach an output without passing another of `layers`."""
    nodes = {layer.node for layer in layers}
    reaching = set(graph.outputs)
    for node in reversed(graph.nodes):
        if node not in nodes and reaching.intersection(node.outputs):
            reaching.update(node.reads())
    return [layer for layer in layers if layer.node.output in reaching]
