"""What the standard says of an op at an opset: its inputs, its attributes and their defaults."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import onnx.defs

from oarlock.errors import ModelError, UnsupportedError
from oarlock.formats.onnx.graph import OnnxGraph
from oarlock.formats.onnx.read import plain_attribute
from oarlock.frontends.onnx.contrib import CONTRIB_OPS, ContribOp

# Later opsets may give an op another meaning.
NEWEST_KNOWN_OPSET = min(onnx.defs.onnx_opset_version(), 29)
_OLDEST_OPSET = 7

# What the reader makes of each type of attribute, and of the members of a list.
_PYTHON_TYPES: dict[str, type] = {
    "INT": int,
    "FLOAT": float,
    "STRING": str,
    "TENSOR": np.ndarray,
    "GRAPH": OnnxGraph,
}


class OnnxAttribute(NamedTuple):
    type_name: str  # such as "INT" or "FLOATS"
    default: Any
    is_required: bool

    def admits(self, value: Any) -> bool:
        wanted = _PYTHON_TYPES.get(self.type_name.removesuffix("S"), ())
        if not self.type_name.endswith("S"):
            return isinstance(value, wanted)
        return isinstance(value, tuple) and all(isinstance(item, wanted) for item in value)


class OnnxSchema(NamedTuple):
    version: int  # the opset in which the op last changed
    inputs: range  # how many it may have
    outputs: range
    attributes: dict[str, OnnxAttribute]


@lru_cache(maxsize=1024)
def definition_of(op_type: str, opset: int) -> OnnxSchema:
    if op_type in CONTRIB_OPS:
        return _contrib_definition(CONTRIB_OPS[op_type])
    if op_type == "LayerNormalization":  # ONNX Runtime's optimizers write it at any opset.
        opset = max(opset, 17)
    schema = _schema(op_type, opset)
    if (
        opset < _OLDEST_OPSET
        and schema.since_version != _schema(op_type, _OLDEST_OPSET).since_version
    ):
        raise UnsupportedError(
            f"its form of opset {opset} is not supported; convert the model to opset "
            f"{_OLDEST_OPSET} or later"
        )
    attributes = {
        name: OnnxAttribute(
            str(each.type).rpartition(".")[2],
            plain_attribute(each.default_value),
            each.required,
        )
        for name, each in schema.attributes.items()
    }
    inputs = range(schema.min_input, schema.max_input + 1)
    return OnnxSchema(schema.since_version, inputs, range(1, schema.max_output + 1), attributes)


def _contrib_definition(op: ContribOp) -> OnnxSchema:
    def attribute(name: str, given: Any) -> OnnxAttribute:
        if str(given).removesuffix("S") in _PYTHON_TYPES:
            return OnnxAttribute(given, None, name in op.required)
        type_name = next(key for key, kind in _PYTHON_TYPES.items() if isinstance(given, kind))
        return OnnxAttribute(type_name, given, False)

    attributes = {name: attribute(name, given) for name, given in op.attributes.items()}
    inputs = range(op.least_inputs, op.most_inputs + 1)
    return OnnxSchema(1, inputs, range(1, op.most_outputs + 1), attributes)


def _schema(op_type: str, opset: int) -> onnx.defs.OpSchema:
    try:
        return onnx.defs.get_schema(op_type, opset)
    except onnx.defs.SchemaError:
        raise ModelError(f"opset {opset} has no such op") from None
