"""Common subexpression elimination."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable

from oarlock.core.graph import Graph, Node, Value

_SMALL = 64  # elements; constants up to this size are compared by their contents


def share_subexpressions(graph: Graph) -> None:
    _share(graph, ChainMap(), {})


def _identity(value: Value) -> Hashable:
    array = value.constant
    if array is None or array.size > _SMALL:
        return value
    return array.dtype, array.shape, array.tobytes()


def _share(graph: Graph, seen: ChainMap[Hashable, Node], replaced: dict[Value, Value]) -> None:
    kept = []
    for node in graph.nodes:
        node.inputs = [replaced.get(value, value) for value in node.inputs]
        for region in node.regions:
            _share(region, seen.new_child(), replaced)
        if node.op.deterministic and not node.regions:
            first = seen.setdefault((node.op, *map(_identity, node.inputs)), node)
            if first is not node:
                replaced.update(zip(node.outputs, first.outputs))
                continue
        kept.append(node)
    graph.nodes = kept
    graph.outputs = [replaced.get(value, value) for value in graph.outputs]
