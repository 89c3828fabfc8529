"""Runs a graph's stages in order, with its regions."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.interpreter import check_deadline, evaluate
from oarlock.core.op import RegionOp
from oarlock.core.ops.control import If, Loop
from oarlock.engines.native.context import Context
from oarlock.engines.native.runtime.runner import Call, SegmentRunner
from oarlock.engines.native.segment import Segment
from oarlock.engines.native.stages import split

Held = dict[Value, Any]


class _Action(NamedTuple):
    run: Callable[[list[Any], Held, Call], Sequence[Any]]
    inputs: list[Value]
    outputs: list[Value]
    expiring: list[Value]


class Executor:
    def __init__(self, graph: Graph, context: Context) -> None:
        self._inputs, self._outputs = graph.inputs, graph.outputs
        self._actions: list[_Action] = []
        context.keep_constants(graph.outputs)
        own = {value for node in graph.nodes for value in node.outputs}
        needed = set(graph.outputs)
        for nodes, is_native in reversed(split(graph, context.planned, context.varying)):
            for group in [nodes] if is_native else [[node] for node in reversed(nodes)]:
                if is_native:
                    run, inputs, outputs = _native(group, needed, context)
                    reads = inputs
                else:
                    (node,) = group
                    reads, inputs, outputs = node.reads(), node.inputs, node.outputs
                    run = _in_python(node, context)
                expiring = [v for v in {*reads, *outputs} if v in own and v not in needed]
                self._actions.append(_Action(run, inputs, outputs, expiring))
                needed.update(reads)
        self._actions.reverse()

    def run(self, held: Held, call: Call, inputs: Sequence[Any]) -> list[Any]:
        check_deadline(call.deadline)
        held.update(zip(self._inputs, inputs))
        for run, reads, writes, expiring in self._actions:
            held.update(zip(writes, run([held[value] for value in reads], held, call)))
            for value in expiring:
                del held[value]
        return [held[value] for value in self._outputs]


def _native(nodes: list[Node], needed: set[Value], context: Context) -> tuple[Any, ...]:
    outputs = [value for node in nodes for value in node.outputs if value in needed]
    segment = Segment(nodes, outputs, context)
    runner = SegmentRunner(segment, context.target)
    return lambda operands, held, call: runner.run(operands, call), segment.inputs, outputs


def _in_python(node: Node, context: Context) -> Callable[[list[Any], Held, Call], Sequence[Any]]:
    context.keep_constants(node.inputs)
    op = node.op
    if isinstance(op, Loop):
        context.varying.update(node.regions[0].inputs)
    for region in node.regions if isinstance(op, If) else ():
        context.final.update(a for a, b in zip(region.outputs, node.outputs) if b in context.final)
    regions = [Executor(region, context) for region in node.regions]

    def run(operands: list[Any], held: Held, call: Call) -> Sequence[Any]:
        if isinstance(op, RegionOp):
            return op.run([partial(region.run, held, call) for region in regions], operands)
        check_deadline(call.deadline)
        if call.observer is None:
            return evaluate(node, operands)
        start = time.perf_counter()
        results = evaluate(node, operands)
        call.observer.saw_node(node, operands, results, time.perf_counter() - start)
        return results

    return run
