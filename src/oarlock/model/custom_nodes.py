"""Paddle ops that are exported as nodes of the user's own domain."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import TensorType
from oarlock.errors import InputError, ModelError, UnsupportedError
from oarlock.formats.program import Program, VariableAttribute
from oarlock.formats.read import AnyProgram
from oarlock.frontends.paddle.custom import BOOKKEEPING
from oarlock.frontends.paddle.op import PaddleOp, Signature
from oarlock.frontends.paddle.registry import Rule
from oarlock.writers.onnx.builder import OnnxOp
from oarlock.writers.onnx.mappers.foreign import Foreign

_DEFAULT_DOMAIN = "Paddle"  # as in Paddle2ONNX
_NODE = re.compile(r"(?:([\w.-]+)(?:\.|::))?([A-Za-z_]\w*)", re.ASCII)


def custom_rules(program: AnyProgram, nodes: Mapping[str, str]) -> dict[str, Rule]:
    """A rule for each op of the program that `nodes` maps to "Type" or "domain.Type"."""
    rules, present = {}, set(program.op_types())
    for op_type, text in nodes.items():
        found = _NODE.fullmatch(text) if isinstance(text, str) else None
        if found is None or (found[1] or "").startswith("ai.onnx"):
            raise InputError(
                f"the custom op {op_type!r} needs a node's type, such as 'MyOp' or "
                f"'com.example.MyOp', outside ONNX's own domains; got {text!r}"
            )
        if op_type in present:
            lower = partial(_lower, f"{found[1] or _DEFAULT_DOMAIN}.{found[2]}")
            rules[op_type] = Rule(lower, Signature((), (), frozenset(), any_rank=True))
    if rules and (not isinstance(program, Program) or program.dialect == "lite"):
        raise UnsupportedError(f"custom nodes cannot be written from a {program.format} file")
    return rules


def _lower(node_type: str, op: PaddleOp, g: Builder) -> dict[str | int, Value | list[Value]]:
    operation = op.operation
    if operation.blocks:
        raise UnsupportedError("an op that holds a block cannot be written as a custom node")
    attributes = tuple(
        (name, _attribute(op, name)) for name in sorted(operation.attrs) if name not in BOOKKEEPING
    )
    operands = [x for slot in operation.inputs for x in op.inputs(slot)]
    slots = range(len(operation.outputs)) if op.is_pir else operation.outputs
    names = {slot: op.output_names(slot) for slot in slots}
    types = tuple(_declared_type(op, name) for group in names.values() for name in group)
    results = iter(g.emit_all(Foreign(OnnxOp(node_type, attributes), types), *operands))
    groups = {slot: [next(results) for _ in group] for slot, group in names.items() if group}
    return {slot: group[0] if op.is_pir else group for slot, group in groups.items()}


def _attribute(op: PaddleOp, name: str) -> Any:
    given = op.operation.attrs[name]
    items = given if isinstance(given, list) else [given]
    if isinstance(given, VariableAttribute) or not all(
        isinstance(item, int | float | str) for item in items
    ):
        raise op.unsupported(name, given)
    op.attr(name)  # marks it as read
    plain = tuple(int(item) if isinstance(item, bool) else item for item in items)
    return plain if isinstance(given, list) else plain[0]


def _declared_type(op: PaddleOp, name: str) -> TensorType:
    declared = op.scope.declaration(name)
    if declared is None or declared.dtype is None or declared.kind != "tensor":
        raise ModelError(f"the model does not declare the output {name} as a tensor")
    dims = None if declared.dims is None else (None,) * len(declared.dims)
    return TensorType(declared.dtype, dims)
