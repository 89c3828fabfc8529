"""Where a run's time goes, step by step."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from oarlock.core.graph import Node
from oarlock.core.ops.fused import Fused
from oarlock.engines.native.base.sizes import peek
from oarlock.engines.native.segment import Described
from oarlock.engines.protocol import StepTime


def _origins(node: Node) -> Sequence[str]:
    return node.op.origins if isinstance(node.op, Fused) else [node.describe()]


class Profiler:
    def __init__(self, instructions: str, described: dict[Hashable, Described]) -> None:
        """`described` keeps what segments were planned as, for later iterations and runs."""
        self.described = described
        self.steps: dict[Hashable, StepTime] = {}
        self._instructions = instructions  # the default, for steps with no special instructions
        self._regions: tuple[str, ...] = ()
        self._segments: dict[int, int] = {}  # numbered as they run

    def inside(self, region: str) -> Profiler:
        """A profiler for a branch or a loop's body, which adds to this one's steps."""
        inner = Profiler(self._instructions, self.described)
        inner.steps, inner._segments = self.steps, self._segments
        inner._regions = (*self._regions, region)
        return inner

    def time_segment(self, number: int, described: Described, walk: Callable[[int], None]) -> None:
        """`walk` runs the segment's plan up to a word."""
        stage = f"segment {self._segments.setdefault(number, len(self._segments) + 1)}"
        launches = (launch for step in described.steps for launch in step.launches)
        by_cost = sorted(launches, key=lambda x: peek(x.work.units) * peek(x.work.cycles))
        costliest = {launch.node: launch for launch in by_cost}  # A node's FLOPs count there.
        timed: dict[Hashable, StepTime] = {}  # Like steps of one node are added up.
        for end, own in described.steps:
            start = time.perf_counter()
            walk(end)
            seconds = time.perf_counter() - start
            nodes = [described.nodes[launch.node] for launch in own]
            special = dict.fromkeys(launch.instructions for launch in own if launch.instructions)
            step = StepTime(
                ops=tuple(dict.fromkeys(op for each in nodes for op in _origins(each.node))),
                kernel=" > ".join(launch.label for launch in own),
                shape=tuple(map(peek, nodes[-1].shape)),
                instructions=", ".join(special) or self._instructions,
            )
            key = number, tuple(launch.node for launch in own), step.kernel
            step = timed[key] = self._add(key, step, stage, seconds)
            step.flops += sum(x.flops for x, at in zip(nodes, own) if costliest[at.node] is at)
        for step in timed.values():
            step.runs += 1

    def saw_node(self, node: Node, results: Sequence[Any], seconds: float) -> None:
        self._add(node, StepTime.in_numpy(node, results), "NumPy", seconds).runs += 1

    def _add(self, key: Hashable, step: StepTime, stage: str, seconds: float) -> StepTime:
        step.stage = " > ".join((*self._regions, stage))
        step = self.steps.setdefault(key, step)
        step.seconds += seconds
        return step
