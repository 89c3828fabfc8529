"""Turns a graph of ONNX nodes into a ModelProto."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper

from oarlock._version import __version__
from oarlock.core.graph import Graph, Node, Value
from oarlock.core.types import DType, Shape
from oarlock.errors import InputError
from oarlock.writers.onnx.builder import ABSENT, OnnxOp
from oarlock.writers.onnx.tidy import SMALL_CONSTANT

_REGION_ATTRIBUTES = {"If": ("then_branch", "else_branch"), "Loop": ("body",)}
_OLDEST_IR = 4  # the first in which a weight need not be an input


def element_type(dtype: DType) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype))


def to_proto(
    graph: Graph, opset: int, output_names: Sequence[str], output_dims: Sequence[Shape | None]
) -> onnx.ModelProto:
    imports = [helper.make_opsetid("", opset)]
    model = onnx.ModelProto(
        ir_version=max(_OLDEST_IR, helper.find_min_ir_version_for(imports)),
        opset_import=imports,
        producer_name="oarlock",
        producer_version=__version__,
    )
    _Writer(graph, output_names, model.graph).write(graph, model.graph, "model")
    domains = {node.op.domain for node in graph.walk() if isinstance(node.op, OnnxOp)}
    model.opset_import.extend(helper.make_opsetid(name, 1) for name in sorted(domains) if name)
    for port, dims in zip(model.graph.output, output_dims):
        _set_dims(port.type, dims)
    for port in (*model.graph.input, *model.graph.output):
        for axis, dim in enumerate(port.type.tensor_type.shape.dim):
            if not dim.HasField("dim_value"):
                dim.dim_param = f"{port.name}_dim{axis}"
    return model


class _Names:
    """Hands out names that are unique across all scopes."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._counts: Counter[str] = Counter()

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}.{self._counts[stem]}"
        self._taken.add(name)
        return name


class _Writer:
    def __init__(self, graph: Graph, output_names: Sequence[str], top: onnx.GraphProto) -> None:
        self._top = top
        self._values, self._nodes = _Names(), _Names()
        self._names: dict[Value, str] = {ABSENT: ""}
        ports = [*((x, x.name) for x in graph.inputs), *zip(graph.outputs, output_names)]
        for index, (value, name) in enumerate(ports):
            self._names[value] = self._values.fresh(name)
            if not name or (self._names[value] != name and index < len(graph.inputs)):
                raise InputError(f"inputs and outputs need distinct names, got {name!r}")

    def write(self, graph: Graph, proto: onnx.GraphProto, name: str) -> None:
        proto.name = name
        local: dict[Value, str] = {}
        for x in graph.inputs:
            self._declare(x, proto.input.add())
        for node in graph.nodes:
            inputs = [self._operand(x, proto, local) for x in node.inputs]
            self._write_node(node, inputs, proto.node.add())
            if isinstance(node.op, OnnxOp) and node.op.domain:  # Nothing could infer its types.
                for x in node.outputs:
                    self._declare(x, proto.value_info.add())
        for x in graph.outputs:
            self._declare(x, proto.output.add())

    def _write_node(self, node: Node, inputs: Sequence[str], proto: onnx.NodeProto) -> None:
        assert isinstance(node.op, OnnxOp)
        proto.op_type = node.op.type.rpartition(".")[2]
        if node.op.domain:
            proto.domain = node.op.domain
        proto.name = self._nodes.fresh(node.op.label or node.op.type)
        proto.input.extend(inputs)
        proto.output.extend(self._name(x, f"{node.op.type}_output") for x in node.outputs)
        for name, value in node.op.attributes:
            kind = onnx.AttributeProto.INTS if value == () else None
            proto.attribute.append(helper.make_attribute(name, value, attr_type=kind))
        for name, region in zip(_REGION_ATTRIBUTES.get(node.op.type, ()), node.regions):
            attribute = proto.attribute.add(name=name, type=onnx.AttributeProto.GRAPH)
            self.write(region, attribute.g, f"{proto.name}.{name}")

    def _name(self, x: Value, fallback: str) -> str:
        if x not in self._names:
            self._names[x] = self._values.fresh(x.name or fallback)
        return self._names[x]

    def _operand(self, x: Value, graph: onnx.GraphProto, local: dict[Value, str]) -> str:
        array = x.constant
        if array is None or x in self._names:
            return self._names[x]
        if x not in local:
            # Shape inference reads the constants of its own graph only, so small ones go there.
            small = array.size <= SMALL_CONSTANT
            tensor = (graph if small else self._top).initializer.add(dims=array.shape)
            tensor.name = local[x] = self._values.fresh(x.name or "constant")
            tensor.data_type = element_type(array.dtype)
            tensor.raw_data = np.asarray(array, array.dtype.newbyteorder("<")).tobytes()
            if not small:
                self._names[x] = tensor.name
        return local[x]

    def _declare(self, x: Value, port: onnx.ValueInfoProto) -> None:
        port.name = self._name(x, "carried")
        described = port.type.sequence_type.elem_type if x.type.is_list else port.type
        described.tensor_type.elem_type = element_type(x.dtype)
        if not x.type.is_list:
            _set_dims(described, x.type.dims)


def _set_dims(described: onnx.TypeProto, dims: Shape | None) -> None:
    if dims is not None:
        shape = described.tensor_type.shape
        shape.Clear()
        shape.SetInParent()
        for size in dims:
            shape.dim.add(dim_value=size)
