"""`load(outputs=...)`, on a model whose answers NumPy gives."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import oarlock
from model import handmade
from model.handmade import op

X = handmade.whole_numbers(1, 2, 3)
SHAPES = Path(__file__).parents[2] / "examples" / "shapes"


def chain(last="elementwise_add"):
    ops = [
        op("scale", {"X": "x"}, {"Out": "doubled"}, scale=2.0, bias=0.0),
        op("relu", {"X": "doubled"}, {"Out": "positive"}),
        op(last, {"X": "positive", "Y": "extra"}, {"Out": "y"}),
    ]
    return handmade.files({"x": ("float32", (-1, 3)), "extra": ("float32", (-1, 3))}, ops, "y")[0]


@pytest.fixture(params=["paddle", "onnx"])
def source(request):
    if request.param == "paddle":
        return chain()
    from onnx import parser

    return parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 17]>
        chain (float[n, 3] x, float[n, 3] extra) => (float[n, 3] y) {
            doubled = Add(x, x)  positive = Relu(doubled)  y = Add(positive, extra)
        }"""
    ).SerializeToString()


def assert_ends_early(runner):
    assert [info.name for info in runner.inputs] == ["x"]
    assert [info.name for info in runner.outputs] == ["positive", "doubled"]
    np.testing.assert_array_equal(runner.run({"x": X}), [np.maximum(2 * X, 0), 2 * X])


def test_a_model_ends_at_the_named_tensors_wherever_it_goes(source, tmp_path):
    model = oarlock.load(source, outputs=("positive", "doubled"))
    assert_ends_early(model)
    assert_ends_early(pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model)))))
    assert_ends_early(pickle.loads(pickle.dumps(model.compile("reference"))))
    model.save(tmp_path / "short.onnx")
    assert_ends_early(oarlock.load(tmp_path / "short.onnx"))


def test_one_name_needs_no_list(source):
    np.testing.assert_array_equal(oarlock.load(source, outputs="doubled").run({"x": X}), [2 * X])


def test_an_unsupported_op_after_the_end_does_no_harm():
    model = oarlock.load(chain("mystery"), outputs=["positive", "doubled"])
    assert_ends_early(pickle.loads(pickle.dumps(model)))


@pytest.mark.parametrize(
    ("outputs", "complaint"),
    [
        ([], "one or more"),
        ([0], "one or more"),
        ({"y", "doubled"}, "a list"),
        (["y", "y"], "'y' is named twice"),
        (["dubled"], "did you mean 'doubled'"),
        (["RELU"], "(?i)Its relu op gives 'positive'"),
        (["relu_0.tmp_0"], "(?i)Its relu op gives 'positive'"),
        (["unknown"], r"loops\. `oarlock inspect --tensors`"),
    ],
)
def test_a_wrong_request_is_explained(source, outputs, complaint):
    with pytest.raises(oarlock.OarlockError, match=complaint):
        oarlock.load(source, outputs=outputs)


def test_part_of_an_op_type_finds_its_results():
    with pytest.raises(oarlock.OarlockError, match=r"Its \d+ conv2d ops give 'conv2d_\d+', "):
        oarlock.load(SHAPES, outputs=["conv"])
