"""Run a graph by each op's NumPy reference implementation."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from oarlock import limits
from oarlock.core.graph import Graph, Node, Value
from oarlock.core.op import Op, RegionOp
from oarlock.core.types import TensorType, differ
from oarlock.errors import NAMED_ERRORS, LimitError, OperandError, error_at

_UNCHECKED_SIZE = 4096  # elements; reading the limits costs more than such a tensor

# Sees each node after it has run, with its operands and results.
Observer = Callable[[Node, Sequence[Any], Sequence[Any]], None]
# Gives the results of a node that has no regions.
Evaluator = Callable[[Node, Sequence[Any]], list[Any]]


def check_deadline(deadline: float | None) -> None:
    if deadline is not None and time.monotonic() > deadline:
        raise LimitError("the run went past its timeout")


def infer(op: Op, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
    types = op.infer(*operands)
    return types if isinstance(types, tuple) else (types,)


def check_sizes(op: Op, types: Sequence[TensorType]) -> None:
    for promised in types:
        size = promised.size
        # A plan's traced size is always checked: comparing it with this would narrow the trace.
        if size and not (isinstance(size, int) and size <= _UNCHECKED_SIZE):
            limits.check_tensor(size * promised.dtype.itemsize, f"the result of {op.name}")


def compute(op: Op, operands: Sequence[Any], types: Sequence[TensorType]) -> list[Any]:
    """The op's results, checked against the `types` that its shape rule gave."""
    check_sizes(op, types)
    computed = op.compute(*operands)
    results = list(computed) if len(types) > 1 else [computed]
    for index, promised in enumerate(types):
        if promised.is_list:
            continue
        result = results[index] = np.asarray(results[index])
        dims = promised.dims
        if result.dtype != promised.dtype or (
            dims is not None
            and dims != result.shape
            and (len(dims) != result.ndim or any(map(differ, dims, result.shape)))
        ):
            raise OperandError(f"{op.name} gave {TensorType.of(result)}, expected {promised}")
    return results


def evaluate(node: Node, operands: Sequence[Any]) -> list[Any]:
    """Check a node's real operands, then run it."""
    types = [
        value.type if value.type.is_list else TensorType(operand.dtype, operand.shape, operand)
        for value, operand in zip(node.inputs, operands)
    ]
    try:
        return compute(node.op, operands, infer(node.op, types))
    except NAMED_ERRORS as error:
        raise error_at(node.describe(), error) from error


class Interpreter:
    """Runs one graph, any number of times and from any thread."""

    def __init__(self, graph: Graph, evaluator: Evaluator = evaluate) -> None:
        self._graph = graph
        self._evaluate = evaluator
        self._expiring: dict[Node, list[Value]] = {}
        self._find_last_uses(graph)

    def run(
        self, inputs: Sequence[Any], observer: Observer | None = None, deadline: float | None = None
    ) -> list[Any]:
        with np.errstate(all="ignore"):
            return self._run(self._graph, {}, observer, deadline, inputs)

    def _find_last_uses(self, graph: Graph) -> None:
        own = {value for node in graph.nodes for value in node.outputs} - set(graph.outputs)
        for node in reversed(graph.nodes):
            self._expiring[node] = list(own.intersection((*node.reads(), *node.outputs)))
            own.difference_update(self._expiring[node])
            for region in node.regions:
                self._find_last_uses(region)

    def _run(
        self,
        graph: Graph,
        held: dict[Value, Any],
        observer: Observer | None,
        deadline: float | None,
        inputs: Sequence[Any],
    ) -> list[Any]:
        check_deadline(deadline)
        held.update(zip(graph.inputs, inputs))
        for node in graph.nodes:
            operands = [held.get(value, value.constant) for value in node.inputs]
            results: Sequence[Any]
            if isinstance(node.op, RegionOp):
                regions = [partial(self._run, r, held, observer, deadline) for r in node.regions]
                results = node.op.run(regions, operands)
            else:
                results = self._evaluate(node, operands)
            held.update(zip(node.outputs, results))
            check_deadline(deadline)
            if observer:
                observer(node, operands, results)
            for value in self._expiring[node]:
                del held[value]
        return [held.get(value, value.constant) for value in graph.outputs]
