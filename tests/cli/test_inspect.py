import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from differential.replay import model_folder, recordings
from formats import writer
from model import handmade
from pipeline import toys

MATMUL = [("matmul_v2", {"X": "a", "Y": "b"}, "c", {"trans_x": False, "trans_y": False})]


@pytest.fixture
def product(tmp_path):
    return toys.save_model(tmp_path / "m", {"a": [-1, 5], "b": [5, -1]}, MATMUL, {"c": [-1, -1]})


def test_inspect_reports_the_example(oarlock):
    report = json.loads(oarlock("inspect", toys.SHAPES, "--json").out)
    assert report["inputs"] == [
        {"name": "x", "dtype": "float32", "dims": [-1, 3, -1, -1], "lod_level": 0}
    ]
    assert report["ops"]["conv2d"] == 4
    assert report["weight_bytes"] == 4 * report["parameters"] > 100_000
    assert (report["unsupported_ops"], report["problem"], report["flops"]) == ({}, None, None)
    assert "try --shape" in oarlock("inspect", toys.SHAPES).out


@pytest.mark.parametrize("shapes", [("3,5", "5x7"), ("b=5,7", "[3, 5]")])
def test_shapes_give_flops_and_output_dims(oarlock, product, shapes):
    out = oarlock("inspect", product, "--json", "--shape", shapes[0], "--shape", shapes[1]).out
    assert json.loads(out)["flops"] == 2 * 3 * 5 * 7
    assert json.loads(out)["outputs"][0]["dims"] == [3, 7]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (["z=1,5"], "the model takes a, b"),
        (["1,5,2"], "input a has dims [-1, 5], got [1, 5, 2]"),
        (["one"], "expected sizes such as"),
        (["3,5", "4,7"], "does not take those shapes"),
    ],
)
def test_bad_shapes_are_refused(oarlock, product, shapes, message):
    assert message in oarlock("inspect", product, *[f"--shape={s}" for s in shapes], status=1).err


def test_every_unsupported_op_is_listed_and_no_name_reaches_the_terminal_raw(oarlock, tmp_path):
    name = "[red]x\x1b[2J\n\u202e"
    ops = [("odd\x1b[31m", {"X": name}, "t", {}), ("stranger", {"X": "t"}, "y", {})]
    model = toys.save_model(tmp_path / "m", {name: [1]}, ops, {"y": [1]})
    out = oarlock("inspect", model).out
    assert r"[red]x\x1b[2J\n\u202e" in out
    assert r"odd\x1b[31m (1), stranger (1)" in out
    assert r"odd\x1b[31m" in oarlock("run", model, "x.npy", status=1).err
    report = json.loads(oarlock("inspect", model, "--json").out)
    assert report["unsupported_ops"] == {"odd\x1b[31m": 1, "stranger": 1}


