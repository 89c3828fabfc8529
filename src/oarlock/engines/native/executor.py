"""Runs a graph's stages in order: native segments, and the branches, loops and ops between."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.interpreter import check_deadline, evaluate
from oarlock.core.op import RegionOp
from oarlock.core.ops.control import If, Loop
from oarlock.engines.native.analysis import GraphAnalysis
from oarlock.engines.native.base import memory
from oarlock.engines.native.in_place import written_places
from oarlock.engines.native.runner import Run, SegmentRunner
from oarlock.engines.native.segment import Segment
from oarlock.engines.native.stages import split

Environment = dict[Value, Any]  # the arrays and lists that a run holds
Performer = Callable[[list[Any], Environment, Run], Sequence[Any]]


class _Action(NamedTuple):
    """A segment, or one node that Python runs. `expiring` values are dropped after it."""

    perform: Performer
    inputs: list[Value]
    outputs: list[Value]
    expiring: list[Value]


class GraphExecutor:
    def __init__(self, graph: Graph, analysis: GraphAnalysis) -> None:
        self._inputs, self._outputs = graph.inputs, graph.outputs
        self._actions: list[_Action] = []
        analysis.keep_constants(graph.outputs)
        own = {value for node in graph.nodes for value in node.outputs}
        needed = set(graph.outputs)

        def prepend(
            perform: Performer, inputs: list[Value], outputs: list[Value], reads: list[Value]
        ) -> None:
            expiring = [v for v in {*reads, *outputs} if v in own and v not in needed]
            self._actions.append(_Action(perform, inputs, outputs, expiring))
            needed.update(reads)

        for stage in reversed(split(graph, analysis.shape_nodes, analysis.varying)):
            if stage.is_native:
                outputs = [v for node in stage.nodes for v in node.outputs if v in needed]
                runner = SegmentRunner(Segment(stage.nodes, outputs, analysis), analysis)
                analysis.fresh.update(analysis.final.intersection(outputs))
                prepend(runner.perform, runner.inputs, outputs, runner.inputs)
                continue
            for node in reversed(stage.nodes):
                reads = node.reads()
                prepend(_in_python(node, analysis), node.inputs, node.outputs, reads)
        self._actions.reverse()

    def execute(self, environment: Environment, run: Run, inputs: Sequence[Any]) -> list[Any]:
        check_deadline(run.deadline)
        environment.update(zip(self._inputs, inputs))
        for perform, reads, writes, expiring in self._actions:
            operands = [environment[value] for value in reads]
            environment.update(zip(writes, perform(operands, environment, run)))
            for value in expiring:
                del environment[value]
        return [environment[value] for value in self._outputs]


def _in_python(node: Node, analysis: GraphAnalysis) -> Performer:
    """How to run a node that is outside every segment: control flow, or an op with no kernel."""
    analysis.keep_constants(node.inputs)
    op = node.op
    written: list[int] = []
    if isinstance(op, Loop):
        analysis.varying.update(node.regions[0].inputs)
        written = written_places(node.regions[0])
    branches = node.regions if isinstance(op, If) else ()
    for branch in branches:
        analysis.final.update(
            a for a, b in zip(branch.outputs, node.outputs) if b in analysis.final
        )
    regions = [GraphExecutor(region, analysis) for region in node.regions]
    if branches:
        analysis.fresh.update(_fresh_from_branches(node, analysis))

    def perform(operands: list[Any], environment: Environment, run: Run) -> Sequence[Any]:
        if isinstance(op, RegionOp):
            for place in written:  # The condition comes first.
                operands[place + 1] = memory.copy_of(operands[place + 1])
            return op.run([partial(inner.execute, environment, run) for inner in regions], operands)
        check_deadline(run.deadline)
        if run.profiler is None:
            return evaluate(node, operands)
        start = time.perf_counter()
        results = evaluate(node, operands)
        run.profiler.saw_node(node, results, time.perf_counter() - start)
        return results

    return perform


def _fresh_from_branches(node: Node, analysis: GraphAnalysis) -> Iterator[Value]:
    """The results of an `If` that both branches allocate themselves, and return only once."""
    made = [{v for inner in branch.nodes for v in inner.outputs} for branch in node.regions]
    for index, result in enumerate(node.outputs):
        if all(
            (value := branch.outputs[index]) in analysis.fresh
            and value in own
            and branch.outputs.count(value) == 1
            for branch, own in zip(node.regions, made)
        ):
            yield result
