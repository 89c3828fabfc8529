"""What is known of a whole graph while its regions and segments are set up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.core.graph import Graph, Value
from oarlock.core.ops.indexing import Gather
from oarlock.core.ops.slicing import Concat
from oarlock.engines.native.codegen.target import Target
from oarlock.engines.native.planners.node import Anchors
from oarlock.engines.native.stages import shape_arithmetic


class Context:
    def __init__(self, graph: Graph, target: Target, threads: int) -> None:
        self.target, self.threads = target, threads
        self.anchors = Anchors(graph, target)
        self.planned = shape_arithmetic(graph)
        self.varying: set[Value] = set()
        self.final = set(graph.outputs)  # results that the caller may get, so they are row-major
        # A gather reads whole rows, and a concat that has to copy can leave them in that order.
        sources = (node.inputs[0] for node in graph.walk() if isinstance(node.op, Gather))
        self.gathered = {v for v in sources if v.producer and isinstance(v.producer.op, Concat)}
        self.constants: dict[Value, Any] = {}

    def keep_constants(self, values: Sequence[Value]) -> None:
        for value in values:
            if value.constant is not None:
                value.own()
                # Always a view, so that a caller who is handed it makes a copy.
                self.constants[value] = value.constant[...]
