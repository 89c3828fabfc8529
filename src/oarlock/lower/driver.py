"""Walk a Program and apply each op's rule."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import INT64, Shape, TensorType
from oarlock.errors import ModelError, OarlockError, UnsupportedError
from oarlock.formats.program import Operation, Program
from oarlock.lower.boundary import Lowered, close, offsets_name
from oarlock.lower.op import PaddleOp
from oarlock.lower.registry import find_rule
from oarlock.lower.rewrite import REWRITTEN_TYPES, plain_program
from oarlock.lower.scope import Scope, Tensor

# Optimisers hide extra work behind ordinary op names, in attributes that start like these.
_FUSION_FLAGS = ("fuse_", "fused_", "with_act", "activation_type", "enable_int8")


def unsupported_ops(program: Program) -> Counter[str]:
    counts = Counter(operation.type for operation in program.block.walk())
    known = REWRITTEN_TYPES if program.dialect == "lite" else frozenset()
    missing = (t for t in counts if t not in known and not find_rule(program.dialect, t))
    return Counter({op_type: counts[op_type] for op_type in missing})


def lower(program: Program, input_shapes: Mapping[str, Shape] | None = None) -> Lowered:
    """The program as a core graph.

    Paddle does not enforce declared input sizes, so only the ranks are taken as given, and
    whatever sizes `input_shapes` fixes.
    """
    if missing := unsupported_ops(program):
        listed = ", ".join(f"{name} ({count})" for name, count in sorted(missing.items()))
        raise UnsupportedError(f"unsupported ops, with their counts: {listed}")
    program = plain_program(program)
    g, scope = Builder(), Scope(program, program.block)
    inputs: dict[str, Tensor] = {}
    for port in program.inputs:
        dtype, dims = port.variable.dtype, port.variable.dims
        if dtype is None:
            raise ModelError(f"input {port.name} has no dtype")
        unknown = None if dims is None else (None,) * len(dims)
        value = Value(TensorType(dtype, (input_shapes or {}).get(port.name, unknown)), port.name)
        depth = port.variable.lod_level or 0
        lod = tuple(
            Value(TensorType(INT64, (None,)), offsets_name(port.name, level, depth))
            for level in range(depth)
        )
        inputs[port.name] = Tensor(value, lod, port.name)
        scope.write(port.variable.name, inputs[port.name])
    lower_block(scope, g)
    outputs: list[tuple[str, Tensor]] = []
    for port in program.outputs:
        binding = scope.read(port.variable.name)
        if not isinstance(binding, Tensor):
            raise ModelError(f"output {port.name} is never written")
        outputs.append((port.name, binding))
    return close(g.graph, inputs, outputs)


def lower_block(scope: Scope, g: Builder) -> None:
    outer_origin = g.origin
    for operation in scope.block.operations:
        written = next((name for names in operation.outputs.values() for name in names), "")
        g.origin = origin = f"{operation.type} ({written})"
        try:
            _lower_operation(operation, scope, g)
        except OarlockError as error:
            raise type(error)(f"{origin}: {error}") from None
    g.origin = outer_origin


def _lower_operation(operation: Operation, scope: Scope, g: Builder) -> None:
    rule = find_rule(scope.program.dialect, operation.type)
    assert rule is not None
    op = PaddleOp(operation, rule, scope, g)
    results = rule.function(op, g)
    _refuse_ignored(op)
    if results is None:
        return
    if not isinstance(results, dict):
        several = isinstance(results, tuple) and not isinstance(results, Tensor)
        results = dict(enumerate(results if several else (results,)))
    for slot, result in results.items():
        if result is not None:
            _bind(op, slot, result)


def _refuse_ignored(op: PaddleOp) -> None:
    if slots := op.unread_slots():
        raise UnsupportedError(f"input {slots[0]} is not supported")
    for name, value in op.unread_attributes().items():
        if name.startswith(_FUSION_FLAGS) and value and not isinstance(value, float):
            raise op.unsupported(name, value)


def _bind(op: PaddleOp, slot: str | int, result: Any) -> None:
    names = op.output_names(slot)
    tensors = [
        part if isinstance(part, Tensor) else Tensor(part)
        for part in (result if isinstance(result, list) else [result])
    ]
    if op.is_pir and isinstance(result, list) and names:
        op.scope.write(names[0], tensors)
        return
    if names and len(names) != len(tensors):
        label = slot if isinstance(slot, str) else op.output_slots()[slot]
        raise ModelError(f"output {label} takes {len(tensors)} names, got {len(names)}")
    for name, tensor in zip(names, tensors):
        op.scope.write(name, tensor)
    if op.is_pir and op.operation.type.endswith("_") and slot == 0:
        op.scope.write(op.operation.inputs["0"][0], tensors[0])
