import json
from pathlib import Path

import numpy as np
import pytest

from model import handmade
from pipeline.toys import SHAPES, save_model, scale

X = np.float32([1, 2, 3])
RIGHT = {"x": X, "y": 6 * X + 1, "tripled": 6 * X, "doubled": 2 * X}


@pytest.fixture
def check(oarlock, tmp_path):
    """Compares y = 3 * (2 * x) + 1 with the arrays given."""
    ops = [
        scale("x", "doubled", 2.0),
        scale("doubled", "tripled", 3.0),
        scale("tripled", "y", 1.0, 1.0),
    ]
    model = save_model(tmp_path / "m", {"x": [-1]}, ops, {"y": [-1]})
    np.save("x.npy", X)

    def run(arrays, *arguments, status=0):
        np.savez("saved.npz", **arrays)
        return oarlock("compare", model, "--expected", "saved.npz", *arguments, status=status)

    return run


def test_right_values_pass_in_the_models_order(check):
    found = json.loads(check(RIGHT, "--json").out)
    assert found["first_wrong"] is None
    layers = found["layers"] + found["outputs"]
    assert [(x["name"], x["error"]) for x in layers] == [("doubled", 0), ("tripled", 0), ("y", 0)]
    assert "from the saved values" in check(RIGHT, "--html", "page.html").out
    assert "beside the saved values" in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({"y": 0 * X, "tripled": 12 * X}, "tripled (scale): error 0.5, above 0.001"),
        ({"y": X[:2]}, "y (output): shape [3], expected [2]"),
        ({"doubled": X * np.nan}, "doubled (scale): NaN or infinity"),
        ({"doubled": np.int64([2, 4, 6])}, "doubled (scale): dtype float32, expected int64"),
        ({"y.lod": np.int64([0, 3])}, "y.lod (output): no such offsets"),
    ],
)
def test_the_first_difference_is_named(check, changes, verdict):
    said = check(RIGHT | changes, "--html", "page.html", status=1).out
    assert said.splitlines()[-1] == f"First layer that goes wrong: {verdict}."


def test_a_saved_input_is_checked_against_the_one_given(check):
    check(RIGHT, "x.npy")
    assert "goes wrong: x (input)" in check(RIGHT | {"x": X / 255}, "x.npy", status=1).out


def test_files_as_people_save_them(check, oarlock):
    check({"arr_0": (6 * X + 1).astype(">f8")}, "x.npy", "--html", "page.html")
    check({"arr_0": 6 * X}, "x.npy", status=1)
    np.save("y.npy", 6 * X + 1)
    oarlock("compare", "m", "x.npy", "--expected", "y.npy")
    assert "not checked: y" in check({"x": X, "doubled": 2 * X}).err


@pytest.mark.parametrize(
    ("arrays", "arguments", "complaint"),
    [
        (RIGHT | {"dubled": X}, [], "did you mean 'doubled'"),
        (RIGHT | {"scale_0.tmp_0": X}, [], "3 scale ops give 'doubled', 'tripled', 'y'"),
        (RIGHT | {"y": np.array(["7"])}, [], "'y' is not an array of numbers"),
        (RIGHT | {"arr_0": X}, [], "'y' twice"),
        (RIGHT | {"arr_1": X}, [], "outputs end at arr_0"),
        ({"y": X}, [], "lacks the input 'x'"),
        ({"x": X}, [], "holds no output or inner tensor"),
        (RIGHT, ["x.npy", "saved.npz"], "give one INPUT"),
        (RIGHT, ["--shape", "3"], "needs the real ones"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(check, arrays, arguments, complaint):
    assert complaint in check(arrays, *arguments, status=1).err


def test_ragged_tensors_bring_their_offsets(oarlock):
    Path("m.pdmodel").write_bytes(handmade.echo(dims=(-1,), levels=1)[0])
    Path("sum.pdmodel").write_bytes(handmade.sum_of_sequences()[0])
    np.savez("sums.npz", x=X[:, None], y=[[1.0], [5.0]], **{"x.lod": [0, 1, 3]})
    oarlock("compare", "sum.pdmodel", "--expected", "sums.npz")
    for name, offsets in (("in.npz", [0, 1, 3]), ("other.npz", [0, 2, 3])):
        np.savez(name, x=X, **{"x.lod": offsets})
    oarlock("compare", "m.pdmodel", "in.npz", "--expected", "in.npz")
    said = oarlock("compare", "m.pdmodel", "in.npz", "--expected", "other.npz", status=1).out
    assert "goes wrong: x.lod" in said


def test_what_run_saved_can_be_expected(oarlock):
    image = SHAPES / "sample.png"
    oarlock("run", SHAPES, image, "-o", "out.npz", "--engine", "reference")
    oarlock("compare", SHAPES, image, "--expected", "out.npz")
    oarlock("compare", SHAPES, image, "--expected", "out.npz", "--mean", "9", status=1)
