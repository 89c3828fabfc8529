"""Convert an ONNX ModelProto to an OnnxProgram."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto

from oarlock import limits
from oarlock.errors import InputError, ModelError, UnsupportedError
from oarlock.formats.files import File
from oarlock.formats.locate import ModelFiles
from oarlock.formats.onnx.graph import OnnxGraph, OnnxNode, OnnxProgram
from oarlock.formats.onnx.tensors import element_dtype, is_external, read_tensor
from oarlock.formats.program import Port, Variable, VariableKind

_STANDARD_DOMAINS = ("", "ai.onnx")
_PLAIN_CONSTANTS = {
    "value_float": "float32",
    "value_floats": "float32",
    "value_int": "int64",
    "value_ints": "int64",
}


def read_onnx(files: ModelFiles, with_weights: bool) -> tuple[OnnxProgram, list[Variable]]:
    """Without `with_weights`, external tensors are not read, but listed beside the program."""
    if isinstance(files.params, File):
        raise InputError("an ONNX model names its own data files, so `params` must be their folder")
    try:
        model = onnx.ModelProto.FromString(bytes(files.program.data))
    except (DecodeError, UnicodeDecodeError, RecursionError):
        raise ModelError("it is a damaged or incomplete ONNX model") from None
    opsets = [entry.version for entry in model.opset_import if entry.domain in _STANDARD_DOMAINS]
    is_standard = any(node.domain in _STANDARD_DOMAINS for node in model.graph.node)
    has_opset = opsets or (model.opset_import and not is_standard)
    if not model.graph.output or not has_opset:
        lacking = "outputs" if has_opset else "opset"
        raise ModelError(f"it is a damaged or incomplete ONNX model, with no {lacking}")
    reader = _OnnxReader(files, with_weights)
    graph = reader.graph(model.graph, depth=0)
    # An initializer that is listed among the inputs too stays a weight.
    weights = {_text(tensor.name) for tensor in model.graph.initializer}
    inputs = [Port(x.name, x) for x in graph.inputs if x.name not in weights]
    if len({port.name for port in inputs}) < len(inputs):
        raise ModelError("two of its inputs have one name")
    ports = (*model.graph.input, *model.graph.output)
    program = OnnxProgram(
        format=f"ONNX, opset {max(opsets)}" if opsets else "ONNX",
        opset=max(opsets, default=1),
        graph=graph,
        inputs=inputs,
        outputs=[Port(y.name, y) for y in graph.outputs],
        weights=graph.weights,
        metadata={_text(entry.key): _text(entry.value) for entry in model.metadata_props},
        description={
            "doc_string": _text(model.doc_string),
            "domain": _text(model.domain),
            "model_version": model.model_version,
        },
        tool=_text(model.producer_name),
        tool_version=_text(model.producer_version),
        graph_name=_text(model.graph.name),
        graph_description=_text(model.graph.doc_string),
        axis_names={
            _text(port.name): tuple(_text(d.dim_param) for d in port.type.tensor_type.shape.dim)
            for port in ports
        },
    )
    return program, reader.unread


class _OnnxReader:
    def __init__(self, files: ModelFiles, with_weights: bool) -> None:
        self._files, self._with_weights = files, with_weights
        self._count = 0
        self.unread: list[Variable] = []

    def graph(self, message: onnx.GraphProto, depth: int) -> OnnxGraph:
        limits.NESTING.check(depth, "its graphs")
        self._count += len(message.node)
        limits.OPS.check(self._count, "its graph")
        graph = OnnxGraph([], [], {}, [], {}, {})
        graph.inputs = [_variable(info, graph.refused) for info in message.input]
        graph.outputs = [_variable(info, graph.refused) for info in message.output]
        graph.declared = {_text(info.name): _variable(info, {}) for info in message.value_info}
        for tensor in message.initializer:
            self._add_weight(graph, _text(tensor.name), tensor)
        for sparse in message.sparse_initializer:
            graph.refused[_text(sparse.values.name)] = "sparse tensors are not supported"
        for node in message.node:
            if node.op_type == "Constant" and node.domain in _STANDARD_DOMAINS:
                self._add_constant(graph, node)
            else:
                graph.nodes.append(self._node(node, depth))
        return graph

    def _add_weight(self, graph: OnnxGraph, name: str, tensor: onnx.TensorProto) -> None:
        try:
            if is_external(tensor) and not self._with_weights:
                dtype = element_dtype(tensor.data_type)
                self.unread.append(Variable(name, dtype=dtype, dims=tuple(tensor.dims)))
            else:
                graph.weights[name] = read_tensor(tensor, name, self._files)
        except UnsupportedError as error:  # The model can still be described.
            graph.refused[name] = str(error)

    def _add_constant(self, graph: OnnxGraph, node: onnx.NodeProto) -> None:
        if len(node.output) != 1 or len(node.attribute) != 1:
            raise ModelError("a Constant has one output and one attribute")
        name, (attribute,) = _text(node.output[0]), node.attribute
        if attribute.name == "value":
            self._add_weight(graph, name, attribute.t)
        elif attribute.name not in _PLAIN_CONSTANTS:
            graph.refused[name] = f"a Constant with {attribute.name!r} is not supported"
        elif attribute.type in (attribute.FLOAT, attribute.FLOATS, attribute.INT, attribute.INTS):
            value = onnx.helper.get_attribute_value(attribute)
            with np.errstate(all="ignore"):
                graph.weights[name] = np.array(value).astype(_PLAIN_CONSTANTS[attribute.name])
        else:
            raise ModelError(f"the Constant {name!r} holds no numbers in {attribute.name}")

    def _node(self, node: onnx.NodeProto, depth: int) -> OnnxNode:
        op_type = _text(node.op_type)
        if node.domain not in _STANDARD_DOMAINS:
            op_type = f"{_text(node.domain)}.{op_type}"
        attrs = {_text(each.name): self._attribute(each, depth) for each in node.attribute}
        names = [tuple(map(_text, side)) for side in (node.input, node.output)]
        return OnnxNode(op_type, names[0], names[1], attrs)

    def _attribute(self, attribute: AttributeProto, depth: int) -> Any:
        """An attribute's value, or None for the kinds that no supported op has."""
        if attribute.type == AttributeProto.GRAPH:
            return self.graph(attribute.g, depth + 1)
        if attribute.type == AttributeProto.TENSOR:
            return read_tensor(attribute.t, _text(attribute.name), self._files)
        return plain_attribute(attribute)


