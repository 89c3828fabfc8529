"""Removes identities, common subexpressions and dead nodes from a graph of ONNX nodes."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable

import numpy as np

from oarlock.core.graph import Graph, Node, Value, constant
from oarlock.core.types import INT64, TensorType
from oarlock.writers.onnx.builder import ABSENT, OnnxOp

SMALL_CONSTANT = 64  # elements; equal ones of this size or less are shared

_RANDOM = ("Random", "Multinomial", "Bernoulli")
_IDENTITY = OnnxOp("Identity")
_TAKE_EMPTY_SETTINGS = ("Expand", "Reshape", "Resize")


def tidy(graph: Graph) -> None:
    _NodeMerger().merge(graph, ChainMap())
    remove_dead_nodes(graph)
    _own_outputs(graph)


def sink_slices(graph: Graph) -> None:
    """Repeats a slice inside each region that also reads what it is cut from.

    ONNX Runtime would log a warning for every such pair, each time that it loads the model.
    """
    for node in graph.nodes:
        for region in node.regions:
            captured = dict.fromkeys(region.captures())
            copies = {}
            for x in captured:
                cut = x.producer
                if cut and cut.op.name == "Slice" and cut.inputs[0] in captured:
                    copy = Node(cut.op, list(cut.inputs), [])
                    copy.outputs.append(Value(x.type, x.name, copy))
                    copies[x] = copy
            for inner in region.walk():
                inner.inputs = [copies[x].output if x in copies else x for x in inner.inputs]
            region.nodes[:0] = copies.values()
            sink_slices(region)


def compute_empty_constants(graph: Graph) -> None:
    """OpenVINO reads an empty initializer as a scalar, so each is expanded from one instead."""
    nodes, graph.nodes = graph.nodes, []
    for node in nodes:
        for region in node.regions:
            compute_empty_constants(region)
        data = node.inputs[:1] if node.op.name in _TAKE_EMPTY_SETTINGS else node.inputs
        for index, x in enumerate(data):
            if x is not ABSENT and x.constant is not None and not x.constant.size:
                operands = [constant(np.zeros((), x.dtype)), constant(np.array(x.shape, INT64))]
                expand = Node(OnnxOp("Expand"), operands, [])
                expand.outputs.append(Value(TensorType(x.dtype, x.shape), x.name, expand))
                graph.nodes.append(expand)
                node.inputs[index] = expand.output
        graph.nodes.append(node)


def remove_dead_nodes(graph: Graph) -> None:
    live, kept = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if not live.isdisjoint(node.outputs):
            for region in node.regions:
                remove_dead_nodes(region)
            live.update(node.reads())
            kept.append(node)
    graph.nodes = kept[::-1]


class _NodeMerger:
    def __init__(self) -> None:
        self._replaced: dict[Value, Value] = {ABSENT: ABSENT}
        self._constants: dict[Hashable, Value] = {}

    def merge(self, graph: Graph, seen: ChainMap[Hashable, Node]) -> None:
        kept = []
        for node in graph.nodes:
            node.inputs = [self._resolve(x) for x in node.inputs]
            if node.op == _IDENTITY:
                self._replace(node.output, node.inputs[0])
                continue
            if (original := _undone(node)) is not None:
                self._replace(node.output, original)
                continue
            for region in node.regions:
                self.merge(region, seen.new_child())
            is_custom = isinstance(node.op, OnnxOp) and node.op.domain
            if not (node.regions or is_custom or node.op.name.startswith(_RANDOM)):
                earlier = seen.setdefault((node.op, len(node.outputs), *node.inputs), node)
                if earlier is not node:
                    self._replaced.update(zip(node.outputs, earlier.outputs))
                    continue
            kept.append(node)
        graph.nodes = kept
        graph.outputs = [self._resolve(x) for x in graph.outputs]

    def _replace(self, copy: Value, source: Value) -> None:
        self._replaced[copy] = source
        if source.producer is not None:
            source.name = source.name or copy.name
            if source.type.dims is None:
                source.type = copy.type

    def _resolve(self, x: Value) -> Value:
        array = x.constant
        if x in self._replaced or array is None:
            return self._replaced.get(x, x)
        contents = array.tobytes() if array.size <= SMALL_CONSTANT else id(array)
        return self._constants.setdefault((array.dtype, array.shape, contents), x)


def _undone(node: Node) -> Value | None:
    """The original value, if this node is the inverse of the one before it."""
    before = node.inputs[0].producer if node.op.name in ("Cast", "Not") else None
    if before is None or before.op.name != node.op.name:
        return None
    original = before.inputs[0]
    # NumPy calls int64 to float64 safe, which it is not.
    is_exact = np.can_cast(original.dtype, before.output.dtype) and original.dtype.itemsize < 8
    return original if original.dtype == node.output.dtype and is_exact else None


def _own_outputs(graph: Graph) -> None:
    """ONNX wants each output of a graph made by one of its nodes, and listed once.

    OpenVINO takes an output that a branch reads for an output of that branch too.
    """
    free = {value for node in graph.nodes for value in node.outputs}
    for node in graph.nodes:
        for region in node.regions:
            free.difference_update(region.captures())
            _own_outputs(region)
    for index, x in enumerate(graph.outputs):
        if x in free:
            free.remove(x)
            continue
        copy = Node(_IDENTITY, [x], [])
        known = TensorType(x.dtype, x.type.dims, is_list=x.type.is_list)
        copy.outputs.append(Value(known, producer=copy))
        graph.nodes.append(copy)
        graph.outputs[index] = copy.output
