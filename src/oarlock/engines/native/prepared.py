"""A compiled model's packed weights and code, which any number of engines may share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.core.graph import Graph
from oarlock.core.types import Array
from oarlock.engines.native.analysis import GraphAnalysis
from oarlock.engines.native.base.memory import WeightStore
from oarlock.engines.native.base.target import Target
from oarlock.engines.native.executor import GraphExecutor
from oarlock.engines.native.optimize import optimized
from oarlock.engines.native.runner import Run
from oarlock.engines.native.selection.launcher import Setup


class PreparedModel:
    """The optimized graph as segments, with packed weights.

    No run changes it. Threads, plans and arenas come with each `Run`.
    """

    def __init__(self, graph: Graph, target: Target, precision: str) -> None:
        self.target = target
        graph = optimized(graph, target, precision)
        analysis = GraphAnalysis(graph, Setup(target, WeightStore(), precision))
        self._executor = GraphExecutor(graph, analysis)
        self._constants = analysis.constants
        fresh = analysis.fresh.intersection(graph.outputs)
        self.fresh_outputs = frozenset(map(graph.outputs.index, fresh))

    def execute(self, run: Run, inputs: Sequence[Array]) -> list[Any]:
        with np.errstate(all="ignore"):
            return self._executor.execute(self._constants.copy(), run, inputs)
