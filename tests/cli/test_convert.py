"""`oarlock convert` and `oarlock paddle2onnx`."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from model import handmade
from oarlock.core.ops.reduction import Softmax
from oarlock.engines import Options
from oarlock.engines.onnxruntime import OrtSession
from oarlock.writers.onnx.registry import Mapper, mappers
from pipeline.toys import SHAPES, save_model, scale

OLD_FLAGS = ("paddle2onnx", "-m", SHAPES, "-mf", "inference.json", "-pf", "inference.pdiparams")


def ports(side):
    return {
        port.name: [d.dim_param or d.dim_value for d in port.type.tensor_type.shape.dim]
        for port in side
    }


def run(path, *arrays):
    return OrtSession(Path(path), Options(threads=1)).run(arrays)


@pytest.fixture
def chain(tmp_path):
    """total = 2x + extra, and its running sum, which needs opset 11."""
    ops = [
        scale("x", "doubled", 2.0),
        ("elementwise_add", {"X": "doubled", "Y": "extra"}, "total", {"axis": -1}),
        ("cumsum", {"X": "total"}, "running", {"axis": 0}),
    ]
    outputs = {"total": [-1], "running": [-1]}
    return save_model(tmp_path / "chain", {"x": [-1], "extra": [-1]}, ops, outputs)


def test_writes_a_clean_verified_file(oarlock):
    said = oarlock("convert", SHAPES, "-o", "new/m.onnx").out
    assert "\nverified: largest relative error" in said
    graph = onnx.load("new/m.onnx").graph
    assert ports(graph.input) == {"x": ["x_dim0", 3, "x_dim2", "x_dim3"]}
    assert not {"Identity", "Constant", "BatchNormalization"} & {n.op_type for n in graph.node}
    assert os.listdir("new") == ["m.onnx"]


def test_another_process_writes_the_same_bytes(oarlock):
    oarlock("convert", SHAPES, "-o", "a.onnx", "--no-verify")
    command = [sys.executable, "-m", "oarlock", "convert", SHAPES, "-o", "b.onnx", "--no-verify"]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONHASHSEED": "7"})
    assert Path("a.onnx").read_bytes() == Path("b.onnx").read_bytes()


def test_shapes_names_and_float16(oarlock):
    flags = ["--input-shape", "x=1,3,32,-1", "--output-names", "scores", "--fp16"]
    oarlock("convert", SHAPES, "-o", "m.onnx", *flags)
    graph = onnx.load("m.onnx").graph
    assert ports(graph.input) == {"x": [1, 3, 32, "x_dim3"]}
    assert list(ports(graph.output)) == ["scores"]
    assert {t.data_type for t in graph.initializer if len(t.dims) == 4} == {
        onnx.TensorProto.FLOAT16
    }
    assert run("m.onnx", np.ones((1, 3, 32, 40), "float32"))[0].dtype == np.float32


def test_cutting_drops_what_follows_even_if_unsupported(oarlock, tmp_path):
    ops = [scale("x", "doubled", 2.0), ("mystery", {"X": "doubled", "Y": "extra"}, "y", {})]
    model = save_model(tmp_path / "m", {"x": [-1], "extra": [-1]}, ops, {"y": [-1]})
    oarlock("convert", model, "-o", "m.onnx", "--outputs", "doubled")
    assert list(ports(onnx.load("m.onnx").graph.input)) == ["x"]
    assert run("m.onnx", np.float32([1, 5]))[0].tolist() == [2, 10]


def test_a_low_opset_is_raised_with_a_note(oarlock, chain):
    assert "cumsum needs 11" in oarlock("convert", chain, "-o", "m.onnx", "--opset", 9).err
    assert onnx.load("m.onnx").opset_import[0].version == 11


def test_verifies_on_given_input(oarlock, chain):
    np.savez("in.npz", x=np.float32([1, 2, 3]), extra=np.float32([1]))
    said = oarlock("convert", chain, "-o", "m.onnx", "--input", "in.npz").out
    assert "on the given input x=[3], extra=[1]" in said


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--opset", 9, "--strict-opset"], "opset 9 is too low: cumsum needs 11"),
        (["--opset", 3], "the opset must be from 7"),
        (["--input-shape", "x=2,3"], "has rank 1"),
        (["--input-shape", "z=2"], "fits no input"),
        (["--input-shape", "x=2", "--input-shape", "extra=3"], "do not broadcast"),
        (["--outputs", "double"], "did you mean 'doubled'"),
        (["--output-names", "a"], "a name for each of the outputs"),
        (["--output-names", "a,a"], "'a' would belong to two"),
        (["--output-names", "total=x"], "'x' would belong to two"),
        (["--output-names", "sum=a"], "no output 'sum'"),
        (["--output-names", "total=\udcff"], "not valid UTF-8"),
    ],
)
def test_a_failure_leaves_the_earlier_file(oarlock, chain, flags, complaint):
    Path("m.onnx").write_text("earlier")
    assert complaint in oarlock("convert", chain, "-o", "m.onnx", *flags, status=1).err
    assert Path("m.onnx").read_text() == "earlier"
    assert sorted(os.listdir()) == ["chain", "m.onnx"]


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda op, g, x: g.onnx("Sigmoid", x), "disagrees with the original"),
        (lambda op, g, x: g.onnx("Gather", x, g.ints([9]), axis=0), "fails on generated input"),
        (lambda op, g, x: g.onnx("Flatten", x, axis=7), "checker refuses"),
    ],
)
def test_a_wrong_conversion_is_never_written(oarlock, monkeypatch, mistake, complaint):
    monkeypatch.setitem(mappers(), Softmax, Mapper(mistake, 7))
    assert complaint in oarlock("convert", SHAPES, "-o", "m.onnx", status=1).err
    assert os.listdir() == []


def test_says_when_it_could_not_verify(oarlock, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    said = oarlock("convert", SHAPES, "-o", "m.onnx").out
    assert "not verified: not run, because onnxruntime is not installed" in said


def constant(name, dims, values):
    return "assign_value", {}, name, {"dtype": 5, "shape": dims, "fp32_values": values}


NO_ROWS = ("slice", {"Input": "x"}, "y", {"axes": [0], "starts": [0], "ends": [0]})
NO_BOX_IS_SURE_ENOUGH = [
    constant("boxes", [1, 1, 4], [0.0, 0.0, 1.0, 1.0]),
    ("reshape", {"X": "x"}, "scores", {"shape": [1, -1, 1]}),
    (
        "multiclass_nms",
        {"BBoxes": "boxes", "Scores": "scores"},
        "y",
        {"score_threshold": 2.0, "nms_top_k": 9, "keep_top_k": 9, "background_label": -1},
    ),
]


@pytest.mark.parametrize(
    ("ops", "outputs", "lack"),
    [
        ([NO_ROWS], "y", "output 'y' was empty"),
        ([NO_ROWS, scale("x", "other", 2.0)], "other y", "output 'y' was empty"),
        (NO_BOX_IS_SURE_ENOUGH, "y", "output 'y' was empty"),
        ([scale("x", "low", 1.0, -5.0), ("log", {"X": "low"}, "y", {})], "y", "no finite number"),
        ([scale("x", "low", 1.0, -5.0), ("relu", {"X": "low"}, "y", {})], "y", "only zeros"),
    ],
)
def test_outputs_with_nothing_to_compare_verify_nothing(oarlock, tmp_path, ops, outputs, lack):
    model = save_model(tmp_path / "m", {"x": [-1]}, ops, dict.fromkeys(outputs.split(), (-1,)))
    np.save("x.npy", np.float32([0.5, 1]))
    for flags in ([], ["--input", "x.npy"]):
        said = oarlock("convert", model, "-o", "m.onnx", *flags).out
        assert "\nnot verified: ran on" in said
        assert lack in said


def test_its_own_deadline_is_not_called_a_refusal(oarlock, monkeypatch):
    monkeypatch.setattr("oarlock.model.samples._GENERATED_SECONDS", 0.05)
    monkeypatch.setattr("oarlock.model.samples._random_array", lambda *_: np.float32([0]))
    for name, data in zip(["m.pdmodel", "m.pdiparams"], handmade.count_to_ten()):
        Path(name).write_bytes(data)
    said = oarlock("convert", "m.pdmodel", "-o", "m.onnx").out
    assert "not verified" in said
    assert "needed more than the 0.05 s" in said
    assert "refused" not in said


def test_a_limit_is_not_called_a_refusal(oarlock, tmp_path, monkeypatch):
    monkeypatch.setenv("OARLOCK_MAX_TENSOR_BYTES", "1000000")
    model = save_model(tmp_path / "m", {"x": [3000, 3000]}, [scale("x", "y", 2.0)], {"y": [-1, -1]})
    said = oarlock("convert", model, "-o", "m.onnx").out
    assert "OARLOCK_MAX_TENSOR_BYTES" in said
    assert "refused" not in said


def test_a_real_refusal_is_given_with_its_cause(oarlock, tmp_path):
    ops = [("reshape", {"X": "x"}, "y", {"shape": [7]})]
    model = save_model(tmp_path / "m", {"x": [-1]}, ops, {"y": [7]})
    said = oarlock("convert", model, "-o", "m.onnx").out
    assert "the model refused generated input (" in said
    assert "reshape" in said


@pytest.mark.parametrize(
    "name",
    ["x.nb", "X.NB", "x.onnx.Nb", "x.nb.", "x.json", "x.TFLite", "x.pt", "__model__"],
)
def test_the_name_of_another_format_is_refused(oarlock, name):
    for command in (["convert", SHAPES, "-o"], [*OLD_FLAGS, "-s"]):
        complaint = oarlock(*command, f"new/{name}", status=1).err
        assert "For ONNX, name the file" in complaint
        assert ("paddle_lite_opt" in complaint) == ("nb" in name.lower())
    assert os.listdir() == []


@pytest.mark.parametrize("name", ["m.ONNX", "model", "m.nb.onnx", "m.v2"])
def test_other_names_are_written(oarlock, chain, name):
    oarlock("convert", chain, "-o", name)
    assert run(name, np.float32([1, 2]), np.float32([5]))[0].tolist() == [7, 9]


@pytest.mark.parametrize("call", ["tempfile.mkdtemp", "pathlib.Path.write_bytes", "os.fsync"])
def test_a_full_disk_is_named_and_leaves_the_earlier_file(oarlock, chain, monkeypatch, call):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("m.onnx").write_text("earlier")
    monkeypatch.setattr(call, fail)
    complaint = oarlock("convert", chain, "-o", "m.onnx", status=1).err
    assert complaint == "error: m.onnx: No space left on device\n"
    assert Path("m.onnx").read_text() == "earlier"
    assert sorted(os.listdir()) == ["chain", "m.onnx"]


IN_ASCII_LOCALE = """
import sys
from oarlock import cli
from oarlock.compat import paddle2onnx
from oarlock.writers.onnx import files