def plain_attribute(attribute: AttributeProto) -> Any:
    """A number, a string, or a tuple of either; None for anything else."""
    match attribute.type:
        case AttributeProto.INT:
            return attribute.i
        case AttributeProto.FLOAT:
            return attribute.f
        case AttributeProto.STRING:
            return _text(attribute.s)
        case AttributeProto.INTS:
            return tuple(attribute.ints)
        case AttributeProto.FLOATS:
            return tuple(attribute.floats)
        case AttributeProto.STRINGS:
            return tuple(map(_text, attribute.strings))
    return None


def _variable(info: onnx.ValueInfoProto, refused: dict[str, str]) -> Variable:
    name, declared = _text(info.name), info.type
    kind: VariableKind = "tensor"
    if declared.HasField("sequence_type"):
        kind, declared = "array", declared.sequence_type.elem_type
    if (which := declared.WhichOneof("value")) not in (None, "tensor_type"):
        refused[name] = f"the type {str(which).removesuffix('_type')} is not supported"
        return Variable(name, "other")
    tensor, dtype, dims = declared.tensor_type, None, None
    if tensor.HasField("shape"):
        dims = tuple(
            max(d.dim_value, -1) if d.HasField("dim_value") else -1 for d in tensor.shape.dim
        )
    try:
        dtype = element_dtype(tensor.elem_type) if tensor.elem_type else None
    except UnsupportedError as error:
        refused[name] = str(error)
    return Variable(name, kind, dtype, dims)


def _text(stored: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return stored if isinstance(stored, str) else stored.decode("utf-8", "backslashreplace")
