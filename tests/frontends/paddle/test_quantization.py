from collections import Counter

import numpy as np
import onnx
import pytest

import oarlock
from differential.replay import recordings
from formats import writer
from formats.writer import op, pir_op, pir_parameter, pir_program


@pytest.mark.parametrize(
    "name",
    [
        "quantize-1.8-frozen-layer",
        "quantize-2.6-trained-layer",
        "lite_int8-1.8-frozen_network-2.12-arm",
        "lite_int8-2.6-linear_network-2.14-arm",
    ],
)
def test_exports_as_pairs_with_int8_weights(name):
    recording = recordings()[name]
    graph = oarlock.load(recording.program, recording.weights or None).to_onnx().graph
    producers = {output: node for node in graph.node for output in node.output}
    stored = {tensor.name: tensor.data_type for tensor in graph.initializer}
    convs = [node for node in graph.node if node.op_type == "Conv"]
    assert convs
    for conv in convs:
        data, filters = (producers[name] for name in conv.input[:2])
        assert data.op_type == filters.op_type == "DequantizeLinear"
        assert producers[data.input[0]].op_type == "QuantizeLinear"
        assert stored[filters.input[0]] == onnx.TensorProto.INT8


def linear_pair(zero=0, **attrs):
    declared, joined = writer.weights({"s": np.float32([2]), "z": np.float32([zero])})
    ops = [
        op(op_type, {"X": x, "Scale": "s", "ZeroPoint": "z"}, {"Y": y}, quant_axis=-1, **attrs)
        for op_type, x, y in [("quantize_linear", "x", "q"), ("dequantize_linear", "q", "y")]
    ]
    return oarlock.load(writer.program({"x": [2]}, ops, ["y"], declared), joined)


def test_the_usual_pair_exports_as_just_that():
    nodes = linear_pair(round_type=0).to_onnx().graph.node
    assert Counter(node.op_type for node in nodes) == {"QuantizeLinear": 1, "DequantizeLinear": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"zero": 3}, "zero point other than 0"),
        ({"round_type": 2}, "round_type = 2"),
        ({"qmax": 448}, "qmax = 448"),
        ({"bit_length": 32}, "bit_length = 32"),
    ],
)
def test_other_schemes_are_refused(options, message):
    with pytest.raises(oarlock.OarlockError, match=message):
        linear_pair(**options).compile("reference").run({"x": np.float32([1, 2])})


def test_pir_dequantize_linear_follows_its_definition():
    attrs = {"quant_axis": ("0.a_i32", 1), "qmax": ("0.a_i32", 127)}
    dequantize = pir_op("1.dequantize_linear", [1, 2, 0, 0, 0], {3: [-1, 2]}, **attrs)
    model = pir_program([pir_parameter("scale", 2, [2]), dequantize], 3)
    predictor = oarlock.load(model, writer.record(np.float32([127, 63.5]))).compile("reference")
    assert predictor.run({"x": np.float32([[3, -8]])})[0].tolist() == [[3, -4]]


@pytest.mark.parametrize("engine", ["reference", "native", "onnx"])
@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        # A step is 0.5. The first is a zero point of -100, which holds from -14 to 113.5.
        (-50, 50, [-14, 0, 1.5, 113.5]),
        (-50.2, 50.2, [-13.8, 0.2, 1.2, 113.7]),
        (-50, 49, [-15, -1, 0.5, 112.5]),
        (-70, 70, [6, 6, 6, 133.5]),
    ],
)
def test_shifts_around_a_pair(engine, before, after, expected):
    declared, joined = writer.weights({"s": np.float32([63.5]), "z": np.float32([0])})
    linear = {"Scale": "s", "ZeroPoint": "z"}
    ops = [
        op("scale", {"X": "x"}, {"Out": "a"}, bias=float(before)),
        op("quantize_linear", {"X": "a", **linear}, {"Y": "q"}, quant_axis=-1, round_type=0),
        op("dequantize_linear", {"X": "q", **linear}, {"Y": "b"}, quant_axis=-1),
        op("scale", {"X": "b"}, {"Out": "y"}, bias=float(after)),
    ]
    model = oarlock.load(writer.program({"x": [4]}, ops, ["y"], declared), joined)
    if engine == "onnx":
        proto = model.to_onnx()
        assert (len(proto.graph.node) == 2) == (after == 50)
        model, engine = oarlock.load(proto.SerializeToString()), "reference"
    (y,) = model.compile(engine).run({"x": np.float32([-99, 0.1, 1.4, 999])})
    np.testing.assert_allclose(y, expected, atol=1e-4)
