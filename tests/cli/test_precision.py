"""`--precision`. The twins give bfloat16's results on any processor, and "none" the fallback."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from model import handmade
from oarlock import Model
from pipeline import toys
from pipeline.toys import NEARLY_ONES, SUMS

NOTICE = "this processor has no fast bfloat16 instructions, so float32 is used"
BFLOAT16 = ["--precision", "bfloat16"]

pytestmark = pytest.mark.filterwarnings("error:this processor")


@pytest.fixture
def summing(oarlock, monkeypatch):
    """A model and its input."""
    monkeypatch.setenv("OARLOCK_TWINS", "amx")
    np.save("x.npy", NEARLY_ONES)
    return toys.summer(Path("m")), "x.npy"


def sums(outcome):
    return np.unique([record["outputs"]["y"] for record in outcome.records]).tolist()


@pytest.mark.parametrize("typed", ["float32", "FLOAT32", "bfloat16", "BFloat16"])
def test_run_rounds_only_when_asked(oarlock, summing, typed):
    outcome = oarlock("run", *summing, "--json", "--precision", typed)
    assert (sums(outcome), outcome.err) == ([SUMS[typed.lower()]], "")


@pytest.mark.parametrize(
    ("twins", "used", "notes"),
    [("amx", "bfloat16", []), ("none", "float32", [f"note: on a worker, {NOTICE}"])],
)
def test_workers_use_it_if_they_can(oarlock, summing, cluster, monkeypatch, twins, used, notes):
    monkeypatch.setenv("OARLOCK_TWINS", twins)
    for number in range(20):
        np.save(f"{number}.npy", NEARLY_ONES)
    options = ["--json", *BFLOAT16, "--scheduler", cluster.scheduler_address]
    outcome = oarlock("run", summing[0], "*.npy", *options)
    assert sums(outcome) == [SUMS[used]]
    assert [line for line in outcome.err.splitlines() if "bfloat16" in line] == notes


@pytest.mark.parametrize(
    ("twins", "used", "err"), [("amx", "bfloat16", ""), ("none", "float32", f"note: {NOTICE}\n")]
)
def test_every_stage_gets_it(oarlock, monkeypatch, twins, used, err):
    pytest.importorskip("cv2")
    monkeypatch.setenv("OARLOCK_TWINS", twins)
    compiled, compile_model = [], Model.compile

    def watch(*arguments, precision):
        compiled.append(precision)
        return compile_model(*arguments, precision=precision)

    monkeypatch.setattr(Model, "compile", watch)
    Path("keys.txt").write_text("b\ng\nr\n")
    pages = [toys.image(name, (32, 32), toys.WHITE) for name in ("a.png", "b.png")]
    reading = ["--then", toys.color_reader(Path("rec")), "--labels", "keys.txt"]
    outcome = oarlock("run", toys.ink_detector(Path("det")), *pages, *reading, *BFLOAT16)
    assert (compiled, outcome.err) == ([used, used], err)


@pytest.mark.parametrize("saved", ["out.jsonl", "out.npz"])
@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ([], BFLOAT16, "precision was not set and is bfloat16"),
        (BFLOAT16, [], "precision was bfloat16 and is not set"),
    ],
)
def test_resuming_in_another_is_refused(oarlock, summing, saved, before, after, message):
    command = ["run", *summing, "-o", saved, "--resume"]
    oarlock(*command, *before)
    assert message in oarlock(*command, *after, status=1).err
    oarlock(*command, "--precision", "BFLOAT16" if before else "float32")


def test_a_file_of_the_first_release_is_in_float32(oarlock):
    shutil.copy(
        Path(__file__).parents[1] / "pipeline" / "released" / "0.1" / "weights.jsonl", "out.jsonl"
    )
    command = ["run", toys.SHAPES, toys.image("in/0.png"), "-o", "out.jsonl", "--resume"]
    assert "precision was not set" in oarlock(*command, *BFLOAT16, status=1).err


@pytest.mark.parametrize("command", ["run", "bench", "compare"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            ["--precision", "half"],
            "unknown precision 'half'; choose one of float32, bfloat16, int8",
        ),
        ([*BFLOAT16, "--engine", "zynqmp"], "is for the native engine, not for 'zynqmp'"),
    ],
)
def test_what_cannot_be_done_is_refused(oarlock, monkeypatch, command, options, message):
    monkeypatch.setenv("OARLOCK_TWINS", "none")
    inputs = ["x.png"] if command == "run" else []
    assert message in oarlock(command, toys.SHAPES, *inputs, *options, status=1).err


@pytest.mark.parametrize(
    ("twins", "used", "row", "err"),
    [
        ("amx", "bfloat16", "bfloat16", ""),
        ("none", "float32", "float32, in place of bfloat16", f"note: {NOTICE}\n"),
    ],
)
def test_bench_says_what_it_timed(oarlock, summing, monkeypatch, twins, used, row, err):
    monkeypatch.setenv("OARLOCK_TWINS", twins)
    command = ["bench", summing[0], "--seconds", 0, *BFLOAT16]
    outcome = oarlock(*command)
    assert ["precision", row] in [line.split(maxsplit=1) for line in outcome.out.splitlines()]
    assert outcome.err == err
    report = json.loads(oarlock(*command, "--json", "--profile").out)
    assert (report["precision"], report["precision_asked"]) == (used, "bfloat16")
    assert any(step["instructions"] == "amx-bf16" for step in report["steps"]) == (twins == "amx")


def test_compare_shows_the_cost_and_the_instructions(oarlock, summing):
    report = json.loads(oarlock("compare", *summing, *BFLOAT16, "--json").out)
    assert (report["precision"], report["tolerance"]) == ("bfloat16", 0.05)
    (layer,), (output,) = report["layers"], report["outputs"]
    assert layer["error"] == output["error"] == pytest.approx(1 / 1025)
    assert [s["instructions"] for s in layer["steps"] if "matmul" in s["kernel"]] == ["amx-bf16"]
    out = oarlock("compare", *summing, *BFLOAT16, "--tolerance", 1e-4, "--html", "page.html").out
    page = Path("page.html").read_text("utf-8")
    assert "native in bfloat16" in page
    for shown in (out, page):
        assert "matmul (amx-bf16)" in shown
        assert "First layer that goes wrong: y" in shown


def test_compare_is_strict_again_after_a_fallback(oarlock, summing, monkeypatch):
    monkeypatch.setenv("OARLOCK_TWINS", "none")
    outcome = oarlock("compare", *summing, *BFLOAT16, "--json")
    report = json.loads(outcome.out)
    assert (report["precision"], report["tolerance"]) == ("float32", 0.001)
    assert (report["layers"][0]["error"], outcome.err) == (0, f"note: {NOTICE}\n")


def test_layers_that_ran_as_one_step_each_name_it(oarlock):
    def conv(source, weight, result, groups):
        window = {"strides": [1, 1], "paddings": [0, 0], "dilations": [1, 1], "groups": groups}
        return handmade.op(
            "conv2d", {"Input": source, "Filter": weight}, {"Output": result}, **window
        )

    ops = [conv("x", "each", "middle", 32), conv("middle", "across", "y", 1)]
    shapes = {"each": (32, 1, 3, 3), "across": (32, 32, 1, 1)}
    weights = {name: handmade.whole_numbers(0, *shape) for name, shape in shapes.items()}
    files = handmade.files({"x": ("float32", (1, 32, 64, 64))}, ops, "y", weights)
    for name, data in zip(("m.pdmodel", "m.pdiparams"), files):
        Path(name).write_bytes(data)
    layers = json.loads(oarlock("compare", "m.pdmodel", "--json").out)["layers"]
    kernels = [[step["kernel"] for step in layer["steps"]] for layer in layers]
    assert ["depthwise > pointwise" in used for used in kernels] == [True, True]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /dev/full")
def test_a_full_disk_under_the_page_is_named(oarlock, summing):
    os.symlink("/dev/full", "page.html")
    outcome = oarlock("compare", *summing, "--html", "page.html", status=1)
    assert outcome.err.startswith("error: page.html: ")
