"""Small ONNX models, written in the standard's text form, and ONNX Runtime as their oracle."""

import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import oarlock
from oarlock.engines.onnxruntime import import_runtime
from writers.onnx.graphs import all_graphs

OMITTED = "omitted__"


def parse(graph, opset=17, **weights):
    others = ', "com.microsoft" : 1' * ("com.microsoft" in graph)
    header = f'<ir_version: 8, opset_import: ["" : {opset}{others}]>'
    # Before 1.18, onnx's parser cannot read "" for an omitted operand.
    named = re.sub(r'(?<=[(,]) ?""', OMITTED, graph)
    model = onnx.parser.parse_model(f"{header} model {named}")
    for node in (node for part in all_graphs(model.graph) for node in part.node):
        for names in (node.input, node.output):
            names[:] = ["" if name == OMITTED else name for name in names]
    for name, array in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def load(graph, opset=17, **weights):
    return oarlock.load(parse(graph, opset, **weights).SerializeToString())


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype("float32")


def runtime_results(model, inputs):
    if (runtime := import_runtime()) is None:
        pytest.skip("needs onnxruntime")
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return runtime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def assert_gives(model, inputs, expected, tolerance=2e-5, engines=("reference", "native")):
    loaded = oarlock.load(model.SerializeToString())
    for engine in engines:
        for got, wanted in zip(loaded.compile(engine).run(inputs), expected, strict=True):
            wanted = np.asarray(wanted)
            assert got.shape == wanted.shape
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance, err_msg=engine)


def assert_agrees(model, *samples, tolerance=2e-5):
    """With ONNX Runtime. The last engine runs the model once Oarlock has converted it again."""
    for inputs in samples:
        expected = runtime_results(model, inputs)
        assert_gives(model, inputs, expected, tolerance, ("reference", "native", "onnxruntime"))
