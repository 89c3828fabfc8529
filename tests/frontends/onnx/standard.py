"""ONNX's own node tests, as the installed onnx package makes them."""

import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from oarlock.frontends.catalog import onnx_catalog

RANDOM_OPS = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike"}
RANDOM_OPS |= {"RandomUniform", "RandomUniformLike"}


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    inputs: list
    outputs: list
    rtol: float
    atol: float


def op_types(graph):
    for node in graph.node:
        yield node.op_type if not node.domain else f"{node.domain}.{node.op_type}"
        for attribute in node.attribute:
            yield from op_types(attribute.g)


@cache
def standard_cases():
    """Those with no op but the supported ones. An "expanded" one spells another op out in them."""
    from onnx.backend.test.case.node import collect_testcases

    claimed = {entry.name for entry in onnx_catalog()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = collect_testcases(None)
    return [
        Case(case.name, case.model, *map(_arrays, case.data_sets[0]), case.rtol, case.atol)
        for case in found
        if claimed.issuperset(op_types(case.model.graph))
    ]


def _arrays(values):
    def array(value):
        if isinstance(value, onnx.TensorProto):
            return numpy_helper.to_array(value)
        return _arrays(value) if isinstance(value, list) else np.asarray(value)

    return list(map(array, values))


def with_tensor_ports(case):
    """A model takes and gives only tensors, so sequences are built and taken apart inside it."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    graph, before, after = model.graph, [], []
    inputs, fed, outputs, expected = [], [], [], []

    def members(port, values):
        names = [f"{port.name}/{index}" for index in range(len(values))]
        code = port.type.sequence_type.elem_type.tensor_type.elem_type
        return [helper.make_tensor_value_info(n, code, x.shape) for n, x in zip(names, values)]

    for port, value in zip(graph.input, case.inputs):
        if not port.type.HasField("sequence_type"):
            inputs, fed = [*inputs, port], [*fed, value]
            continue
        parts = members(port, value)
        inputs, fed = inputs + parts, fed + value
        kind = "SequenceConstruct" if parts else "SequenceEmpty"
        before.append(helper.make_node(kind, [part.name for part in parts], [port.name]))
    for port, value in zip(graph.output, case.outputs):
        if not port.type.HasField("sequence_type"):
            outputs, expected = [*outputs, port], [*expected, value]
            continue
        count = helper.make_tensor_value_info(f"{port.name}/count", onnx.TensorProto.INT64, [])
        after.append(helper.make_node("SequenceLength", [port.name], [count.name]))
        for index, part in enumerate(members(port, value)):
            place = numpy_helper.from_array(np.array(index, np.int64), f"{part.name}/place")
            graph.initializer.append(place)
            after.append(helper.make_node("SequenceAt", [port.name, place.name], [part.name]))
            outputs.append(part)
        outputs, expected = [*outputs, count], [*expected, *value, np.array(len(value), np.int64)]
    nodes = [*before, *graph.node, *after]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, inputs, outputs, graph.initializer))
    return case._replace(model=model, inputs=fed, outputs=expected)


def with_free_sizes(case):
    """As converters write models: the first input's sizes are free, and the rest are weights."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for port, value in list(zip(model.graph.input, case.inputs))[1:]:
        model.graph.initializer.append(numpy_helper.from_array(value, port.name))
    for port in model.graph.input[:1]:
        for dim in port.type.tensor_type.shape.dim:
            dim.Clear()
    return case._replace(model=model, inputs=case.inputs[:1])
