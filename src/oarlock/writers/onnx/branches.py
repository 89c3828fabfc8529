"""Merges If nodes that have the same condition.

Paddle writes an `if` as three: one for each side, with placeholders where that side does not run,
and one that selects. Merged, they need no placeholders, whose shapes some runtimes cannot take.
"""

from __future__ import annotations

from oarlock.core.conditions import literal
from oarlock.core.graph import Graph, Node, Value
from oarlock.core.liveness import prune
from oarlock.core.ops.control import If


def join_branches(graph: Graph) -> None:
    _join_in(graph)
    prune(graph)


def _join_in(graph: Graph) -> None:
    latest: dict[Value, Node] = {}
    nodes: list[Node] = []
    for node in graph.nodes:
        if not isinstance(node.op, If):
            nodes.append(node)
            continue
        asked, _ = literal(node.inputs[0])
        earlier = latest.get(asked)
        if earlier is None or not _joined(earlier, node, nodes):
            latest[asked] = node
            nodes.append(node)
    graph.nodes = nodes
    for node in nodes:
        for region in node.regions:
            _join_in(region)


def _joined(earlier: Node, later: Node, nodes: list[Node]) -> bool:
    """Moves `later` into `earlier`, one of `nodes`, unless a node must run between the two."""
    place = nodes.index(earlier)
    before, after = [], []
    results, derived = set(earlier.outputs), set[Value]()
    for node in nodes[place + 1 :]:
        if any(x in results or x in derived for x in node.reads()):
            derived.update(node.outputs)
            after.append(node)
        else:
            before.append(node)
    if not derived.isdisjoint(later.reads()):
        return False
    agree = literal(earlier.inputs[0])[1] == literal(later.inputs[0])[1]
    for region, added in zip(earlier.regions, later.regions if agree else later.regions[::-1]):
        _substitute(added, dict(zip(earlier.outputs, region.outputs)))
        region.nodes += added.nodes
        region.outputs += added.outputs
    for x in later.outputs:
        x.producer = earlier
    earlier.outputs += later.outputs
    nodes[place:] = [*before, earlier, *after]
    return True


def _substitute(graph: Graph, known: dict[Value, Value]) -> None:
    for node in graph.nodes:
        node.inputs = [known.get(x, x) for x in node.inputs]
        for region in node.regions:
            _substitute(region, known)
    graph.outputs = [known.get(x, x) for x in graph.outputs]
