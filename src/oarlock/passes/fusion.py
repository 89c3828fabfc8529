"""Epilogue fusion: group elementwise ops, residual adds included, with the op that feeds them."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.ops.fused import Fused, Part
from oarlock.passes.rewrite import count_uses

_MAX_PARTS = 24  # keeps generated kernels small

Test = Callable[[Node], bool]


def fuse(graph: Graph, is_elementwise: Test, is_anchor: Test) -> None:
    """Each group becomes a `Fused` node: at most one anchor, such as a conv, then its epilogue."""
    uses = count_uses(graph)
    for region in [graph, *(region for node in graph.walk() for region in node.regions)]:
        position = {node: index for index, node in enumerate(region.nodes)}
        kept = []
        for node in reversed(region.nodes):
            if node not in position:
                continue
            if is_elementwise(node):
                members = _grow(node, region, position, uses, is_elementwise, is_anchor)
                for member in members:
                    del position[member]
                node = _merge(members)
            kept.append(node)
        region.nodes = kept[::-1]


def _is_broadcast(value: Value, target: Value) -> bool:
    """A broadcast operand is not fused, since it would be recomputed for every element."""
    small, large = value.shape, target.shape
    return len(small) < len(large) or any(a == 1 != b for a, b in zip(small, large))


def _grow(
    root: Node,
    region: Graph,
    position: dict[Node, int],
    uses: Counter[Value],
    is_elementwise: Test,
    is_anchor: Test,
) -> list[Node]:
    """The nodes that only `root` depends on, in topological order, with the anchor first."""
    chain: list[Node] = []
    anchors: list[Node] = []
    inner_uses: Counter[Value] = Counter()
    waiting = [-position[root]]
    while waiting and len(chain) < _MAX_PARTS:
        node = region.nodes[-heapq.heappop(waiting)]
        if not is_elementwise(node):
            if not anchors and is_anchor(node):
                anchors.append(node)
            continue
        chain.append(node)
        for value in node.inputs:
            inner_uses[value] += 1
            source = value.producer
            if source and source in position and len(source.outputs) == 1:
                whole = value.type.dims is not None and not _is_broadcast(value, root.output)
                if whole and inner_uses[value] == uses[value]:
                    heapq.heappush(waiting, -position[source])
    return anchors + chain[::-1]


def _merge(members: list[Node]) -> Node:
    results = [node.output for node in members]
    inputs = [value for node in members for value in node.inputs if value not in results]
    inputs = list(dict.fromkeys(inputs))
    places = {value: place for place, value in enumerate(inputs + results)}
    parts = tuple(Part(node.op, tuple(places[v] for v in node.inputs)) for node in members)
    origins = tuple(node.describe() for node in members)
    fused = Node(Fused(parts, origins), inputs, results[-1:], origin=origins[0])
    fused.output.producer = fused
    return fused
