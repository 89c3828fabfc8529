"""Read an engine's intermediate tensors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.ops.elementwise import Elementwise
from oarlock.core.types import Array
from oarlock.engines import Options, create_engine
from oarlock.engines.protocol import StepTime
from oarlock.engines.zynqmp import ZynqEngine
from oarlock.engines.zynqmp.engine import NodeRun
from oarlock.passes.rewrite import count_uses


@dataclass(frozen=True)
class KernelUse:
    kernel: str
    instructions: str


@dataclass
class ProbeResult:
    """An engine's result for one value."""

    value: Value
    nodes: Sequence[Node]  # those that were fused to compute it
    result: Any
    place: str
    overflow: bool = False
    warnings: list[str] = field(default_factory=list)
    steps: list[KernelUse] = field(default_factory=list)


Probe = Callable[[Sequence[Array]], list[ProbeResult]]


def attach_probe(engine: str, graph: Graph, options: Options) -> Probe:
    return _trace(graph) if engine == "zynqmp" else _tap(engine, graph, options)


def _trace(graph: Graph) -> Probe:
    engine = ZynqEngine(graph)
    outermost = dict(zip(engine.copied_nodes, graph.nodes))

    def probe(inputs: Sequence[Array]) -> list[ProbeResult]:
        probed: list[ProbeResult] = []
        places: dict[str, None] = {}
        warnings: dict[str, None] = {}
        overflow = False

        def watch(ran: NodeRun) -> None:
            # A branch or a loop is reported as a whole, with all that happened inside it.
            nonlocal overflow
            places[ran.place] = None
            warnings.update(dict.fromkeys(ran.hazards))
            overflow |= ran.overflow
            last = ran.nodes[-1]
            if last not in outermost:
                return
            place = ", ".join(places)
            nodes = [outermost[node] for node in ran.nodes]
            for value, result in zip(nodes[-1].outputs, ran.results):
                if (value.name or place != "cpu") and not value.type.is_list:
                    probed.append(ProbeResult(value, nodes, result, place, overflow, [*warnings]))
            places.clear()
            warnings.clear()
            overflow = False

        engine.trace(inputs, watch)
        return probed

    return probe


def _tap(name: str, graph: Graph, options: Options) -> Probe:
    layers = _layers(graph)
    engine = create_engine(name, Graph(graph.inputs, graph.nodes, list(layers)), options)

    def probe(inputs: Sequence[Array]) -> list[ProbeResult]:
        results = engine.run(inputs)
        steps = _steps_by_layer(layers, engine.profile(inputs) if name == "native" else [])
        probed = []
        for (value, nodes), result in zip(layers.items(), results):
            kernels = ", ".join(dict.fromkeys(step.kernel for step in steps[value]))
            place = f"{name} {kernels}".rstrip()
            probed.append(ProbeResult(value, nodes, result, place, steps=steps[value]))
        return probed

    return probe


def _steps_by_layer(
    layers: dict[Value, list[Node]], profile: Sequence[StepTime]
) -> dict[Value, list[KernelUse]]:
    numbers = defaultdict(list)
    for number, step in enumerate(profile):
        for op in step.ops:
            numbers[op].append(number)
    found = {}
    for value, nodes in layers.items():
        own = sorted({number for node in nodes for number in numbers[node.describe()]})
        steps = (KernelUse(profile[n].kernel, profile[n].instructions) for n in own)
        found[value] = list(dict.fromkeys(steps))
    return found


def _layers(graph: Graph) -> dict[Value, list[Node]]:
    """The values to read, each with its nodes.

    An elementwise op joins the layer before it: making its operand an output would keep the
    engine from fusing the two, and a fault in the fused kernel from showing.
    """
    uses = count_uses(graph)
    chains: dict[Value, list[Node]] = {}
    for node in graph.nodes:
        first = next((value for value in node.inputs if value in chains), None)
        chain: list[Node] = []
        if first and uses[first] == 1 and (isinstance(node.op, Elementwise) or not first.name):
            chain = chains.pop(first)
        chain.append(node)
        for index, value in enumerate(node.outputs):
            chains[value] = list(chain) if index else chain
    return {
        value: chain
        for value, chain in chains.items()
        if value.name and uses[value] and value.type.dims is not None and not value.type.is_list
    }
