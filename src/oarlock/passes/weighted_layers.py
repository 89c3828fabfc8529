"""A graph's convolutions and GEMMs with constant weights: the layers that can be quantized."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.core.ops.matmul import MatMul
from oarlock.core.types import Array
from oarlock.passes.affine import as_affine
from oarlock.passes.rewrite import count_uses

_LARGEST_RATIO = 1e15


class Operand(NamedTuple):
    """A layer's input activation, with its channel axis. Several layers may share one."""

    value: Value
    axis: int


class AffineTail(NamedTuple):
    """The batch norm, bias and scaling after a convolution, as `y * scale + shift` per channel."""

    nodes: tuple[Node, ...]
    scale: Array
    shift: Array

    @property
    def is_constant(self) -> Array:
        """Whether each channel is all shift, as where training left a norm's scale at 0."""
        return np.asarray(np.abs(self.scale) * _LARGEST_RATIO <= np.abs(self.shift))

    @property
    def bias(self) -> Array:
        """The bias of the convolution that would have the shift's effect."""
        zeros = np.zeros_like(self.shift)
        return np.divide(self.shift, self.scale, out=zeros, where=~self.is_constant)


@dataclass(eq=False)
class WeightedLayer:
    name: str
    node: Node
    op: Conv | ConvTranspose | MatMul
    weight: Array
    tail: AffineTail | None = None

    @property
    def operand(self) -> Operand:
        x = self.node.inputs[0]
        return Operand(x, x.rank - 1 if isinstance(self.op, MatMul) else 1)

    @property
    def bias(self) -> Array:
        """The op's constant bias, or 0, plus that of its tail."""
        known = [value.constant for value in self.node.inputs[2:] if value.constant is not None]
        own = np.nan_to_num(known[0], posinf=0, neginf=0) if known else np.zeros(())
        return own + self.tail.bias if self.tail else own

    @property
    def filter_axis(self) -> int:
        """The weight's axis of output channels."""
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
        """Whether it reads zero padding, in which case its input cannot be given an offset."""
        if isinstance(self.op, Conv):
            return bool(np.any(self.op.pads)) if self.op.pads else max(self.weight.shape[2:]) > 1
        return isinstance(self.op, ConvTranspose)

    @property
    def kind(self) -> str:
        if isinstance(self.op, Conv):
            groups, _, channels, _ = self.filters.shape
            return "depthwise convolution" if channels == 1 < groups else "convolution"
        return "matrix product" if isinstance(self.op, MatMul) else "transposed convolution"


def weighted_layers(graph: Graph) -> list[WeightedLayer]:
    """In the order of running, with those inside branches and loops."""
    layers = [layer for node in graph.walk() if (layer := _as_layer(node))]
    uses = count_uses(graph)
    sole_readers = {x: node for node in graph.nodes for x in node.inputs if uses[x] == 1}
    for layer in layers:
        layer.tail = _affine_tail(layer, sole_readers)
    return layers


def _affine_tail(layer: WeightedLayer, sole_readers: Mapping[Value, Node]) -> AffineTail | None:
    op = layer.op
    # The groups of a transposed convolution share their weights' scales.
    if isinstance(op, MatMul) or (isinstance(op, ConvTranspose) and op.groups > 1):
        return None
    y, tail = layer.node.output, AffineTail((), np.ones(()), np.zeros(()))
    while (node := sole_readers.get(y)) and (step := as_affine(node, 1)):
        scale, shift = tail.scale * step.scale, tail.shift * step.scale + step.shift
        y, tail = node.output, AffineTail((*tail.nodes, node), scale, shift)
    return tail if tail.nodes else None


def _as_layer(node: Node) -> WeightedLayer | None:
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
