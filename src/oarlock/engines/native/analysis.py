"""Facts about the whole graph that its regions and segments share while they are compiled."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.graph import Graph, Value
from oarlock.core.ops.indexing import Gather
from oarlock.core.ops.slicing import Concat
from oarlock.core.types import Array
from oarlock.engines.native.selection.launcher import Setup
from oarlock.engines.native.selection.node import Anchors
from oarlock.engines.native.stages import shape_arithmetic


class GraphAnalysis:
    def __init__(self, graph: Graph, setup: Setup, is_standalone: bool) -> None:
        self.target, self.is_standalone = setup.target, is_standalone
        self.anchors = Anchors(graph, setup)
        self.shape_nodes = shape_arithmetic(graph, is_standalone)
        self.varying: set[Value] = set()  # values that change with each iteration of a loop
        self.final = set(graph.outputs)  # may reach the caller, so they are row-major
        # A gather reads whole rows, and a concat that has to copy can leave them in that order.
        sources = (node.inputs[0] for node in graph.walk() if isinstance(node.op, Gather))
        self.gathered = {v for v in sources if v.producer and isinstance(v.producer.op, Concat)}
        self.constants: dict[Value, Array] = {}  # the constants that Python reads in a run
        self.fresh: set[Value] = set()  # final results that each run allocates anew

    def keep_constants(self, values: Sequence[Value]) -> None:
        """Hold on to the constants among `values`, copied out of any mapped file."""
        for value in values:
            value.own()
            if value.constant is not None:
                self.constants[value] = value.constant
