"""Drop the nodes that no output depends on."""

from __future__ import annotations

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.ops.control import If


def remove_dead_code(graph: Graph) -> None:
    _sweep(graph, set())


def _sweep(graph: Graph, live: set[Value]) -> None:
    live.update(graph.outputs)
    kept: list[Node] = []
    for node in reversed(graph.nodes):
        if live.isdisjoint(node.outputs):
            continue
        if isinstance(node.op, If):
            for region in node.regions:
                region.outputs = [v for v, out in zip(region.outputs, node.outputs) if out in live]
            node.outputs = [value for value in node.outputs if value in live]
        for region in node.regions:
            _sweep(region, live)
        live.update(node.inputs)
        kept.append(node)
    graph.nodes = kept[::-1]
