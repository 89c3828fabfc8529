"""`h[:, i, :] = y` in a loop of dynamic length, as Paddle 2.6's to_static writes it."""

import numpy as np
import pytest

import oarlock
from frontends.onnx.models import runtime_results
from model.handmade import files, op
from writers.onnx.graphs import openvino_core

X = np.arange(12, dtype=np.float32).reshape(2, 3, 2)


def fill(name, dtype):
    return op("fill_constant", {}, {"Out": name}, shape=[], value=0.0, dtype=dtype)


def model_with(counting):
    """`counting` computes `n`, the number of iterations, from the input `steps`."""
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
    inputs = {"x": ("float32", (-1, -1, 2)), "steps": ("int64", (-1,))}
    weights = {"y": np.float32([-1, -2])}
    return oarlock.load(*files(inputs, counting + ops, "new", weights, body, "h i go new"))


@pytest.fixture(scope="module")
def exported():
    counting = [
        op("shape", {"Input": "steps"}, {"Out": "dims"}),
        op("reduce_sum", {"X": "dims"}, {"Out": "n"}, dim=[0]),
        op("cast", {"X": "n"}, {"Out": "n"}, in_dtype=2, out_dtype=3),
    ]
    with pytest.warns(UserWarning, match="makes no iteration"):
        return model_with(counting).to_onnx()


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
    (got,) = runtime_results(exported, {"x": X, "steps": np.zeros(count, np.int64)})
    np.testing.assert_array_equal(got, expected, strict=True)


def test_openvino_runs_it(exported):
    core = openvino_core()
    compiled = core.compile_model(core.read_model(exported.SerializeToString()), "CPU")
    got = compiled({"x": X, "steps": np.zeros(3, np.int64)})[0]
    np.testing.assert_array_equal(got, np.broadcast_to([-1, -2], X.shape))


def test_a_count_from_an_inputs_value_keeps_paddles_scalar():
    """As Paddle 2.6 does in the recording python_set_item."""
    model = model_with([op("reduce_sum", {"X": "steps"}, {"Out": "n"}, dim=[0])])
    (got,) = runtime_results(model.to_onnx(), {"x": X, "steps": np.int64([0])})
    np.testing.assert_array_equal(got, np.float32(0), strict=True)
