"""`oarlock run --outputs`."""

import numpy as np
import pytest

from pipeline import toys

CLASSIFYING = """
PreProcess: {transform_ops: [NormalizeImage: {mean: 0, std: 1}, ToCHWImage: ]}
PostProcess: {Topk: {topk: 1}}"""


@pytest.fixture
def run(oarlock, tmp_path):
    ops = [
        toys.reduce("reduce_mean", "x", "mean", [2, 3], False),
        toys.scale("mean", "double", 2.0),
        ("softmax", {"X": "double"}, "y", {"axis": -1}),
    ]
    toys.save_model(tmp_path / "m", {"x": toys.IMAGE}, ops, {"y": [-1, 3]}, CLASSIFYING)
    toys.image("red.png")

    def run(*arguments, status=0):
        return oarlock("run", "m", *arguments, "--engine", "reference", status=status)

    return run


@pytest.mark.parametrize(
    "options", [["--outputs", "double, mean"], ["--outputs", "double", "--outputs", "mean"]]
)
def test_an_image_is_prepared_as_usual_and_gives_the_inner_arrays(run, options):
    (record,) = run("red.png", *options, "--json").records
    assert list(record["outputs"].items()) == [("double", [[2, 0, 0]]), ("mean", [[1, 0, 0]])]


def test_arrays_give_them_too(run):
    np.save("x.npy", np.full((2, 3, 1, 1), 4, np.float32))
    run("x.npy", "--outputs", "double", "-o", "out.npz")
    with np.load("out.npz") as saved:
        assert {name: saved[name].tolist() for name in saved} == {"double": [[8, 8, 8]] * 2}


def test_a_job_does_not_resume_with_other_outputs(run):
    run("red.png", "--outputs", "mean", "-o", "out.jsonl")
    run("red.png", "--outputs", "mean", "-o", "out.jsonl", "--resume")
    for options in (["--outputs", "double"], ["--raw"]):
        assert (
            "outputs was" in run("red.png", *options, "-o", "out.jsonl", "--resume", status=1).err
        )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--outputs", "triple"], "computes no tensor 'triple'"),
        (["--outputs", ","], "takes the names of one or more tensors"),
        (["--outputs", "mean", "--task", "classes"], "does not go with"),
        (["--outputs", "mean", "--threshold", "0.5"], "does not go with"),
        (["--outputs", "mean", "--draw", "drawn"], "this run gives arrays"),
    ],
)
def test_what_does_not_go_with_inner_outputs_is_refused(run, options, cause):
    assert cause in run("red.png", *options, status=1).err
