"""Loop-invariant code motion."""

from __future__ import annotations

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.ops.control import If, Loop
from oarlock.passes.rewrite import Rewriter, rewrite


def hoist_invariants(graph: Graph) -> None:
    rewrite(graph, _hoist)


def _hoist(loop: Node, g: Rewriter) -> list[Value] | None:
    if not isinstance(loop.op, Loop):
        return None
    (body,) = loop.regions
    varying = set(body.inputs)
    steady: list[Node] = []
    kept: list[Node] = []
    for node in body.nodes:
        if node.regions or not node.op.deterministic or not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
            kept.append(node)
        else:
            steady.append(node)
    if not steady:
        return None
    body.nodes = kept
    types = [value.type for value in loop.outputs]
    # A loop with no iterations must not run that work, which may well fail.
    with g.region() as entered:
        entered.nodes += steady
        entered.outputs = g.emit_regions(loop.op, loop.inputs, [body], types)
    skipped = Graph(outputs=loop.inputs[1:])
    return g.emit_regions(If(), loop.inputs[:1], [entered, skipped], types)
