"""Runs the graph as lowered, with no passes, in NumPy. Other engines are tested against it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.core.graph import Graph
from oarlock.core.interpreter import Interpreter
from oarlock.core.types import Array
from oarlock.engines import Options


class ReferenceEngine:
    def __init__(self, graph: Graph) -> None:
        graph.own_constants()
        self._interpreter = Interpreter(graph)

    def run(self, inputs: Sequence[Array], deadline: float | None = None) -> list[Any]:
        return self._interpreter.run(inputs, deadline=deadline)


def create(graph: Graph, options: Options) -> ReferenceEngine:
    return ReferenceEngine(graph)