WEIGHT_FAULTS = {
    "missing": (None, "are missing"),
    "empty": (b"", "is empty"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
    "cut": (writer.PARAMS[:-1], "cut short"),
    "foreign": (writer.PARAMS, "another model"),
}


def report_of(oarlock, *arguments):
    return json.loads(oarlock("inspect", *arguments, "--json").out)


@pytest.mark.parametrize("fault", ["missing", "empty", "pointer", "foreign"])
def test_a_program_is_described_without_its_weights(oarlock, tmp_path, fault):
    content, message = WEIGHT_FAULTS[fault]
    files = {"m/inference.json": (toys.SHAPES / "inference.json").read_bytes()}
    writer.lay_out(
        tmp_path, files if content is None else files | {"m/inference.pdiparams": content}
    )
    for options in ([], ["--shape", "2,3,32,32"]):
        report = report_of(oarlock, tmp_path / "m", *options)
        assert message in report["problem"]
        assert report | {"problem": None} == report_of(oarlock, toys.SHAPES, *options)
    out = oarlock("inspect", tmp_path / "m", "--shape", "2,3,32,32").out
    assert all(words in out for words in ("conv2d", "FLOP at x=", "This model cannot run"))


@pytest.mark.parametrize("named", ["m", "m/inference.pdmodel", "m/inference.pdiparams"])
@pytest.mark.parametrize("fault", ["pointer", "cut"])
def test_unreadable_weights_however_the_model_is_named(oarlock, tmp_path, named, fault):
    content, message = WEIGHT_FAULTS[fault]
    writer.lay_out(tmp_path / "m", writer.PAIR | {"inference.pdiparams": content})
    report = report_of(oarlock, tmp_path / named)
    assert message in report["problem"]
    assert [port["name"] for port in report["inputs"]] == ["x"]
    assert (report["parameters"], report["weight_bytes"]) == (2, 8)


def test_weights_named_at_a_wrong_path(oarlock):
    report = report_of(oarlock, toys.SHAPES, "--params", "absent.pdiparams")
    assert "absent.pdiparams is missing" in report["problem"]
    assert report["ops"]["conv2d"] == 4


@pytest.mark.parametrize(
    ("declared", "message"),
    [({"dtype": "float8_e4m3fn"}, "element type"), ({"kind": 8}, "only dense tensors")],
)
def test_weights_of_a_kind_that_is_not_read(oarlock, tmp_path, declared, message):
    variables = [writer.var("w", [2], persistable=True, **declared)]
    record = writer.PARAMS.replace(writer.field(1, 5), writer.field(1, 32), 1)
    model = writer.program({"x": [-1, 2]}, [writer.ADD], ["y"], variables)
    writer.lay_out(tmp_path / "m", {"a.pdmodel": model, "a.pdiparams": record})
    report = report_of(oarlock, tmp_path / "m")
    assert message in report["problem"]
    assert (report["ops"], report["weight_bytes"]) == ({"elementwise_add": 1}, None)
    assert "weights     unknown" in oarlock("inspect", tmp_path / "m").out


@pytest.mark.parametrize("name", ["one_scale_network-2.6-arm", "frozen_network-2.14-arm"])
def test_a_lite_file_that_ends_among_its_weights(oarlock, name):
    recording = recordings()[f"lite_int8-1.8-{name}"]
    with model_folder(recording) as folder:
        whole = report_of(oarlock, folder)
        (folder / "model.pdmodel").write_bytes(recording.program[:-5])
        report = report_of(oarlock, folder)
    assert "cut short" in report["problem"]
    assert report["ops"] == whole["ops"]
    assert report["parameters"] == (None if "2.6" in name else whole["parameters"])


def test_a_damaged_program_is_still_an_error(oarlock, tmp_path):
    writer.lay_out(tmp_path / "m", {"a.pdmodel": writer.PDMODEL[:40]})
    assert "damaged" in oarlock("inspect", tmp_path / "m", status=1).err


def test_bench_times_made_up_and_given_inputs(oarlock, product):
    options = ["--seconds", 0, "--threads", 1]
    out = oarlock("bench", product, "--shape", "2,5", "--shape", "5,3", "--json", *options).out
    report = json.loads(out)
    assert (report["flops"], report["runs"]) == (60, 3)
    assert 0 < report["fastest_ms"] <= report["median_ms"] <= report["p90_ms"]
    np.savez("in.npz", a=np.ones((4, 5)), b=np.ones((5, 1)))
    assert "a=[4, 5], b=[5, 1]" in oarlock("bench", product, "--input", "in.npz", *options).out
    assert "--shape b=" in oarlock("bench", product, *options, status=1).err


def test_a_profile_accounts_for_every_flop(oarlock):
    options = ["--shape", "1,3,32,32", "--seconds", 0, "--threads", 1, "--profile"]
    report = json.loads(oarlock("bench", toys.SHAPES, *options, "--json").out)
    assert sum(step["flops"] for step in report["steps"]) == report["flops"] > 0
    table = oarlock("bench", toys.SHAPES, *options).out
    assert all(step["name"] in table for step in report["steps"])


def test_a_profile_shows_segments_and_loops(oarlock):
    for suffix, data in zip(("pdmodel", "pdiparams"), handmade.count_to_ten()):
        Path(f"count.{suffix}").write_bytes(data)
    options = ["count.pdmodel", "--seconds", 0, "--profile", "--input", "given.npz"]
    np.savez("given.npz", x=np.float32([1]), step=np.float32([2]))
    steps = json.loads(oarlock("bench", *options, "--json").out)["steps"]
    stages = {step["stage"]: step["runs"] for step in steps}
    assert stages == {"segment 1": 1, "loop while (x) > segment 2": 5}
    assert "5  loop while (x) > segment 2" in oarlock("bench", *options).out


def test_the_reference_engine_is_profiled_by_op(oarlock):
    options = ["--shape", "1,3,32,32", "--seconds", 0, "--profile", "--engine", "reference"]
    assert "NumPy conv" in oarlock("bench", toys.SHAPES, *options).out


def test_a_profile_says_what_was_planned_afresh(oarlock):
    options = ["--shape", "1,3,32,32", "--seconds", 0, "--profile"]
    assert "it is the first" in oarlock("bench", toys.SHAPES, *options).out
    (planning,) = json.loads(oarlock("bench", toys.SHAPES, *options, "--json").out)["plannings"]
    assert (planning["count"], planning["shapes"]) == (1, [[1, 3, 32, 32]])


def test_an_error_is_one_line_and_inspect_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "oarlock", "inspect", "no-such-model"]
    done = subprocess.run(command, capture_output=True, text=True)
    *imports, message = done.stderr.splitlines()
    assert done.returncode == 1
    assert message.startswith("error: no model at no-such-model")
    modules = {line.rpartition("|")[2].strip() for line in imports}
    assert "typer" in modules
    assert modules.isdisjoint({"onnx", "llvmlite", "PIL", "yaml", "cv2", "distributed"})
