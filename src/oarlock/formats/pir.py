"""Read Paddle 3's JSON programs (PIR)."""

from __future__ import annotations

import json
import math
import struct
from dataclasses import replace
from typing import Any

import numpy as np

from oarlock import limits
from oarlock.errors import ModelError, UnsupportedError
from oarlock.formats.assemble import check_ports, checked_dims
from oarlock.formats.program import (
    BFLOAT16_CODE,
    Block,
    Operation,
    Port,
    Program,
    Variable,
    dtype_of,
)

# The first release to write each version of the format.
_RELEASES = {1: (3, 0, 0), 2: (3, 1, 0), 3: (3, 2, 0), 4: (3, 3, 0)}
_DIALECTS = {"0": "builtin.", "1": "", "pd_op": "", "2": "cf.", "3": "", "custom_op": ""}
_DTYPES = {
    f"0.t_{short}": np.dtype(name)
    for short, name in {
        "bool": "bool", "i8": "int8", "ui8": "uint8", "i16": "int16", "i32": "int32",
        "i64": "int64", "index": "int64", "f16": "float16", "f32": "float32", "f64": "float64",
        "c64": "complex64", "c128": "complex128",
    }.items()
}  # fmt: skip
_PLAIN_ATTRIBUTES = {
    "0.a_bool": bool, "0.a_i32": int, "0.a_i64": int, "0.a_index": int, "0.a_str": str,
    "1.a_dtype": str, "1.a_layout": str,
}  # fmt: skip
_NON_FINITE = {"NaN": math.nan, "INF": math.inf, "-INF": -math.inf}
_FLOAT32 = struct.Struct("f")
_WRONG_STRUCTURE = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError)


def read_pir(data: memoryview) -> tuple[Program, list[Variable]]:
    """The program without its weights, and the variables that its weights file holds."""
    try:
        document = json.loads(bytes(data))
        header = document.get("base_code")
        if not isinstance(header, dict) or header.get("magic") != "pir":
            raise ModelError("this JSON file is not a Paddle program")
        if header["version"] not in _RELEASES:
            raise UnsupportedError(
                f"PIR format version {header['version']!r}; versions 1 to {len(_RELEASES)} are read"
            )
        return _PirReader().program(document["program"], header["version"])
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ModelError(f"the program is damaged or cut short: {error}") from None
    except RecursionError:
        raise ModelError("the program's JSON is nested too deeply") from None
    except _WRONG_STRUCTURE as error:
        raise ModelError(f"the JSON does not have the structure of a program: {error!r}") from None


class _PirReader:
    def __init__(self) -> None:
        self._values: dict[int, Variable] = {}
        self._names: set[str] = set()
        self._stored: list[Variable] = []
        self._inputs: list[Port] = []
        self._outputs: list[tuple[int, Port]] = []
        self._op_count = 0

    def program(self, program: Any, version: int) -> tuple[Program, list[Variable]]:
        block = _only_block(program["regions"][0])
        # Names that the file gives come first, so that a made-up name never takes one.
        self._names.update(filter(None, map(_given_name, block["ops"])))
        root = self._block(block, depth=0)
        outputs = [port for _, port in sorted(self._outputs, key=lambda entry: entry[0])]
        check_ports(self._inputs, outputs)
        label = f"PIR JSON {version}"
        read = Program(label, "pir", _RELEASES[version], root, self._inputs, outputs, {})
        return read, self._stored

    def _block(self, source: Any, depth: int) -> Block:
        limits.NESTING.check(depth, "the program's nesting")
        self._op_count += len(source["ops"])
        limits.OPS.check(self._op_count, "the program")
        if source.get("kwargs"):
            raise UnsupportedError("PIR blocks with keyword arguments")
        block = Block()
        block.arguments = tuple(
            self._define(block, argument["#"], argument["TT"], "argument")
            for argument in source.get("args", ())
        )
        for op in source["ops"]:
            op_type = _op_type(op["#"])
            if (name := _given_name(op)) is not None:
                self._declare(block, op, name, depth)
            elif op_type == "fetch":
                attrs = _attributes(op["A"])
                variable = self._value(op["I"][0]["%"])
                self._outputs.append((int(attrs["col"]), Port(_text(attrs["name"]), variable)))
                self._values.update((result["%"], variable) for result in op["O"])
            elif op_type == "cf.yield":
                block.results = tuple(self._value(operand["%"]).name for operand in op["I"])
            else:
                block.operations.append(self._operation(block, op, op_type, depth))
        return block

    def _operation(self, block: Block, op: Any, op_type: str, depth: int) -> Operation:
        inputs: dict[str, tuple[str, ...]] = {
            str(slot): (self._value(operand["%"]).name,) if operand["%"] else ()
            for slot, operand in enumerate(op["I"])
        }
        blocks = tuple(self._block(_only_block(r), depth + 1) for r in op.get("regions", ()))
        stem = op_type.rpartition(".")[2].rstrip("_")
        outputs: dict[str, tuple[str, ...]] = {
            str(slot): (self._define(block, result["%"], result["TT"], stem),)
            for slot, result in enumerate(op["O"])
        }
        return Operation(op_type, inputs, outputs, _attributes(op["A"]), blocks)

    def _declare(self, block: Block, op: Any, name: str, depth: int) -> None:
        """Record a parameter or an input."""
        if depth:
            raise UnsupportedError(f"{name!r} is a parameter or an input inside a nested block")
        result = op["O"] if op["#"] == "p" else op["O"][0]
        variable = _variable(name, result["TT"])
        is_input = op["#"] in ("1.data", "1.feed")
        if is_input and not any(_attributes(op.get("OA", ())).get("persistable", ())):
            self._inputs.append(Port(name, variable))
        else:
            variable = replace(variable, persistable=True)
            self._stored.append(variable)
        block.variables[name] = self._values[result["%"]] = variable

    def _define(self, block: Block, number: int, value_type: Any, stem: str) -> str:
        name = f"{stem}_{abs(number)}"
        if name in self._names:
            name = f"{name}.{len(self._names)}"
        if name in self._names:
            raise ModelError(f"two values are named {name!r}")
        self._names.add(name)
        block.variables[name] = self._values[number] = _variable(name, value_type)
        return name

    def _value(self, number: int) -> Variable:
        if number not in self._values:
            raise ModelError(f"value %{number} is used before any op defines it")
        return self._values[number]


