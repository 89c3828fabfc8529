"""Apply a rule to every node, in order, and put what it returns in the node's place."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from oarlock.core.builder import Builder
from oarlock.core.graph import Graph, Node, Value
from oarlock.core.liveness import prune


def count_uses(graph: Graph) -> Counter[Value]:
    uses = Counter(graph.outputs)
    for node in graph.walk():
        uses.update(node.inputs)
        for region in node.regions:
            uses.update(region.outputs)
    return uses


class Rewriter(Builder):
    """A Builder that also knows how often each value is used."""

    def __init__(self, graph: Graph, rule: Rule) -> None:
        super().__init__(graph)
        self._rule = rule
        self._uses = count_uses(graph)
        self._replaced: dict[Value, Value] = {}
        self.has_changed = False

    def sole_producer(self, value: Value) -> Node | None:
        """The node behind `value`, if nothing else uses that value."""
        return value.producer if self._uses[value] == 1 else None

    def visit(self, graph: Graph) -> None:
        nodes, graph.nodes = graph.nodes, []
        for node in nodes:
            node.inputs = [self._replaced.get(value, value) for value in node.inputs]
            for region in node.regions:
                self.visit(region)
            self.graph, self.origin, before = graph, node.origin, len(graph.nodes)
            result = self._rule(node, self)
            for added in graph.nodes[before:]:
                self._uses.update(added.reads())
            self.has_changed |= result is not None or len(graph.nodes) > before
            if result is None:
                graph.nodes.append(node)
            else:
                self._replace(node, [result] if isinstance(result, Value) else result)
        graph.outputs = [self._replaced.get(value, value) for value in graph.outputs]

    def _replace(self, node: Node, results: Sequence[Value]) -> None:
        for old, new in zip(node.outputs, results):
            self._replaced[old] = new
            self._uses[new] += self._uses.pop(old, 0)
            new.name = new.name or old.name
        unused = [node]
        while unused:
            dropped = unused.pop()
            for value in dropped.inputs:
                self._uses[value] -= 1
                source = value.producer
                if source and not any(self._uses[output] for output in source.outputs):
                    unused.append(source)
                elif not source and not self._uses[value]:
                    del self._uses[value]  # lets a superseded weight be freed now
            dropped.inputs = []


Rule = Callable[[Node, Rewriter], Value | Sequence[Value] | None]


def rewrite(graph: Graph, rule: Rule) -> None:
    rewriter = Rewriter(graph, rule)
    rewriter.visit(graph)
    if rewriter.has_changed:
        prune(graph)