model, inline_bytes, door, target, name = sys.argv[1:]
files.INLINE_BYTES = int(inline_bytes)
if door == "convert":
    cli.main(["convert", model, "-o", target, "--output-names", name])
elif door == "paddle2onnx":
    cli.main(["paddle2onnx", "-m", model, "-s", target, "-on", f"['{name}']"])
else:
    paddle2onnx.export(model, "", "\\u6a21 \\u578b/\\u732b.onnx", output_names=["\\u5206"])
"""


@pytest.mark.parametrize(
    ("door", "inline_bytes"),
    [("convert", 1 << 30), ("convert", 1000), ("paddle2onnx", 1 << 30), ("export", 1000)],
)
def test_chinese_names_in_an_ascii_locale(tmp_path, door, inline_bytes):
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    arguments = [SHAPES, str(inline_bytes), door, "模 型/猫.onnx", "分"]
    command = [sys.executable, "-c", IN_ASCII_LOCALE, *arguments]
    subprocess.run(command, check=True, env=env, cwd=tmp_path)
    written = tmp_path / "模 型" / "猫.onnx"
    assert written.with_suffix(".onnx.data").exists() == (inline_bytes == 1000)
    assert list(ports(onnx.load(written, load_external_data=False).graph.output)) == ["分"]
    assert run(written, np.ones((1, 3, 32, 32), "float32"))[0].sum() == pytest.approx(1)


@pytest.mark.skipif(sys.platform != "linux", reason="Windows and macOS have only Unicode names")
def test_a_path_that_is_not_utf_8(oarlock, monkeypatch):
    name = os.fsdecode("模型.onnx".encode("gbk"))
    assert "\nverified" in oarlock("convert", SHAPES, "-o", name).out
    monkeypatch.setattr("oarlock.writers.onnx.files.INLINE_BYTES", 1000)
    assert "valid UTF-8" in oarlock("convert", SHAPES, "-o", name, status=1).err
    assert os.listdir() == [name]


def test_large_weights_go_beside_the_model(oarlock, monkeypatch):
    monkeypatch.setattr("oarlock.writers.onnx.files.INLINE_BYTES", 1000)
    assert "\nverified" in oarlock(*OLD_FLAGS, "-s", "m.onnx", "--external_filename", "w.bin").out
    assert sorted(os.listdir()) == ["m.onnx", "w.bin"]
    assert os.path.getsize("m.onnx") < os.path.getsize("w.bin") / 5
    assert run("m.onnx", np.ones((1, 3, 32, 32), "float32"))[0].sum() == pytest.approx(1)


def test_takes_the_flags_of_every_paddle2onnx(oarlock):
    flags = {
        "--save_file": "m.onnx",
        "--opset_version": 11,
        "--enable_onnx_checker": "True",
        "--enable_dev_version": "False",
        "--enable_auto_update_opset": "False",
        "--deploy_backend": "onnxruntime",
        "--optimize_tool": "None",
        "--custom_ops": "{'absent': 'Absent'}",
        "--input_shape_dict": "{'x': [2, 3, -1, 48]}",
        "--output_names": "['scores']",
    }
    oarlock(*OLD_FLAGS, *(word for pair in flags.items() for word in pair))
    model = onnx.load("m.onnx")
    assert model.opset_import[0].version == 11
    assert ports(model.graph.input) == {"x": [2, 3, "x_dim2", 48]}
    assert list(ports(model.graph.output)) == ["scores"]


def test_flags_are_never_run_as_code(oarlock):
    outcome = oarlock(*OLD_FLAGS, "-s", "m.onnx", "-isd", "open('made', 'w') and {}", status=1)
    assert "Python literal" in outcome.err
    assert os.listdir() == []
