"""Serializes a legacy program and its weights."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np

from oarlock.formats.assemble import VARIABLE_KINDS
from oarlock.formats.program import Block, Operation, Program, Variable, VariableAttribute, code_of
from oarlock.formats.schema import message_class
from oarlock.frontends.paddle.op import spelling
from oarlock.writers.pdmodel.definitions import RELEASE, Width, definitions

_KIND_CODES = {kind: code for code, kind in VARIABLE_KINDS.items()}
_FEED, _FETCH, _SCOPES, _RANK_TABLE = 9, 10, 11, 12
SCOPE_SLOTS = ("Scope", "StepScopes", "step_scopes")


def _int32(number: Any) -> int:
    """Clamps to int32. A bound beyond that only ever means "to the end"."""
    return min(max(int(number), 1 - 2**31), 2**31 - 1)


def _text(value: Any) -> bytes:
    return str(value).encode()


def _scalar(value: Any) -> Any:
    scalar = message_class("Scalar", for_writing=True)
    if isinstance(value, complex):
        return scalar(type=4, c={"real": value.real, "imaginary": value.imag})
    if isinstance(value, bool):
        return scalar(type=1, b=value)
    return scalar(type=2, i=value) if isinstance(value, int) else scalar(type=3, r=value)


# For each width: the field that holds it, and what makes one element of that field.
_SINGLES: dict[Width, tuple[str, Callable[[Any], Any]]] = {
    Width.INT: ("i", _int32),
    Width.LONG: ("long", int),
    Width.FLOAT: ("f", float),
    Width.DOUBLE: ("double", float),
    Width.BOOL: ("b", bool),
    Width.STRING: ("s", _text),
    Width.SCALAR: ("scalar", _scalar),
}
LISTS: dict[Width, tuple[str, Callable[[Any], Any]]] = {
    Width.INTS: ("ints", _int32),
    Width.LONGS: ("longs", int),
    Width.FLOATS: ("floats", float),
    Width.DOUBLES: ("doubles", float),
    Width.BOOLS: ("bools", bool),
    Width.STRINGS: ("strings", _text),
    Width.SCALARS: ("scalars", _scalar),
}


def program_bytes(program: Program) -> bytes:
    """Each op must have just the attributes of its definition."""
    message = message_class("Program", for_writing=True)()
    major, minor, patch = RELEASE
    message.version.number = major * 1_000_000 + minor * 1000 + patch
    for op_type, version in sorted(program.op_versions.items()):
        message.ops.pairs.add(name=op_type, version={"number": version})
    root = message.blocks.add(index=0, parent=-1)
    for name, kind in (("feed", _FEED), ("fetch", _FETCH)):
        root.vars.add(name=name, type={"kind": kind}, persistable=True)
    for column, port in enumerate(program.inputs):
        _add_port(root, "feed", "feed", port.name, column)
    _fill(message, root, program.block, _special_kinds(program.block))
    for column, port in enumerate(program.outputs):
        _add_port(root, "fetch", port.name, "fetch", column)
    fed = {port.name for port in program.inputs}
    for var in root.vars:
        if var.name in fed:
            var.is_fed = True
    data: bytes = message.SerializeToString()
    return data


def _add_port(root: Any, op_type: str, source: str, target: str, column: int) -> None:
    root.ops.add(
        type=op_type,
        inputs=[{"name": "X", "arguments": [source]}],
        outputs=[{"name": "Out", "arguments": [target]}],
        attrs=[{"name": "col", "type": Width.INT, "i": column}],
    )


def _special_kinds(root: Block) -> dict[str, int]:
    """The kinds of the variables that are not tensors, inferred from the ops that write them."""
    kinds: dict[str, int] = {}
    for operation in root.walk():
        if operation.type == "lod_rank_table":
            kinds.update(dict.fromkeys(operation.writes(), _RANK_TABLE))
        for slot in SCOPE_SLOTS:
            kinds.update(dict.fromkeys(operation.outputs.get(slot, ()), _SCOPES))
    return kinds


def _fill(message: Any, encoded: Any, block: Block, kinds: dict[str, int]) -> None:
    for name, variable in block.variables.items():
        described = {"kind": kinds[name]} if name in kinds else _variable_type(variable)
        encoded.vars.add(name=name, type=described, persistable=variable.persistable)
    for operation in block.operations:
        op = _add_operation(encoded, operation)
        for inner in operation.blocks:
            child = message.blocks.add(index=len(message.blocks), parent=encoded.index)
            op.attrs.add(name="sub_block", type=Width.BLOCK, block=child.index)
            _fill(message, child, inner, kinds)


def _variable_type(variable: Variable) -> dict[str, Any]:
    kind: Any = "array" if variable.kind == "array" else "tensor"
    if variable.dtype is None or variable.dims is None:
        return {"kind": _KIND_CODES[kind]}
    tensor = {"dtype": code_of(variable.dtype), "dims": variable.dims}
    return {"kind": _KIND_CODES[kind], kind: {"tensor": tensor, "lod_level": variable.lod_level}}


def _add_operation(encoded: Any, operation: Operation) -> Any:
    op, defined = encoded.ops.add(type=operation.type), definitions()[operation.type]
    for slots, names in ((op.inputs, operation.inputs), (op.outputs, operation.outputs)):
        for slot in sorted(names):
            slots.add(name=slot, arguments=names[slot])
    for name, value in sorted(operation.attrs.items()):
        op.attrs.add(name=name, **_attribute(defined.attrs[spelling(name)].width, value))
    return op


def _attribute(width: Width, value: Any) -> dict[str, Any]:
    if isinstance(value, VariableAttribute):
        if len(value.names) > 1:
            return {"type": Width.VARS, "vars": value.names}
        return {"type": Width.VAR, "var": value.names[0]}
    elements = list(value) if isinstance(value, list | tuple) else [value]
    if width in LISTS:
        field, convert = LISTS[width]
        return {"type": width, field: list(map(convert, elements))}
    field, convert = _SINGLES[width]
    (element,) = elements
    return {"type": width, field: convert(element)}


def write_weights(program: Program, file: BinaryIO) -> None:
    for _, array in sorted(program.weights.items()):
        tensor = message_class("Tensor", for_writing=True)
        described = tensor(dtype=code_of(array.dtype), dims=array.shape).SerializeToString()
        file.write(struct.pack("<IQIi", 0, 0, 0, len(described)) + described)
        file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
