"""Where a run's time goes, step by step."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from oarlock.core.graph import Node
from oarlock.core.ops.fused import Fused
from oarlock.engines.native.base.sizes import peek
from oarlock.engines.native.schedule.plan import StepSummary, Template
from oarlock.engines.native.segment import Segment
from oarlock.engines.protocol import StepTime


def _origins(node: Node) -> Sequence[str]:
    return node.op.origins if isinstance(node.op, Fused) else [node.describe()]


class Profiler:
    def __init__(self, instructions: str) -> None:
        self.steps: dict[Hashable, StepTime] = {}
        self._instructions = instructions  # the default, for steps with no special instructions

    def saw_step(
        self, segment: Segment, template: Template, step: StepSummary, seconds: float
    ) -> None:
        ops = (op for number in step.nodes for op in _origins(segment.nodes[number]))
        described = StepTime(
            ops=tuple(dict.fromkeys(ops)),
            kernel=" > ".join(step.labels),
            shape=tuple(map(peek, template.nodes[step.nodes[-1]].shape)),
            instructions=", ".join(dict.fromkeys(step.instructions)) or self._instructions,
        )
        entry = self.steps.setdefault((segment, step.nodes, step.labels), described)
        entry.seconds += seconds
        entry.flops += sum(template.nodes[node].flops for node in step.multiplying)

    def saw_node(self, node: Node, results: Sequence[Any], seconds: float) -> None:
        self.steps.setdefault(node, StepTime.in_numpy(node, results)).seconds += seconds
