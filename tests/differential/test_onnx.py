"""Every recording again, through the ONNX export, on ONNX Runtime and on Oarlock itself."""

import warnings
from contextlib import nullcontext
from functools import partial

import numpy as np
import onnx
import onnxruntime
import pytest

import oarlock
from differential.replay import recordings, replay
from oarlock.engines.onnxruntime import newest_loadable_opset
from oarlock.errors import UnsupportedError
from oarlock.frontends.common.boundary import offsets_name
from oarlock.writers.onnx.registry import LOWEST_OPSET


def open_session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def on_runtime(exported):
    onnx.checker.check_model(exported, full_check=True)
    return partial(open_session(exported).run, None)


def on_oarlock(exported):
    return oarlock.load(exported.SerializeToString()).compile("reference").run


def onnx_runner(model, opset, opened=on_runtime):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        exported = model.to_onnx(opset)
    infer, names = opened(exported), [port.name for port in exported.graph.input]

    def run(inputs):
        arrays = {name: np.asarray(given) for name, given in inputs.items()}
        for name, given in inputs.items():
            lod = getattr(given, "lod", [])
            for level, offsets in enumerate(lod):
                arrays[offsets_name(name, level, len(lod))] = np.array(offsets, np.int64)
        return infer({name: arrays[name] for name in names})[: len(model.outputs)]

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
        opset = min(opset, 20)  # From 21 on, its optimizer breaks an int8 pair before a Reshape.
    refusal = pytest.raises(UnsupportedError, match="ONNX")
    with nullcontext() if recording.options.get("onnx", True) else refusal:
        replay(recording, lambda model: onnx_runner(model, opset), check_lod=False)


@pytest.mark.parametrize(
    ("third", "opset"), list(enumerate([LOWEST_OPSET, 13, newest_loadable_opset()]))
)
def test_oarlock_reads_its_own_files(third, opset):
    faults = {}
    for name, recording in list(recordings().items())[third::3]:
        try:
            if recording.options.get("onnx", True):
                runner = partial(onnx_runner, opset=opset, opened=on_oarlock)
                replay(recording, runner, check_lod=False)
        except (AssertionError, oarlock.OarlockError) as error:
            faults[name] = str(error)
    assert faults == {}
