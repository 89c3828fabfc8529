"""The flatbuffer encoding of Lite 2.7 (meta version 1) and later (meta version 2)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from oarlock import limits
from oarlock.errors import ModelError, UnsupportedError
from oarlock.formats.assemble import VARIABLE_KINDS, checked_dims
from oarlock.formats.cursor import Cursor, tensor_view
from oarlock.formats.lite.flatbuffer import FlatbufferTable
from oarlock.formats.program import Block, Operation, Variable, dtype_of

_ATTRIBUTE_READERS: dict[int, Callable[[FlatbufferTable], Any]] = {
    0: lambda attr: attr.scalar(2, "i"),
    1: lambda attr: attr.scalar(3, "f"),
    2: lambda attr: attr.text(4),
    3: lambda attr: attr.numbers(5, "i"),
    4: lambda attr: attr.numbers(6, "f"),
    5: lambda attr: attr.texts(7),
    6: lambda attr: attr.scalar(8, "?"),
    7: lambda attr: attr.numbers(9, "?"),
    8: lambda attr: attr.scalar(10, "i"),
    9: lambda attr: attr.scalar(11, "q"),
    10: lambda attr: attr.numbers(12, "i"),
    11: lambda attr: attr.numbers(13, "q"),
    12: lambda attr: attr.numbers(15, "d"),
    15: lambda attr: attr.scalar(14, "d"),
}


def read_blocks(data: memoryview) -> list[Block]:
    blocks = [(block.tables(2), block.tables(3)) for block in FlatbufferTable.root(data).tables(0)]
    limits.OPS.check(sum(len(ops) + 1 for _, ops in blocks), "the program")
    return [
        Block({v.name: v for v in map(_variable, variables)}, list(map(_operation, ops)))
        for variables, ops in blocks
    ]


def read_joined_weights(data: memoryview) -> dict[str, NDArray[Any]]:
    return dict(map(_weight, FlatbufferTable.root(data).tables(0)))


def read_streamed_weights(data: memoryview) -> dict[str, NDArray[Any]]:
    cursor = Cursor(data)
    if version := cursor.number("H"):
        raise UnsupportedError(f"the weights section has version {version}; only 0 is read")
    cursor.take(cursor.number("H"))
    header = Cursor(cursor.take(cursor.number("H")))
    records = [cursor.take(cursor.number("I")) for _ in range(header.number("H"))]
    if cursor.remaining:
        raise ModelError(f"{cursor.remaining:,} bytes are left after the last weight")
    return dict(
        _weight(FlatbufferTable.root(record[Cursor(record).number("I") :])) for record in records
    )


def _weight(param: FlatbufferTable) -> tuple[str, NDArray[Any]]:
    name, tensor = param.text(1), param.table(3)
    if tensor is None:
        raise ModelError(f"weight {name!r} has no tensor")
    dims = checked_dims(tensor.numbers(2, "q"), name)
    return name, tensor_view(name, dtype_of(tensor.scalar(3, "i")), dims, tensor.raw(4))


def _variable(var: FlatbufferTable) -> Variable:
    name, var_type, persistable = var.text(0), var.table(1), var.scalar(2, "?")
    kind = VARIABLE_KINDS.get(var_type.scalar(0, "i")) if var_type else None
    if var_type is None or kind is None:
        return Variable(name, "other", persistable=persistable)
    described = var_type.table(2 if kind == "tensor" else 3)
    tensor = described.table(0) if described else None
    if tensor is None:
        return Variable(name, kind, lod_level=None, persistable=persistable)
    dims = checked_dims(tensor.numbers(1, "q"), name)
    return Variable(name, kind, dtype_of(tensor.scalar(0, "i")), dims, None, persistable)


def _operation(op: FlatbufferTable) -> Operation:
    attrs = {}
    for attr in op.tables(3):
        name, code = attr.text(0), attr.scalar(1, "i")
        if code not in _ATTRIBUTE_READERS:
            raise UnsupportedError(f"attribute {name!r} of {op.text(0)!r} has the type {code}")
        attrs[name] = _ATTRIBUTE_READERS[code](attr)
    return Operation(op.text(0), _slots(op.tables(1)), _slots(op.tables(2)), attrs)


def _slots(slots: list[FlatbufferTable]) -> dict[str, tuple[str, ...]]:
    return {slot.text(0): tuple(slot.texts(1)) for slot in slots}
