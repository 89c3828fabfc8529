"""Builds small core graphs, and runs them through ONNX beside their NumPy meaning."""

import sys

import numpy as np
import pytest

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.interpreter import Interpreter
from oarlock.core.types import TensorType
from oarlock.engines import Options
from oarlock.engines.onnxruntime import OrtSession
from oarlock.writers.onnx.convert import export_graph
from oarlock.writers.onnx.files import check


def graph_of(build, arrays, static=False):
    """`build(g, *inputs)` gives the outputs. Inputs have the arrays' ranks, or their sizes too."""
    g = Builder()
    for index, array in enumerate(arrays):
        dims = array.shape if static else (None,) * array.ndim
        g.graph.inputs.append(Value(TensorType(array.dtype, dims), f"x{index}"))
    results = build(g, *g.graph.inputs)
    g.graph.outputs = [results] if isinstance(results, Value) else list(results)
    return g.graph


def export(build, arrays, opset=17, static=False, **options):
    graph = graph_of(build, arrays, static)
    exported = export_graph(graph, [f"y{i}" for i in range(len(graph.outputs))], opset, **options)
    check(exported.model)
    return exported


def run(exported, arrays):
    return OrtSession(exported.model.SerializeToString(), Options(threads=1)).run(arrays)


def openvino_core():
    sys.modules["openvino_telemetry"] = None  # It would call home.
    return pytest.importorskip("openvino").Core()


def agree(build, *arrays, opset=17, static=False, tolerance=1e-5, **options):
    arrays = list(map(np.asarray, arrays))
    expected = Interpreter(graph_of(build, arrays, static)).run(arrays)
    exported = export(build, arrays, opset, static, **options)
    for got, wanted in zip(run(exported, arrays), expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(got, wanted)
    return exported


def all_graphs(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from all_graphs(attribute.g)


def op_types(exported):
    return [node.op_type for graph in all_graphs(exported.model.graph) for node in graph.node]


def normal(*shape, seed=0, dtype="float32"):
    return np.asarray(np.random.default_rng(seed).standard_normal(shape), dtype)
