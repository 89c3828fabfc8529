"""The commands, on models that are held as ONNX."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from frontends.onnx.models import parse, runtime_results
from frontends.onnx.test_files import WEIGHT, X, with_data_in
from oarlock import load

EXAMPLE = Path(__file__).parents[2] / "examples/shapes"


@pytest.fixture
def shapes(tmp_path):
    (tmp_path / "shapes").mkdir()
    onnx.save(load(EXAMPLE).to_onnx(), tmp_path / "shapes/inference.onnx")
    shutil.copy(EXAMPLE / "inference.yml", tmp_path / "shapes")
    return tmp_path / "shapes"


def test_run_reads_the_yml_beside_it(oarlock, shapes):
    found, original = (oarlock("run", m, EXAMPLE / "sample.png").out for m in (shapes, EXAMPLE))
    assert found == original
    assert "red triangle" in found


def test_a_job_resumes(oarlock, shapes):
    for flags in ([], ["--resume"]):
        oarlock("run", shapes, EXAMPLE / "sample.png", "-o", "out.jsonl", *flags)
    assert len(Path("out.jsonl").read_text().splitlines()) == 1


def test_inspect_bench_and_compare(oarlock, shapes):
    found, original = (json.loads(oarlock("inspect", m, "--json").out) for m in (shapes, EXAMPLE))
    assert found["format"] == "ONNX, opset 17"
    assert (found["inputs"], found["flops"]) == (original["inputs"], original["flops"])
    assert found["ops"]["Conv"] == original["ops"]["conv2d"]
    assert (
        "Conv"
        in oarlock("bench", shapes, "--shape", "1,3,32,32", "--profile", "--seconds", "0").out
    )
    layers = json.loads(oarlock("compare", shapes, EXAMPLE / "sample.png", "--json").out)["layers"]
    assert len(layers) >= found["ops"]["Conv"]


def test_inspect_describes_what_cannot_run(oarlock):
    Path("m.onnx").write_bytes(with_data_in("gone"))
    found = json.loads(oarlock("inspect", "m.onnx", "--json").out)
    assert (found["parameters"], found["flops"], "gone" in found["problem"]) == (6, 12, True)
    onnx.save(parse("(float[n] x) => (float[n] y) { y = my.Op(x) }"), "m.onnx")
    assert json.loads(oarlock("inspect", "m.onnx", "--json").out)["unsupported_ops"] == {"my.Op": 1}


def test_convert_cuts_an_unsupported_end_off(oarlock):
    graph = "(float[n,3] x, float[n] z) => (float[n,2] y) { p = MatMul(x, w) y = my.Op(p, z) }"
    onnx.save(parse(graph, w=WEIGHT), "m.onnx")
    printed = oarlock("convert", "m.onnx", "-o", "cut.onnx", "--outputs", "p", "--opset", "11").out
    assert runtime_results(onnx.load("cut.onnx"), {"x": X})[0].tolist() == [[6, 9]]
    assert "\nverified" in printed


def save_labelled(graph, labels, **weights):
    model = parse(graph, **weights)
    model.metadata_props.add(key="character", value=labels)
    onnx.save(model, "m.onnx")
    Image.new("RGB", (8, 8), (0, 255, 0)).save("green.png")


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_labels_in_the_metadata_serve_unless_others_are_given(oarlock, ending):
    graph = "(float[n,3,8,8] x) => (float[n,3] y) { y = ReduceMean<axes=[2,3], keepdims=0>(x) }"
    save_labelled(graph, ending.join(["red", "green", "blue", ""]))
    Path("other.txt").write_text("rot\ngrün\nblau\n", "utf-8")
    for flags, label in ([], "green"), (["--labels", "other.txt"], "grün"):
        (record,) = oarlock("run", "m.onnx", "green.png", "--size", "8,8", "--json", *flags).records
        assert record["classes"][0]["label"] == label


def test_a_recognizer_finds_its_dictionary_in_the_metadata(oarlock):
    scores = np.eye(4, dtype="float32")[None, [2, 0, 1, 3, 1]]  # 0 is the blank, and 3 a space
    graph = """(float[n,3,48,w] x) => (float[n,5,4] y) {
        top = ReduceMax<keepdims=0>(x) nothing = Sub(top, top) y = Add(scores, nothing)
    }"""
    save_labelled(graph, "a\n\u2028", scores=scores)
    (record,) = oarlock("run", "m.onnx", "green.png", "--task", "text", "--json").records
    assert record["text"] == "\u2028a a"
