"""Runs the graph as lowered, with no passes, in NumPy. Other engines are tested against it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from oarlock.core.graph import Graph
from oarlock.core.interpreter import Interpreter
from oarlock.core.types import Array
from oarlock.engines.protocol import Engine, Options, StepTime, time_nodes


class ReferenceEngine(Engine):
    def __init__(self, graph: Graph) -> None:
        graph = graph.copy()
        graph.own_constants()
        self._interpreter = Interpreter(graph)

    def run(self, inputs: Sequence[Array], deadline: float | None = None) -> list[Any]:
        return self._interpreter.run(inputs, deadline=deadline)

    def profile(self, inputs: Sequence[Array]) -> list[StepTime]:
        return time_nodes(partial(self._interpreter.run, inputs))


def create(graph: Graph, options: Options) -> ReferenceEngine:
    return ReferenceEngine(graph)
