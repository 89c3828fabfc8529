"""Walk an ONNX graph and apply each node's rule."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from oarlock.core.builder import Builder
from oarlock.core.graph import Value, constant
from oarlock.core.types import MAX_RANK, Shape, TensorType, show
from oarlock.errors import (
    NAMED_ERRORS,
    InputError,
    ModelError,
    OperandError,
    UnsupportedError,
    error_at,
)
from oarlock.formats.onnx.graph import OnnxGraph, OnnxNode, OnnxProgram
from oarlock.formats.program import Port
from oarlock.frontends.common.boundary import Lowered, close
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.common.refusal import refuse_ops
from oarlock.frontends.common.survey import Expansion, Survey
from oarlock.frontends.onnx.definitions import NEWEST_KNOWN_OPSET
from oarlock.frontends.onnx.dtypes import held_as
from oarlock.frontends.onnx.flow import FlowBuilder
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import onnx_rules
from oarlock.passes.idioms import restore_idioms


def unsupported_onnx_ops(program: OnnxProgram) -> Counter[str]:
    return Counter(op_type for op_type in program.op_types() if op_type not in onnx_rules())


def lower_onnx(
    program: OnnxProgram, input_shapes: Mapping[str, Shape], survey: Survey | None = None
) -> Lowered:
    """The declared input sizes are binding, since a converter may have built on them."""
    refuse_ops(unsupported_onnx_ops(program))
    if not 0 < program.opset <= NEWEST_KNOWN_OPSET:
        raise UnsupportedError(
            f"opset {program.opset} is not supported: with the installed onnx package, the newest "
            f"is {NEWEST_KNOWN_OPSET}"
        )
    g, graph = FlowBuilder(), replace(program.graph, weights=program.weights)
    for port in (*program.inputs, *program.outputs):
        _check_port(port, graph.refused)
    inputs = {port.name: _fed(port, input_shapes) for port in program.inputs}
    scope = _Scope(g, graph, program.opset, None)
    for port in program.inputs:
        fed = inputs[port.name]
        scope.values[port.variable.name] = g.cast(fed, held_as(fed.dtype))
    scope.lower_nodes(survey)
    outputs = [(port.name, LodValue(_given(g, scope, port))) for port in program.outputs]
    lowered = close(g.graph, {name: LodValue(x) for name, x in inputs.items()}, outputs)
    restore_idioms(lowered.graph)
    return replace(lowered, has_fixed_sizes=True)


def _check_port(port: Port, refused: Mapping[str, str]) -> None:
    variable = port.variable
    if variable.name in refused:
        raise UnsupportedError(f"{port.name}: {refused[variable.name]}")
    if variable.kind != "tensor":
        raise UnsupportedError(f"{port.name} is a sequence, but a model takes and gives tensors")
    if variable.dtype is not None and variable.dtype.name == "bfloat16":
        raise UnsupportedError(f"{port.name} is bfloat16, which a model cannot take or give")


def _fed(port: Port, shapes: Mapping[str, Shape]) -> Value:
    dtype, declared = port.variable.dtype, port.variable.dims
    if dtype is None:
        raise ModelError(f"input {port.name} has no dtype")
    dims = shapes.get(port.name)
    if declared is not None:
        if len(declared) > MAX_RANK:
            raise ModelError(f"input {port.name} has {len(declared)} axes")
        asked = (None,) * len(declared) if dims is None else dims
        if any(size >= 0 and size != n for size, n in zip(declared, dims or ())):
            raise InputError(f"input {port.name} is fixed as {list(declared)}, not {show(asked)}")
        dims = tuple(n if size < 0 else size for size, n in zip(declared, asked))
    return Value(TensorType(dtype, dims), port.name)


def _given(g: Builder, scope: _Scope, port: Port) -> Value:
    g.origin = f"output {port.name}"
    value, declared = scope.read(port.variable.name), port.variable.dtype
    if value.type.is_list:
        raise UnsupportedError(f"{port.name} is a sequence, but a model takes and gives tensors")
    if declared is None:
        return value
    if held_as(declared) != value.dtype:
        raise ModelError(f"output {port.name} is declared as {declared}, but is {value.dtype}")
    return g.cast(value, declared)


class _Scope:
    """One graph's values by name. A graph inside a node also sees those around it."""

    def __init__(self, g: FlowBuilder, graph: OnnxGraph, opset: int, outer: _Scope | None) -> None:
        self._g, self._graph, self._opset, self._outer = g, graph, opset, outer
        self.values: dict[str, Value] = {}

    def read(self, name: str) -> Value:
        if name in self.values:
            return self.values[name]
        if (weight := self._graph.weights.get(name)) is not None:
            self.values[name] = constant(weight.astype(held_as(weight.dtype), copy=False), name)
            return self.values[name]
        if name in self._graph.refused:
            raise UnsupportedError(f"{name}: {self._graph.refused[name]}")
        if self._outer is None:
            raise ModelError(f"{name} is read before anything writes it")
        return self._outer.read(name)

    def lower_nodes(self, survey: Survey | None = None) -> None:
        g, outer_origin = self._g, self._g.origin
        for node in _in_order(self._graph):
            g.origin = origin = f"{node.type} ({next(filter(None, node.outputs), '')})"
            start = len(g.graph.nodes)
            try:
                operands = [self.read(name) if name else None for name in node.inputs]
                results = self._at_each_rank(node, operands)
            except NAMED_ERRORS as error:
                raise error_at(origin, error) from error
            written = list(zip(filter(None, node.outputs), results))
            for name, result in written:
                self._write(name, result)
            if survey is not None:
                types = {name: result.type for name, result in written}
                survey.expansions.append(Expansion(types, g.graph.nodes[start:]))
        g.origin = outer_origin

    def _write(self, name: str, value: Value) -> None:
        if name in self.values or name in self._graph.weights:
            raise ModelError(f"{name} is written twice")
        self.values[name], value.name = value, value.name or name
        declared = self._graph.declared.get(name)
        if declared and declared.dims is not None and self._g.ranks_of(value) is None:
            self._g.note_ranks(value, [len(declared.dims)])

    def _at_each_rank(self, node: OnnxNode, operands: Sequence[Value | None]) -> Sequence[Value]:
        """Apply the node's rule, once for each possible rank of an operand of dynamic rank."""
        g = self._g
        g.count_ops(1)
        dynamic = next((x for x in operands if x and g.ranks.choices(x)), None)
        if dynamic is None or onnx_rules()[node.type].any_rank:
            return self._apply_rule(node, operands)
        cases, failures = [], []
        for rank in g.ranks.choices(dynamic):
            try:
                with g.ranks.assume(g, {dynamic: rank}) as case:
                    ranked = [x and case.ranked.get(x, x) for x in operands]
                    case.region.outputs = list(self._at_each_rank(node, ranked))
                cases.append(case)
            except OperandError as error:
                failures.append(error)
        if not cases:
            raise failures[0]
        return g.ranks.dispatch(g, cases)

    def _apply_rule(self, node: OnnxNode, operands: Sequence[Value | None]) -> list[Value]:
        """The results that the node names."""
        rule = onnx_rules()[node.type]
        reader = NodeReader(node, self._opset, operands, self._lower_inner)
        given = rule.function(reader, self._g)
        reader.refuse_unread(rule.ignores)
        results = dict(enumerate([given] if isinstance(given, Value) else given))
        named = [index for index, name in enumerate(node.outputs) if name]
        if lacking := [index for index in named if results.get(index) is None]:
            raise UnsupportedError(f"output {lacking[0]} is not supported")
        return [results[index] for index in named]

    def _lower_inner(self, graph: OnnxGraph, inputs: Sequence[Value]) -> list[Value]:
        if len(inputs) != len(graph.inputs):
            raise ModelError(f"its graph takes {len(graph.inputs)} inputs, not {len(inputs)}")
        scope = _Scope(self._g, graph, self._opset, self)
        scope.values.update((variable.name, x) for variable, x in zip(graph.inputs, inputs))
        scope.lower_nodes()
        return [scope.read(variable.name) for variable in graph.outputs]


def _in_order(graph: OnnxGraph) -> list[OnnxNode]:
    """The standard asks for an order that can be run, but runtimes and some tools do without."""
    writers = {name: n for n, node in enumerate(graph.nodes) for name in node.outputs if name}
    sources = {
        n: {writers[name] for name in node.reads() if name in writers}
        for n, node in enumerate(graph.nodes)
    }
    if all(source < n for n, before in sources.items() for source in before):
        return graph.nodes
    try:
        return [graph.nodes[n] for n in TopologicalSorter(sources).static_order()]
    except CycleError:
        raise ModelError("the graph has a cycle") from None
