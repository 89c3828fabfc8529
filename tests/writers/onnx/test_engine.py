"""The onnxruntime engine."""

import sys
import time
from pathlib import Path

import numpy as np
import pytest

import oarlock
from oarlock.engines import Options, create_engine
from oarlock.errors import InputError, LimitError, OarlockError, UnsupportedError
from writers.onnx.graphs import graph_of, normal
from writers.onnx.test_graphs import looping

SHAPES = Path(__file__).parents[3] / "examples" / "shapes"


@pytest.fixture(scope="module")
def model():
    return oarlock.load(SHAPES)


@pytest.mark.parametrize(
    "providers", [None, "CPUExecutionProvider", [("CPUExecutionProvider", {})]]
)
def test_agrees_with_the_reference_at_any_size(model, providers):
    predictor = model.compile("onnxruntime", threads=1, providers=providers)
    for inputs in ({"x": normal(1, 3, 32, 32)}, {"x": normal(2, 3, 40, 57)}):
        expected = model.compile("reference").run(inputs)
        np.testing.assert_allclose(predictor.run(inputs), expected, atol=1e-5)


@pytest.mark.parametrize("providers", [["NoSuchExecutionProvider", "CPUExecutionProvider"], []])
def test_a_missing_provider_is_an_error(model, providers):
    with pytest.raises(InputError, match=r"providers must be among .*CPUExecutionProvider"):
        model.compile("onnxruntime", providers=providers)


def test_a_provider_that_does_not_start_is_an_error(model, monkeypatch):
    monkeypatch.setattr("onnxruntime.InferenceSession.get_providers", lambda self: [])
    with pytest.raises(UnsupportedError, match="could not start CPUExecutionProvider"):
        model.compile("onnxruntime")


def test_says_what_to_install(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(UnsupportedError, match="pip install onnxruntime"):
        model.compile("onnxruntime")


def test_a_bad_input_is_an_oarlock_error(model):
    with pytest.raises(OarlockError, match="3 channels, not 4"):
        model.compile("onnxruntime").run({"x": normal(1, 4, 32, 32)})


def test_a_timeout_stops_an_endless_loop():
    arrays = [normal(3, 12), np.int64([2**62])]
    engine = create_engine("onnxruntime", graph_of(looping, arrays), Options(threads=1))
    with pytest.raises(LimitError, match="timeout"):
        engine.run(arrays, time.monotonic() + 0.05)


def test_weights_too_large_for_one_file(model, monkeypatch):
    monkeypatch.setattr("oarlock.writers.onnx.files.INLINE_BYTES", 1000)
    inputs = {"x": normal(1, 3, 32, 32)}
    got, expected = (model.compile(engine).run(inputs) for engine in ("onnxruntime", "reference"))
    np.testing.assert_allclose(got, expected, atol=1e-5)
