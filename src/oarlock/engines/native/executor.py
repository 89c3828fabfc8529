"""Runs a graph's stages in order: native segments, and the branches, loops and ops between."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from oarlock.core.graph import Node, Value
from oarlock.core.interpreter import check_deadline, evaluate
from oarlock.core.op import RegionOp
from oarlock.engines.native.base import memory
from oarlock.engines.native.runner import Run, SegmentRunner

Environment = dict[Value, Any]  # the arrays and lists that a run holds


class NumpyRunner(NamedTuple):
    """Runs an op that has no kernel."""

    node: Node

    def perform(self, operands: list[Any], environment: Environment, run: Run) -> Sequence[Any]:
        check_deadline(run.deadline)
        if run.profiler is None:
            return evaluate(self.node, operands)
        start = time.perf_counter()
        results = evaluate(self.node, operands)
        run.profiler.saw_node(self.node, results, time.perf_counter() - start)
        return results


class RegionsRunner(NamedTuple):
    """Runs a branch or a loop."""

    op: RegionOp
    name: str
    regions: Sequence[GraphExecutor]
    written: Sequence[int]  # the carried values that a loop updates in place

    def perform(self, operands: list[Any], environment: Environment, run: Run) -> Sequence[Any]:
        for place in self.written:  # The condition comes first.
            operands[place + 1] = memory.copy_of(operands[place + 1])
        regions = [partial(inner.execute, environment, run) for inner in self.regions]
        return self.op.run(regions, operands)


class Action(NamedTuple):
    """A segment, or one node that Python runs. `expiring` values are dropped after it."""

    runner: SegmentRunner | NumpyRunner | RegionsRunner
    inputs: list[Value]
    outputs: list[Value]
    expiring: list[Value]


class GraphExecutor(NamedTuple):
    name: str  # of the branch or the loop whose region it runs, for profiles
    inputs: list[Value]
    actions: list[Action]
    outputs: list[Value]

    def execute(self, environment: Environment, run: Run, inputs: Sequence[Any]) -> list[Any]:
        check_deadline(run.deadline)
        if run.profiler and self.name:
            run = run._replace(profiler=run.profiler.inside(self.name))
        environment.update(zip(self.inputs, inputs))
        for runner, reads, writes, expiring in self.actions:
            operands = [environment[value] for value in reads]
            environment.update(zip(writes, runner.perform(operands, environment, run)))
            for value in expiring:
                del environment[value]
        return [environment[value] for value in self.outputs]
