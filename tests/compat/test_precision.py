"""The shims' switches for bfloat16 and int8, and `oarlock exec --precision`."""

import importlib
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from model import handmade
from oarlock import OarlockError
from oarlock.compat.precision import VARIABLE
from pipeline import toys
from pipeline.toys import NEARLY_ONES, SUMS

NOTE = "note: this processor has no fast bfloat16 instructions, so float32 is used\n"

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def inference(installed, monkeypatch):
    monkeypatch.setenv("OARLOCK_TWINS", "amx")
    return importlib.import_module("paddle.inference")


@pytest.fixture
def config(inference, tmp_path):
    return inference.Config(str(toys.summer(tmp_path / "m")))


def precision_of(predictor):
    predictor.get_input_handle("x").copy_from_cpu(NEARLY_ONES)
    predictor.run()
    (total,) = np.unique(predictor.get_output_handle("y").copy_to_cpu())
    return {value: name for name, value in SUMS.items()}[total]


@pytest.mark.parametrize("library", ["mkldnn", "onednn"])
def test_the_switch_selects_bfloat16(inference, config, library):
    def state():
        predictor = inference.create_predictor(config)
        return getattr(config, f"{library}_bfloat16_enabled")(), precision_of(predictor)

    assert state() == (False, "float32")
    getattr(config, f"enable_{library}_bfloat16")()
    assert state() == (True, "bfloat16")
    getattr(config, f"disable_{library}")()
    assert state() == (False, "float32")


def test_copies_keep_it(inference, config):
    config.enable_mkldnn_bfloat16()
    predictors = [
        inference.create_predictor(config).clone(),
        inference.PredictorPool(config, 2).retrieve(1),
        inference.create_predictor(inference.Config(config)),
        inference.create_predictor(pickle.loads(pickle.dumps(config))),
    ]
    assert [precision_of(predictor) for predictor in predictors] == ["bfloat16"] * 4


def test_fluid_has_the_switch(config):
    from paddle.fluid import core

    old = core.AnalysisConfig(config.model_dir())
    old.enable_mkldnn_bfloat16()
    (result,) = core.create_paddle_predictor(old).clone().run([core.PaddleTensor(NEARLY_ONES)])
    assert np.unique(result.as_ndarray()).tolist() == [SUMS["bfloat16"]]


def test_an_op_that_is_left_out_is_never_rounded(inference, config):
    config.enable_mkldnn_bfloat16()
    config.set_bfloat16_op({"conv2d", "matmul_v2"})
    assert precision_of(inference.create_predictor(config)) == "bfloat16"
    config.set_bfloat16_op({"conv2d"})
    with pytest.warns(UserWarning, match="set_bfloat16_op leaves out matmul_v2"):
        assert precision_of(inference.create_predictor(config)) == "float32"


@pytest.mark.parametrize("library", ["mkldnn", "onednn"])
def test_the_int8_switch_warns_only_where_it_cannot_be_met(inference, config, library):
    enable = getattr(config, f"enable_{library}_int8")
    assert not config.mkldnn_int8_enabled()
    enable()
    assert (config.mkldnn_int8_enabled(), config.onednn_int8_enabled()) == (True, True)
    with pytest.warns(UserWarning, match="the model is not quantized"):
        inference.create_predictor(config)
    rounding = handmade.op(
        "fake_quantize_dequantize_abs_max", {"X": "x"}, {"Out": "y", "OutScale": "s"}, bit_length=8
    )
    program, _ = handmade.files({"x": ("float32", (-1, 64))}, [rounding], "y")
    config.set_model_buffer(program, len(program), b"", 0)
    inference.create_predictor(config)
    with pytest.warns(UserWarning, match="list of ops has no effect"):
        enable({"conv2d"})


def test_a_gpu_does_not_pass_over_the_option(inference, config, monkeypatch):
    monkeypatch.setenv(VARIABLE, "bfloat16")
    config.enable_use_gpu(100)
    with pytest.raises(OarlockError, match="--precision is for the CPU"):
        inference.create_predictor(config)


PROGRAM = """
import subprocess, sys
import numpy as np
from paddle import inference
from paddlelite import lite

x = np.full((16, 64), 1 + 2**-10, np.float32)
for _ in range(2):
    config = inference.Config("m")
    if "switch" in sys.argv:
        config.enable_mkldnn_bfloat16()
    print(inference.create_predictor(config).run([x])[0].numpy()[0, 0])
config = lite.CxxConfig()
config.set_model_dir("m")
predictor = lite.create_paddle_predictor(config)
predictor.get_input(0).from_numpy(x)
predictor.run()
print(predictor.get_output(0).numpy()[0, 0], flush=True)
if "child" in sys.argv:
    subprocess.run([sys.executable, __file__], check=True)
"""


@pytest.mark.parametrize(
    ("twins", "arguments", "used", "err"),
    [
        ("amx", "--precision BFloat16 app.py child", ["bfloat16"] * 6, ""),
        ("none", "--precision bfloat16 app.py child switch", ["float32"] * 6, NOTE),
        ("none", "app.py switch", ["float32"] * 3, NOTE),
        ("amx", "--precision=float32 app.py switch", ["float32"] * 3, ""),
        ("amx", "app.py switch --precision float32", ["bfloat16", "bfloat16", "float32"], ""),
    ],
)
def test_exec_sets_it_for_a_whole_program(tmp_path, twins, arguments, used, err):
    toys.summer(tmp_path / "m")
    (tmp_path / "app.py").write_text(PROGRAM)
    done = subprocess.run(
        [sys.executable, "-m", "oarlock", "exec", *arguments.split()],
        cwd=tmp_path,
        env=os.environ | {"OARLOCK_TWINS": twins},
        capture_output=True,
        text=True,
    )
    assert done.stderr == err
    assert [float(total) for total in done.stdout.split()] == [SUMS[name] for name in used]
