"""Every recording again, through the ONNX export and ONNX Runtime."""

import warnings
from contextlib import nullcontext

import numpy as np
import onnx
import onnxruntime
import pytest

from differential.replay import recordings, replay
from oarlock.engines.onnxruntime import newest_loadable_opset
from oarlock.errors import UnsupportedError
from oarlock.export.registry import LOWEST_OPSET
from oarlock.lower.boundary import offsets_name


def open_session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def onnx_runner(model, opset):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        exported = model.to_onnx(opset)
    onnx.checker.check_model(exported, full_check=True)
    session = open_session(exported)
    names = [port.name for port in session.get_inputs()]

    def run(inputs):
        arrays = {name: np.asarray(given) for name, given in inputs.items()}
        for name, given in inputs.items():
            lod = getattr(given, "lod", [])
            for level, offsets in enumerate(lod):
                arrays[offsets_name(name, level, len(lod))] = np.array(offsets, np.int64)
        return session.run(None, {name: arrays[name] for name in names})[: len(model.outputs)]

    return run


@pytest.mark.parametrize("opset", [LOWEST_OPSET, newest_loadable_opset()], ids=["lowest", "newest"])
@pytest.mark.parametrize("name", recordings())
def test_onnx_agrees_with_paddle(name, opset):
    recording = recordings()[name]
    if (
        recording.options.get("random")
        or name.endswith(("randperm", "uniform_diagonal"))
        or "-roi_" in name
    ):
        opset = min(opset, 21)  # ONNX Runtime has no kernels for the later random and RoI ops.
    if name.startswith(("quantize", "lite_int8", "lite_sparse")):
        opset = min(opset, 20)  # From 21 on, its optimiser breaks an int8 pair before a Reshape.
    refusal = pytest.raises(UnsupportedError, match="ONNX")
    with nullcontext() if recording.options.get("onnx", True) else refusal:
        replay(recording, lambda model: onnx_runner(model, opset), check_lod=False)
