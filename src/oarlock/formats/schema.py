"""Paddle's protobuf schema, built at run time, since generated code pins protobuf's version."""

from __future__ import annotations

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Only the fields that inference needs. A star marks a repeated field; enums are read as numbers.
_MESSAGES: dict[str, dict[int, tuple[str, str]]] = {
    "Program": {1: ("blocks", "Block*"), 4: ("version", "Version"), 5: ("ops", "OpVersions")},
    "Version": {1: ("number", "int64")},
    "OpVersions": {1: ("pairs", "OpVersion*")},
    "OpVersion": {1: ("name", "string"), 2: ("version", "Version")},
    "Block": {
        1: ("index", "int32"),
        2: ("parent", "int32"),
        3: ("vars", "Var*"),
        4: ("ops", "Op*"),
    },
    "Op": {
        1: ("inputs", "Slot*"),
        2: ("outputs", "Slot*"),
        3: ("type", "string"),
        4: ("attrs", "Attr*"),
    },
    "Slot": {1: ("name", "string"), 2: ("arguments", "string*")},
    "Attr": {
        1: ("name", "string"),
        2: ("type", "int32"),
        3: ("i", "int32"),
        4: ("f", "float"),
        5: ("s", "bytes"),
        6: ("ints", "int32*"),
        7: ("floats", "float*"),
        8: ("strings", "bytes*"),
        10: ("b", "bool"),
        11: ("bools", "bool*"),
        12: ("block", "int32"),
        13: ("long", "int64"),
        14: ("blocks", "int32*"),
        15: ("longs", "int64*"),
        16: ("doubles", "double*"),
        17: ("var", "string"),
        18: ("vars", "string*"),
        19: ("double", "double"),
        20: ("scalar", "Scalar"),
        21: ("scalars", "Scalar*"),
    },
    "Scalar": {
        1: ("type", "int32"),
        2: ("b", "bool"),
        3: ("i", "int64"),
        4: ("r", "double"),
        5: ("c", "Complex"),
    },
    "Complex": {1: ("real", "double"), 2: ("imaginary", "double")},
    "Var": {
        1: ("name", "string"),
        2: ("type", "VarType"),
        3: ("persistable", "bool"),
        4: ("is_fed", "bool"),
    },
    "VarType": {1: ("kind", "int32"), 3: ("tensor", "LoDTensor"), 4: ("array", "LoDTensor")},
    "LoDTensor": {1: ("tensor", "Tensor"), 2: ("lod_level", "int32")},
    "Tensor": {1: ("dtype", "int32"), 2: ("dims", "int64*")},
}


@cache
def message_class(name: str, for_writing: bool = False) -> Any:
    # proto3 reads the same bytes as Paddle's proto2, and rejects names that are not UTF-8.
    # But it leaves out zeros, which Paddle requires.
    pool = _pool("proto2" if for_writing else "proto3")
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"oarlock.{name}"))


@cache
def _pool(syntax: str) -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="paddle", package="oarlock", syntax=syntax)
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, (name, spelling) in fields.items():
            label = field.LABEL_REPEATED if spelling.endswith("*") else field.LABEL_OPTIONAL
            added = message.field.add(name=name, number=number, label=label)
            type_name = spelling.rstrip("*")
            if type_name in _MESSAGES:
                added.type, added.type_name = field.TYPE_MESSAGE, f".oarlock.{type_name}"
            else:
                added.type = getattr(field, f"TYPE_{type_name.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool
