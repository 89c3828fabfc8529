import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import oarlock as library
from model import handmade
from pipeline.toys import SHAPES, save_model, scale

LITE = Path(__file__).parents[1] / "compat" / "models" / "cnn.nb"


def listing(oarlock, *arguments):
    return json.loads(oarlock("inspect", *arguments, "--tensors", "--json").out)


def rows(found):
    return [
        (op["type"], *(result.values()), op["flops"])
        for op in found["ops"]
        for result in op["results"]
    ]


@pytest.fixture
def convolution(oarlock):
    for name, data in zip(("m.pdmodel", "m.pdiparams"), handmade.convolution()):
        Path(name).write_bytes(data)
    return "m.pdmodel"


def test_ops_are_listed_in_order_with_results_and_cost(oarlock, convolution):
    assert listing(oarlock, convolution)["shapes"] == {"x": [1, 3, 8, 8]}
    assert rows(listing(oarlock, convolution, "--shape", "2,3,5,4")) == [
        ("conv2d", "c", "float32", [2, 16, 3, 2], 2 * (2 * 16 * 3 * 2) * 27),
        ("relu", "y", "float32", [2, 16, 3, 2], 0),
    ]
    said = oarlock("inspect", convolution, "--tensors", "--shape", "1,3,-1,4").out.splitlines()
    assert " ".join(said[1].split()) == "1 conv2d c float32 [1, 16, -1, 2] ?"
    misfit = oarlock("inspect", convolution, "--tensors", "--shape", "1,4,8,8", status=1)
    assert "does not take those shapes" in misfit.err


@pytest.mark.parametrize("kind", ["pir", "lite", "onnx"])
def test_each_listed_tensor_can_be_had_and_is_as_listed(oarlock, kind):
    model = {"pir": SHAPES, "lite": LITE, "onnx": "m.onnx"}[kind]
    if kind == "onnx":
        oarlock("convert", SHAPES, "-o", model, "--no-verify")
    found = rows(listing(oarlock, model, "--shape", "1,3,8,8"))
    cut = library.load(model, outputs=[row[1] for row in found]).compile("reference")
    arrays = cut.run({cut.inputs[0].name: np.ones((1, 3, 8, 8), np.float32)})
    assert [(x.dtype.name, list(x.shape)) for x in arrays] == [row[2:4] for row in found]
    total = json.loads(oarlock("inspect", model, "--shape", "1,3,8,8", "--json").out)["flops"]
    assert sum(row[4] for row in found) == total > 0


def test_a_reused_name_is_listed_as_each_op_leaves_it(oarlock, tmp_path):
    ops = [scale("x", "t"), ("concat", {"X": "t x"}, "t", {"axis": 0})]
    found = listing(oarlock, save_model(tmp_path / "m", {"x": [3]}, ops, {"t": [6]}))
    assert [row[3] for row in rows(found)] == [[3], [6]]


def test_a_loop_is_one_op(oarlock):
    for name, data in zip(("m.pdmodel", "m.pdiparams"), handmade.count_to_ten()):
        Path(name).write_bytes(data)
    assert [row[:3] for row in rows(listing(oarlock, "m.pdmodel"))] == [
        ("less_than", "go", "bool"),
        ("while", "x", "float32"),
        ("while", "go", "bool"),
    ]


def test_filters_match_types_and_names(oarlock):
    found = listing(oarlock, SHAPES, "--filter", "POOL", "--filter", "_31")
    assert [(op["number"], op["type"]) for op in found["ops"]] == [(3, "relu"), (14, "pool2d")]
    said = oarlock("inspect", SHAPES, "--filter", "softmix", status=1).err
    assert "Its softmax op gives 'softmax_61'" in said


def test_a_model_that_cannot_run_is_listed_as_declared(oarlock, tmp_path):
    ops = [scale("x", "t\x1b[2J"), ("stranger", {"X": "t\x1b[2J"}, "y", {})]
    model = save_model(tmp_path / "m", {"x": [3]}, ops, {"y": [7]})
    found = listing(oarlock, model)
    assert [op["supported"] for op in found["ops"]] == [True, False]
    assert rows(found)[1] == ("stranger", "y", "float32", [7], None)
    said = oarlock("inspect", model, "--tensors").out
    assert "cannot run" in said
    assert "\x1b" not in said


def test_a_program_without_its_weights_is_listed(oarlock):
    found = listing(oarlock, shutil.copy(SHAPES / "inference.json", "."))
    assert "missing" in found["problem"]
    assert rows(found)[-1][:4] == ("softmax", "softmax_61", "float32", [-1, 12])
