"""Find and remove what no output depends on, inside branches and loops too."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import compress

from oarlock.core.graph import Graph, Value
from oarlock.core.ops.control import Loop


def needed_by(graph: Graph, wanted: Iterable[Value]) -> set[Value]:
    """`wanted`, and every value that they are computed from."""
    sources: dict[Value, Sequence[Value]] = {}
    for node in graph.walk():
        if not node.regions:
            sources.update(dict.fromkeys(node.outputs, node.inputs))
        elif isinstance(node.op, Loop):
            (body,) = node.regions
            for final, carried, first, following in zip(
                node.outputs, body.inputs, node.inputs[1:], body.outputs[1:]
            ):
                sources[final] = (carried,)
                sources[carried] = (first, following, node.inputs[0], body.outputs[0])
        else:
            for result, *yielded in zip(node.outputs, *(r.outputs for r in node.regions)):
                sources[result] = (*node.inputs, *yielded)
    needed = set(wanted)
    pending = list(needed)
    while pending:
        for source in sources.get(pending.pop(), ()):
            if source not in needed:
                needed.add(source)
                pending.append(source)
    return needed


def prune(graph: Graph) -> None:
    """Drop dead nodes, unused branch results and needless carried values. Inputs stay."""
    _keep(graph, needed_by(graph, graph.outputs))


def _keep(graph: Graph, needed: set[Value]) -> None:
    graph.nodes = [node for node in graph.nodes if not needed.isdisjoint(node.outputs)]
    for node in graph.nodes:
        if not node.regions:
            continue
        if isinstance(node.op, Loop):
            (body,) = node.regions
            kept = [carried in needed for carried in body.inputs]
            node.inputs = list(compress(node.inputs, [True, *kept]))
            body.inputs = list(compress(body.inputs, kept))
            body.outputs = list(compress(body.outputs, [True, *kept]))
        else:
            kept = [result in needed for result in node.outputs]
            for region in node.regions:
                region.outputs = list(compress(region.outputs, kept))
        node.outputs = list(compress(node.outputs, kept))
        for region in node.regions:
            _keep(region, needed)
