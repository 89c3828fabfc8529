"""Where a run's time goes, step by step."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oarlock.core.graph import Node
from oarlock.engines.native.plan.plan import StepInfo, Template
from oarlock.engines.native.segment import Segment


@dataclass
class StepTime:
    """A step inside a loop holds the sum over its turns."""

    name: str
    kernel: str
    shape: tuple[int, ...]
    seconds: float = 0
    flops: int = 0


class Profiler:
    def __init__(self) -> None:
        self.steps: dict[Hashable, StepTime] = {}

    def saw_step(self, segment: Segment, plan: Template, step: StepInfo, seconds: float) -> None:
        nodes = list(dict.fromkeys(step.nodes))
        shape = plan.facts[nodes[-1]][0]
        described = StepTime(segment.nodes[nodes[0]].describe(), " > ".join(step.labels), shape)
        entry = self.steps.setdefault((segment, step.nodes, step.labels), described)
        entry.seconds += seconds
        entry.flops += sum(plan.facts[node][1] for node in step.multiplying)

    def saw_node(
        self, node: Node, operands: Sequence[Any], results: Sequence[Any], seconds: float
    ) -> None:
        shape = results[0].shape if isinstance(results[0], np.ndarray) else ()
        described = StepTime(node.describe(), f"NumPy {node.op.name}", shape)
        self.steps.setdefault(node, described).seconds += seconds
