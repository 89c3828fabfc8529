"""Read a protobuf program: `.pdmodel`, or fluid's `__model__`."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from google.protobuf.message import DecodeError

from oarlock import limits
from oarlock.errors import ModelError, UnsupportedError
from oarlock.formats.assemble import VARIABLE_KINDS, checked_dims, nest_blocks, take_ports
from oarlock.formats.program import Block, Operation, Program, Variable, VariableAttribute, dtype_of
from oarlock.formats.schema import message_class

# Kinds that a weights file stores in a layout of their own: selected rows, a vocabulary, sparse.
_FOREIGN_WEIGHTS = (8, 27, 30, 31)
# Notes for the trainer and the debugger. They are most of a file's attributes.
_NOTES = frozenset({"op_callstack", "op_device", "op_namescope", "op_role", "op_role_var"})


def read_legacy(data: memoryview) -> tuple[Program, list[Variable]]:
    """The program without its weights, and the variables that its weights file holds."""
    try:
        message = message_class("Program").FromString(bytes(data))
    except (DecodeError, UnicodeDecodeError):
        raise ModelError("the program is damaged or cut short: it is not valid protobuf") from None
    limits.OPS.check(sum(len(block.ops) + 1 for block in message.blocks), "the program")
    blocks = [
        Block({var.name: _variable(var) for var in block.vars}, list(map(_operation, block.ops)))
        for block in message.blocks
    ]
    root = nest_blocks(blocks)
    inputs, outputs = take_ports(root)
    number = message.version.number
    version = (number // 1_000_000, number // 1000 % 1000, number % 1000) if number > 0 else None
    op_versions = {pair.name: pair.version.number for pair in message.ops.pairs}
    stored = [
        block.variables[var.name]
        for block, encoded in zip(blocks, message.blocks)
        for var in encoded.vars
        if var.persistable
        and (block.variables[var.name].kind == "tensor" or var.type.kind in _FOREIGN_WEIGHTS)
    ]
    return Program("pdmodel", "legacy", version, root, inputs, outputs, {}, op_versions), stored


def _variable(var: Any) -> Variable:
    name, var_type = var.name, var.type
    kind = VARIABLE_KINDS.get(var_type.kind)
    if kind is None:
        return Variable(name, "other", persistable=var.persistable)
    if not var_type.HasField(kind):
        return Variable(name, kind, persistable=var.persistable)
    described = getattr(var_type, kind)
    tensor = described.tensor
    dims = checked_dims(tensor.dims[:], name)
    dtype = dtype_of(tensor.dtype)
    return Variable(name, kind, dtype, dims, max(described.lod_level, 0), var.persistable)


def _operation(op: Any) -> Operation:
    attrs = {}
    for attr in op.attrs:
        name = attr.name
        if name in _NOTES:
            continue
        read = _ATTRIBUTE_READERS.get(attr.type)
        if read is None:
            raise UnsupportedError(f"attribute {name!r} of {op.type!r} has the type {attr.type}")
        attrs["sub_block" if attr.type in (8, 10) else name] = read(attr)
    return Operation(
        op.type,
        {slot.name: tuple(slot.arguments) for slot in op.inputs},
        {slot.name: tuple(slot.arguments) for slot in op.outputs},
        attrs,
    )


def _scalar(scalar: Any) -> Any:
    if scalar.type == 4:
        return complex(scalar.c.real, scalar.c.imaginary)
    if scalar.type not in (1, 2, 3):
        raise ModelError(f"a scalar attribute has the unknown type {scalar.type}")
    return (scalar.b, scalar.i, scalar.r)[scalar.type - 1]


_ATTRIBUTE_READERS: dict[int, Callable[[Any], Any]] = {
    0: attrgetter("i"),
    1: attrgetter("f"),
    2: lambda attr: attr.s.decode("utf-8", "replace"),
    3: lambda attr: attr.ints[:],
    4: lambda attr: attr.floats[:],
    5: lambda attr: [text.decode("utf-8", "replace") for text in attr.strings],
    6: attrgetter("b"),
    7: lambda attr: attr.bools[:],
    8: attrgetter("block"),
    9: attrgetter("long"),
    10: lambda attr: attr.blocks[:],
    11: lambda attr: attr.longs[:],
    12: lambda attr: attr.doubles[:],
    13: lambda attr: VariableAttribute((attr.var,)),
    14: lambda attr: VariableAttribute(tuple(attr.vars)),
    15: attrgetter("double"),
    16: lambda attr: _scalar(attr.scalar),
    17: lambda attr: [_scalar(scalar) for scalar in attr.scalars],
}
