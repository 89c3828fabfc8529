"""Prepares a graph for a target: runs the passes, splits it into stages and packs its weights."""

from __future__ import annotations

from collections.abc import Iterator

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.op import RegionOp
from oarlock.core.ops.control import If, Loop
from oarlock.engines.native.analysis import GraphAnalysis
from oarlock.engines.native.base.memory import WeightStore
from oarlock.engines.native.base.target import InstructionSet, Target
from oarlock.engines.native.codegen import jit
from oarlock.engines.native.executor import Action, GraphExecutor, NumpyRunner, RegionsRunner
from oarlock.engines.native.in_place import written_places
from oarlock.engines.native.optimize import optimized
from oarlock.engines.native.prepared import PreparedModel
from oarlock.engines.native.runner import SegmentRunner
from oarlock.engines.native.runtime import dispatch, replay_code
from oarlock.engines.native.runtime.entries import RuntimeCode
from oarlock.engines.native.schedule.words import CARRY
from oarlock.engines.native.segment import Segment
from oarlock.engines.native.selection.launcher import Setup
from oarlock.engines.native.stages import split


def prepare(
    graph: Graph, target: Target, precision: str, is_standalone: bool = False
) -> tuple[PreparedModel, list[Segment]]:
    """The model, and the segments that make its templates.

    A standalone one must run with no Python, so kernels compute all the data that they can.
    """
    graph = optimized(graph, target, precision, is_standalone)
    analysis = GraphAnalysis(graph, Setup(target, WeightStore(), precision), is_standalone)
    assembler = _Assembler(analysis)
    executor = assembler.executor(graph, "")
    fresh = frozenset(map(graph.outputs.index, analysis.fresh.intersection(graph.outputs)))
    return PreparedModel(target, executor, analysis.constants, fresh), assembler.segments


# The last is compiled with the others so that a larger image compiles nothing.
_RUNTIME = [*map(jit.request, (dispatch.lead, dispatch.follow, replay_code.replay)), CARRY]


def compile_runtime(isa: InstructionSet) -> RuntimeCode:
    return RuntimeCode(*jit.compile_all(_RUNTIME, isa, threads=1)[:-1])


def is_runtime_compiled(isa: InstructionSet) -> bool:
    return (CARRY, isa) in jit.compiled


class _Assembler:
    def __init__(self, analysis: GraphAnalysis) -> None:
        self.segments: list[Segment] = []
        self._analysis = analysis

    def executor(self, graph: Graph, name: str) -> GraphExecutor:
        analysis = self._analysis
        analysis.keep_constants(graph.outputs)
        own = {value for node in graph.nodes for value in node.outputs}
        needed = set(graph.outputs)
        actions: list[Action] = []

        def prepend(action: Action, reads: list[Value]) -> None:
            action.expiring.extend({*reads, *action.outputs}.intersection(own) - needed)
            actions.append(action)
            needed.update(reads)

        for stage in reversed(split(graph, analysis.shape_nodes, analysis.varying)):
            if stage.is_native:
                outputs = [v for node in stage.nodes for v in node.outputs if v in needed]
                segment = Segment(len(self.segments), stage.nodes, outputs, analysis)
                self.segments.append(segment)
                analysis.fresh.update(analysis.final.intersection(outputs))
                runner = SegmentRunner(segment.ports, [v in analysis.final for v in outputs])
                prepend(Action(runner, segment.inputs, outputs, []), segment.inputs)
                continue
            for node in reversed(stage.nodes):
                reads = node.reads()
                prepend(Action(self._in_python(node), node.inputs, node.outputs, []), reads)
        return GraphExecutor(name, graph.inputs, actions[::-1], graph.outputs)

    def _in_python(self, node: Node) -> NumpyRunner | RegionsRunner:
        analysis, op, name = self._analysis, node.op, node.describe()
        analysis.keep_constants(node.inputs)
        if not isinstance(op, RegionOp):
            return NumpyRunner(node)
        if isinstance(op, Loop):
            (body,) = node.regions
            analysis.varying.update(body.inputs)
            written = written_places(body)
            return RegionsRunner(op, name, [self.executor(body, f"loop {name}")], written)
        assert isinstance(op, If)
        for branch in node.regions:
            analysis.final.update(
                a for a, b in zip(branch.outputs, node.outputs) if b in analysis.final
            )
        names = (f"{side} branch of {name}" for side in ("true", "false"))
        regions = list(map(self.executor, node.regions, names))
        analysis.fresh.update(_fresh_from_branches(node, analysis))
        return RegionsRunner(op, name, regions, ())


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
