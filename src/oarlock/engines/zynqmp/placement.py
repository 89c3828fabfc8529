"""Choose the nodes that the device runs, and fuse them as Lite's optimizer does."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.graph import Graph, Node, Value
from oarlock.core.op import Op
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.elementwise import Elementwise
from oarlock.core.ops.matmul import MatMul
from oarlock.core.ops.pool import Pool
from oarlock.core.ops.reduction import Reduce
from oarlock.core.ops.slicing import Concat
from oarlock.core.types import FLOAT32, Array
from oarlock.engines.zynqmp import elements
from oarlock.engines.zynqmp.numerics import filters_per_block

_ACTIVATIONS = (Elementwise("relu"), Elementwise("clip", (0, 6)), Elementwise("sigmoid"))


@frozen
class DeviceOp(Op):
    """A processing element that replaces several nodes. The CPU can fall back on those."""

    element: elements.ProcessingElement
    group: tuple[Node, ...]


def place_on_device(graph: Graph) -> None:
    readers: dict[Value, list[Node | None]] = defaultdict(list)
    for node in graph.nodes:
        for value in node.reads():
            readers[value].append(node)
    for value in graph.outputs:
        readers[value].append(None)
    absorbed: set[Node] = set()
    placed = []
    for node in graph.nodes:
        for region in node.regions:
            place_on_device(region)
        if node in absorbed:
            continue
        group = _FusionGroup(node, readers)
        element = _element_for(group) if _fits_device(node) else None
        if element is None:
            placed.append(node)
            continue
        if not isinstance(element, elements.ConcatElement):
            element.activation = group.take_activation()
        absorbed.update(group.nodes)
        op = DeviceOp(element, tuple(group.nodes))
        takes_all = isinstance(element, elements.ConcatElement)
        inputs = [value for value in node.inputs if takes_all or value.constant is None]
        placed.append(Node(op, inputs, group.nodes[-1].outputs, origin=node.origin))
    graph.nodes = placed


class _FusionGroup:
    """A node, and the sole readers of its result that have been fused into it."""

    def __init__(self, head: Node, readers: dict[Value, list[Node | None]]) -> None:
        self.head, self.readers, self.nodes = head, readers, [head]

    def take_affine(self, axis: int, multiplier: Array, bias: Array) -> tuple[Array, Array]:
        """Fuse the rest of the same Paddle op and, after weights, biases and batch norms.

        A separate `scale` op stays separate, as on the board, so its input can still overflow.
        """
        has_weights = not isinstance(self.head.op, Elementwise)
        while (node := self._sole_reader()) and (affine := _as_affine(node, axis)):
            factor, shift = affine
            fusible = node.origin.startswith("batch_norm") or node.op == Elementwise("add")
            same_op = node.origin == self.nodes[-1].origin
            channels = self.head.output.shape[axis]
            fits = {factor.size, shift.size} <= {1, channels or max(multiplier.size, bias.size)}
            if not fits or not (same_op or (has_weights and fusible)):
                break
            multiplier, bias = multiplier * factor, bias * factor + shift
            self.nodes.append(node)
        return multiplier, bias

    def take_activation(self) -> Elementwise | None:
        node = self._sole_reader()
        if node is None or not isinstance(node.op, Elementwise):
            return None
        if node.op not in _ACTIVATIONS and node.op.function != "leaky_relu":
            return None
        self.nodes.append(node)
        return node.op

    def _sole_reader(self) -> Node | None:
        readers = self.readers[self.nodes[-1].output]
        return readers[0] if len(readers) == 1 else None


def _fits_device(node: Node) -> bool:
    """Vectors and scalars stay on the CPU: they are mostly sizes and counters."""
    result = node.outputs[0].type if len(node.outputs) == 1 else None
    return (
        result is not None
        and not result.is_list
        and result.dtype == FLOAT32
        and 2 <= len(result.dims or ()) <= 4
        and any(value.constant is None for value in node.inputs)
    )


def _element_for(group: _FusionGroup) -> elements.ProcessingElement | None:
    node, op = group.head, group.head.op
    rank = node.output.rank
    if isinstance(op, Conv) and rank == 4:
        return _convolution(group, op)
    if isinstance(op, MatMul):
        return _fully_connected(group)
    if isinstance(op, Pool) and rank == 4:
        return elements.PoolingElement(op)
    if op == Reduce("mean", (2, 3), keepdims=True):
        return elements.GlobalPooling("avg")
    if op == Reduce("max", (2, 3), keepdims=True):
        return elements.GlobalPooling("max")
    if isinstance(op, Concat):
        read_later = (group.readers[value][-1] is not node for value in node.inputs)
        return elements.ConcatElement(op.axis % rank, tuple(read_later))
    if affine := _as_affine(node, 1):
        multiplier, bias = group.take_affine(1, *affine)
        adds_first = [n.op.name for n in group.nodes] == ["add", "mul"]
        return elements.Scale(multiplier, bias, adds_first and node.origin.startswith("scale "))
    if all(value.constant is None for value in node.inputs):
        if op == Elementwise("add"):
            return elements.Add()
        if op == Elementwise("mul") and node.origin.startswith(("elementwise_mul", "multiply")):
            return elements.Gate()
    return None


def _convolution(group: _FusionGroup, conv: Conv) -> elements.ProcessingElement | None:
    weights, *own_bias = (value.constant for value in group.head.inputs[1:])
    bias = own_bias[0] if own_bias else np.zeros(1, FLOAT32)
    if weights is None or bias is None or not _fits_filters(weights):
        return None
    multiplier, bias = group.take_affine(1, np.ones(1, FLOAT32), bias)
    weights = weights * multiplier.reshape(-1, 1, 1, 1)
    is_depthwise = conv.groups > 1 and weights.shape[1] == 1
    return (elements.Depthwise if is_depthwise else elements.Convolution)(conv, weights, bias)


def _fully_connected(group: _FusionGroup) -> elements.ProcessingElement | None:
    weights = group.head.inputs[1].constant
    if weights is None or weights.ndim != 2 or not _fits_filters(weights.T):
        return None
    multiplier, bias = group.take_affine(-1, np.ones(1, FLOAT32), np.zeros(1, FLOAT32))
    return elements.FullyConnected((weights * multiplier).T, bias)


def _fits_filters(weights: Array) -> bool:
    finite = weights.size > 0 and bool(np.isfinite(weights).all())
    return finite and filters_per_block(weights[0].size) > 0


def _as_affine(node: Node, axis: int) -> tuple[Array, Array] | None:
    """The node as x * multiplier + bias, with constants that vary along `axis` alone."""
    if node.op not in (Elementwise("add"), Elementwise("mul")):
        return None
    x, y = sorted(node.inputs, key=lambda value: value.constant is not None)
    if x.constant is not None or y.constant is None or x.type.dims is None or y.rank > x.rank:
        return None
    dims = (1,) * (x.rank - y.rank) + y.constant.shape
    if y.constant.size != dims[axis] or not y.constant.size:
        return None
    values = y.constant.ravel()
    if node.op == Elementwise("add"):
        return np.ones(1, FLOAT32), values
    return values, np.zeros(1, FLOAT32)
