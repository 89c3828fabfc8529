"""Run a graph on the emulated device, and on the CPU where the device has no element for an op."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oarlock.core.graph import Graph, Node
from oarlock.core.interpreter import Interpreter, evaluate, infer
from oarlock.core.types import FLOAT32, Array, TensorType
from oarlock.engines.protocol import Engine, Options, StepTime, time_nodes
from oarlock.engines.zynqmp.placement import DeviceOp, place_on_device
from oarlock.engines.zynqmp.tensor import DeviceTensor, on_device, on_host
from oarlock.errors import OperandError
from oarlock.passes.constants import fold_constants


class BoardWarning(UserWarning):
    """A real board would give a wrong answer where the emulator gives the right one."""


class NodeRun(NamedTuple):
    """One node's run. On the device it stands for all the nodes that were fused into it."""

    nodes: Sequence[Node]
    results: Sequence[Any]
    place: str
    overflow: bool
    hazards: list[str]


class ZynqEngine(Engine):
    def __init__(self, graph: Graph) -> None:
        graph = graph.copy()
        self.copied_nodes = list(graph.nodes)  # what `trace` names, in the given graph's order
        fold_constants(graph, keep_quantized=False)
        graph.own_constants()
        place_on_device(graph)
        self._interpreter = Interpreter(graph, _evaluate)
        self._warned: set[str] = set()

    def run(self, inputs: Sequence[Array], deadline: float | None = None) -> list[Any]:
        return self.trace(inputs, self._warn, deadline)

    def profile(self, inputs: Sequence[Array]) -> list[StepTime]:
        return time_nodes(partial(self._interpreter.run, inputs))

    def trace(
        self,
        inputs: Sequence[Array],
        watch: Callable[[NodeRun], None],
        deadline: float | None = None,
    ) -> list[Any]:
        """Like `run`, but `watch` is shown each node's run, and nothing is warned of."""
        results = self._interpreter.run(inputs, lambda *seen: watch(_node_run(*seen)), deadline)
        return [on_host(result) for result in results]

    def _warn(self, ran: NodeRun) -> None:
        for message in ran.hazards + ["its values overflow float16"] * ran.overflow:
            if message not in self._warned:
                self._warned.add(message)
                warnings.warn(f"{ran.nodes[0].describe()}: {message}", BoardWarning, stacklevel=1)


def create(graph: Graph, options: Options) -> ZynqEngine:
    return ZynqEngine(graph)


def _evaluate(node: Node, operands: Sequence[Any]) -> list[Any]:
    if not isinstance(node.op, DeviceOp):
        return evaluate(node, [on_host(operand) for operand in operands])
    head, element = node.op.group[0], node.op.element
    held = dict(zip(node.inputs, operands))
    types = [TensorType(FLOAT32, held[v].shape) if v in held else v.type for v in head.inputs]
    try:
        (result,) = infer(head.op, types)
    except OperandError as error:
        raise OperandError(f"{head.describe()}: {error}") from None
    if result.size and all(x.size for x in types) and element.accepts(*operands):
        return [element.run(*map(on_device, operands))]
    for link in node.op.group:
        (held[link.output],) = evaluate(
            link, [on_host(held.get(v, v.constant)) for v in link.inputs]
        )
    return [held[node.output]]


def _node_run(node: Node, operands: Sequence[Any], results: Sequence[Any]) -> NodeRun:
    if not isinstance(node.op, DeviceOp):
        return NodeRun([node], results, "cpu", False, [])
    chain, element = node.op.group, node.op.element
    hazards = list(element.hazards(*operands)) if 0 not in operands[0].shape else []
    if not isinstance(results[0], DeviceTensor):
        return NodeRun(chain, results, "cpu", False, hazards)
    stored = [*map(on_device, operands), results[0]]
    overflow = all(map(_is_finite, operands)) and not all(map(_is_finite, stored))
    return NodeRun(chain, results, f"fpga {element.name}", overflow, hazards)


def _is_finite(tensor: Array | DeviceTensor) -> bool:
    return bool(np.isfinite(tensor.scale[0] if isinstance(tensor, DeviceTensor) else tensor).all())
