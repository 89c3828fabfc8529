"""`h[:, i, :] = y` in a loop of free length, as Paddle 2.6's to_static writes it."""

import numpy as np
import pytest

import oarlock
from frontends.onnx.models import runtime_results
from model.handmade import files, op

X = np.arange(12, dtype=np.float32).reshape(2, 3, 2)


def fill(name, dtype):
    return op("fill_constant", {}, {"Out": name}, shape=[], value=0.0, dtype=dtype)


@pytest.fixture(scope="module")
def exported():
    compare = op("less_than", {"X": "i", "Y": "n"}, {"Out": "go"})
    slots = {"Input": "h", "ValueTensor": "y", "StartsTensorList": "i", "EndsTensorList": "next"}
    body = [
        op("scale", {"X": "i"}, {"Out": "next"}, bias=1.0),
        op("set_value", slots, {"Out": "new"}, axes=[1], steps=[1], decrease_axes=[1]),
        op("assign", {"X": "new"}, {"Out": "h"}),
        op("assign", {"X": "next"}, {"Out": "i"}),
        compare,
    ]
    loop = op("while", {"X": "h i n y new", "Condition": "go"}, {"Out": "h i new go"}, sub_block=1)
    ops = [op("assign", {"X": "x"}, {"Out": "h"}), fill("i", 3), compare, fill("new", 5), loop]
    inputs = {"x": ("float32", (-1, -1, 2)), "n": ("int64", ())}
    model = oarlock.load(*files(inputs, ops, "new", {"y": np.float32([-1, -2])}, body, "h i go"))
    with pytest.warns(UserWarning, match="makes no iteration"):
        return model.to_onnx()


def test_every_branch_gives_one_rank(exported):
    """OpenVINO refuses an If whose sides differ in rank."""
    for node in (node for node in exported.graph.node if node.op_type == "If"):
        sides = [[len(y.type.tensor_type.shape.dim) for y in a.g.output] for a in node.attribute]
        assert sides[0] == sides[1]
    assert len(exported.graph.output[0].type.tensor_type.shape.dim) == 3


@pytest.mark.parametrize("count", [0, 2])
def test_the_slices_are_written(exported, count):
    expected = X.copy()
    expected[:, :count] = [-1, -2]
    (got,) = runtime_results(exported, {"x": X, "n": np.array(count)})
    np.testing.assert_array_equal(got, expected, strict=True)