def _only_block(region: Any) -> Any:
    if len(region["blocks"]) > 1:
        raise UnsupportedError("a PIR region with more than one block")
    return region["blocks"][0] if region["blocks"] else {"ops": []}


def _op_type(spelling: str) -> str:
    dialect, _, name = spelling.partition(".")
    return _DIALECTS[dialect] + name if dialect in _DIALECTS else spelling


def _given_name(op: Any) -> str | None:
    if op["#"] == "p":
        return _text(op["A"][3])
    if op["#"] == "0.parameter":
        return _text(_attributes(op["A"])["parameter_name"])
    return _text(_attributes(op["A"])["name"]) if op["#"] in ("1.data", "1.feed") else None


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected a name, got {value!r}")
    value.encode()  # JSON can spell half a surrogate pair, which nothing could print or save
    return value


def _variable(name: str, value_type: Any) -> Variable:
    tag = value_type["#"]
    if tag == "0.t_vec":
        return Variable(name, "list", members=len(value_type["D"]))
    if tag not in ("0.t_dtensor", "1.t_dense_tensor_array"):
        return Variable(name, "other")
    element, dims = value_type["D"][:2]
    kind: Any = "tensor" if tag == "0.t_dtensor" else "array"
    dtype = dtype_of(BFLOAT16_CODE) if element["#"] == "0.t_bf16" else _DTYPES.get(element["#"])
    return Variable(name, kind, dtype, checked_dims(dims, name))


def _attributes(entries: Any) -> dict[str, Any]:
    return {_text(entry["N"]): _attribute(entry["AT"]) for entry in entries}


def _attribute(attribute: Any) -> Any:
    tag = attribute["#"]
    if (plain := _PLAIN_ATTRIBUTES.get(tag)) is not None:
        if type(attribute["D"]) is not plain:
            raise TypeError(f"{attribute['D']!r} is no {tag}")
        return attribute["D"]
    if tag == "0.a_array":
        return [_attribute(member) for member in attribute["D"]]
    if tag in ("0.a_f32", "0.a_f64"):
        value = _NON_FINITE[attribute["VD"]] if "VD" in attribute else float(attribute["D"])
        return _FLOAT32.unpack(_FLOAT32.pack(value))[0] if tag == "0.a_f32" else value
    if tag == "1.a_intarray":
        return [int(member) for member in attribute["D"]]
    if tag == "1.a_scalar":
        _, *parts = attribute["D"]
        return complex(*parts) if len(parts) == 2 else parts[0]
    if tag in ("0.a_c64", "0.a_c128"):
        return complex(*attribute["D"])
    if tag in ("1.a_place", "0.a_type", "0.a_pointer", "0.a_tensorname"):
        return attribute.get("D")
    raise UnsupportedError(f"PIR attributes of the kind {tag!r}")
