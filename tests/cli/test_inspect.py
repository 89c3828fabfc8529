import json
import subprocess
import sys

import numpy as np
import pytest

from cli import toys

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


def test_only_the_native_engine_has_a_profile(oarlock):
    options = ["--shape", "1,3,32,32", "--seconds", 0, "--profile", "--engine", "reference"]
    assert "only the native engine" in oarlock("bench", toys.SHAPES, *options, status=1).err


def test_an_error_is_one_line_and_inspect_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "oarlock", "inspect", "no-such-model"]
    done = subprocess.run(command, capture_output=True, text=True)
    *imports, message = done.stderr.splitlines()
    assert done.returncode == 1
    assert message.startswith("error: no model at no-such-model")
    modules = {line.rpartition("|")[2].strip() for line in imports}
    assert "typer" in modules
    assert modules.isdisjoint({"onnx", "llvmlite", "PIL", "yaml", "cv2", "distributed"})
