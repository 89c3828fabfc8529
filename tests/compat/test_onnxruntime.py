"""The shim for ONNX Runtime."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from frontends.onnx.models import parse
from oarlock import OarlockError
from oarlock.compat import onnxruntime as shim
from oarlock.engines.onnxruntime import import_runtime

# What RapidOCR and PaddleX call. It prints the same on the real ONNX Runtime.
PROGRAM = """
import importlib.metadata, numpy as np, onnxruntime as ort
from onnxruntime import GraphOptimizationLevel, InferenceSession, SessionOptions, get_device

options = SessionOptions()
options.log_severity_level = 4
options.enable_cpu_mem_arena = False
options.intra_op_num_threads = options.inter_op_num_threads = 1
options.graph_optimization_level = GraphOptimizationLevel(99)
options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
providers = [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})]
session = InferenceSession("m.onnx", sess_options=options, providers=providers)
print(get_device(), session.get_providers(), providers[0][0] in ort.get_available_providers())
print([(port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()])
print(session.get_modelmeta().custom_metadata_map, session.get_modelmeta().graph_name)
feed = {"x": np.array([[1, -2]], "float32")}
print([y.tolist() for names in (None, ["d", "y"]) for y in session.run(names, feed)])
assert importlib.metadata.version("onnxruntime") == ort.__version__

from onnxruntime.capi import _pybind_state, onnxruntime_pybind11_state as state
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
ort.set_default_logger_severity(4), ort.set_default_logger_verbosity(0)
about, run = session.get_modelmeta(), ort.RunOptions()
print(about.description, about.graph_description, about.domain, about.version)
run.add_run_config_entry("memory.enable_memory_arena_shrinkage", "")
assert len(session.run(None, feed, run)) == 2 and _pybind_state.get_available_providers()
run.terminate, run.log_severity_level = True, 4
for fault, attempt in (
    (state.NoSuchFile, lambda: InferenceSession("absent.onnx")),
    (state.InvalidProtobuf, lambda: InferenceSession(b"no model")),
    (state.InvalidArgument, lambda: session.run(None, {"x": np.ones((1, 3), "float32")})),
    (state.InvalidArgument, lambda: session.run(["z"], feed)),
    (state.Fail, lambda: session.run(None, feed, run)),
    (ValueError, lambda: session.run(None, {})),
):
    try:
        print(attempt())
    except fault:
        pass
"""
PRINTED = """CPU ['CPUExecutionProvider'] True
[('x', 'tensor(float)', ['n', 2]), ('y', 'tensor(float)', ['n', 2]), ('d', 'tensor(int64)', [2])]
{'character': 'a\\nb'} model
[[[1.0, 0.0]], [1, 2], [1, 2], [[1.0, 0.0]]]
whole inner example 3
"""
WHOSE = "import onnxruntime; print(onnxruntime.InferenceSession.__module__.split('.')[0])"


@pytest.fixture(autouse=True)
def _model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    model = parse("(float[n,2] x) => (float[n,2] y, int64[2] d) { y = Relu(x) d = Shape(x) }")
    model.metadata_props.add(key="character", value="a\nb")
    model.MergeFrom(onnx.ModelProto(doc_string="whole", domain="example", model_version=3))
    model.graph.doc_string = "inner"
    onnx.save(model, "m.onnx")


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def under_exec(*arguments):
    return python("-m", "oarlock", "exec", *arguments)


def test_a_program_and_its_children_run_on_oarlock():
    child = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {WHOSE!r}])"
    code = f"{PROGRAM}\nprint(end='', flush=True)\n{child}"
    assert under_exec("--onnxruntime", "-c", code) == PRINTED + "oarlock\n"


@pytest.mark.skipif(import_runtime() is None, reason="needs onnxruntime")
def test_it_is_off_unless_asked_for():
    assert under_exec("-c", f"import paddle\n{PROGRAM}\n{WHOSE}") == PRINTED + "onnxruntime\n"


def test_a_conversion_is_not_verified_on_the_shim():
    printed = under_exec("--onnxruntime", "-m", "oarlock", "convert", "m.onnx", "-o", "new.onnx")
    assert "not verified" in printed


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"providers": [("DmlExecutionProvider", {})]}, "DmlExecutionProvider"),
        ({"providers": ["CPUExecutionProvider"], "provider_options": [{"turbo": 1}]}, "turbo"),
        ({"sess_options": shim.SessionOptions(enable_profiling=True)}, "enable_profiling"),
        ({"disabled_optimizers": []}, "disabled_optimizers"),
    ],
)
def test_what_it_lacks_is_an_error(arguments, words):
    with pytest.raises(OarlockError, match=words):
        shim.InferenceSession("m.onnx", **arguments)


def test_a_list_with_the_cpu_warns_and_uses_it():
    providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = shim.InferenceSession("m.onnx", None, providers, [{"device_id": 0}, {}])
    assert session.get_providers() == providers[1:]


def test_wrong_models_and_outputs_are_named():
    with pytest.raises(OarlockError, match="no output 'z'"):
        shim.InferenceSession("m.onnx").run(["z"], {"x": np.ones((1, 2))})
    with pytest.raises(OarlockError, match="takes an ONNX model"):
        shim.InferenceSession(Path(__file__).parents[2] / "examples/shapes")
