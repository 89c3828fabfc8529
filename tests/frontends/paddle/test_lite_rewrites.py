"""What Lite's converter cannot be made to write on request. Expected values are worked by hand."""

from dataclasses import replace

import numpy as np
import pytest

import oarlock
from formats import writer
from formats.writer import op
from oarlock.formats.program import LITE_KERNEL
from oarlock.formats.read import read_model


def floats(*values):
    return np.array(values, "float32")


def lite(op_type, inputs, outputs, kernel="def/4/1/1", **attrs):
    return op(op_type, inputs, outputs, **attrs, **{LITE_KERNEL: f"{op_type}/{kernel}"})


def load(inputs, ops, arrays=None, blocks=(), release=None):
    declared, joined = writer.weights(arrays or {})
    model = writer.program(inputs, ops, ["y"], declared, blocks)
    return oarlock.Model(replace(read_model(model, joined or None), version=release))


def run(x, ops, arrays=None, **options):
    return load({"x": x}, ops, arrays, **options).compile("reference").run({"x": x})[0]


def conv(kernel="def/4/1/1", **attrs):
    slots = {"Input": "x", "Filter": "w"}
    return lite("conv2d", slots, {"Output": "y"}, kernel, strides=[1, 1], **attrs)


ROW = floats(-1, 1, 5).reshape(1, 1, 1, 3)
DOUBLING = {"w": floats(2).reshape(1, 1, 1, 1)}


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({"act_type": "relu", "fuse_brelu_threshold": 6.0}, [-2, 2, 10]),
        ({"act_type": "relu", "with_act": False}, [-2, 2, 10]),
        ({"fuse_relu": True}, [0, 2, 10]),
        ({"scale_activation_type": "relu6"}, [0, 2, 6]),
    ],
)
def test_conv_flags(attrs, expected):
    assert run(ROW, [conv(**attrs)], DOUBLING).ravel().tolist() == expected


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (conv(with_act=True, act_type="mish"), "act_type = 'mish'"),
        (conv(fuse_something_new=True), "fuse_something_new = True"),
        (conv(with_act=True, act_type="relu", fuse_tanh=True), "fuse_tanh = True"),
        (conv(scale_activation_type="relu"), "scale_activation_type = 'relu'"),
        (conv(fuse_elementwise_op_type="elementwise_mul"), "elementwise_mul"),
        (conv(with_act=True, act_type="leaky_relu"), "leaky_relu_alpha is missing"),
        (conv("int8_out/4/2/1"), "Input0_scale is missing"),
        (lite("relu", {"X": "x"}, {"Out": "y"}, activation_type="tanh"), "activation_type"),
        (lite("relu", {"X": "x"}, {"Out": "y"}, "def/4/2/1"), "int8 kernel"),
        (lite("calib", {"Input": "x"}, {"Out": "y"}, "fp32_to_bf16/4/1/1"), "fp32_to_bf16"),
        (lite("layout", {"Input": "x"}, {"Out": "y"}, process_type=1), "process_type = 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_understood_is_refused(operation, message):
    with pytest.raises(oarlock.OarlockError, match=message):
        run(ROW, [operation], DOUBLING)


@pytest.mark.parametrize("op_type", ["calib", "calib_once", "calib_inplace"])
def test_int8_rounds_ties_away_from_zero_and_stops_at_127(op_type):
    x = floats(0.25, 0.75, 1.25, -0.25, -1.25, 0.24, 100, -100)
    narrow = lite(op_type, {"Input": "x"}, {"Out": "y"}, "fp32_to_int8/4/2/1", scale=0.5)
    result = run(x, [narrow])
    assert (result.dtype, result.tolist()) == ("int8", [1, 2, 3, -1, -3, 0, 127, -127])


def test_other_conversions_and_transfers():
    steps = [
        ("io_copy_once", "host_to_device"),
        ("layout_once", "nchw2nhwc"),
        ("calib", "fp32_to_fp16"),
        ("calib", "fp16_to_fp32"),
        ("calib", "fp32_to_int32"),
        ("calib", "calib_int32_to_int64"),
    ]
    names = ["x", *"abcde", "y"]
    ops = [
        lite(op_type, {"Input": source}, {"Out": target}, f"{alias}/4/1/1")
        for (op_type, alias), source, target in zip(steps, names, names[1:])
    ]
    result = run(floats(2049.5, -1.5), ops)
    assert (result.dtype, result.tolist()) == ("int64", [2049, -1])


def test_an_int8_conv_by_hand():
    x = np.array([10, -20, 100], "int8").reshape(1, 1, 1, 3)
    filters = {"w": np.array([3, -4], "int8").reshape(2, 1, 1, 1)}
    scales = {"Input0_scale": [0.5], "Filter0_scale": [0.25, 2.0], "Output0_scale": [1.5]}
    operation = conv("int8_out/4/2/1", enable_int8=True, with_act=True, act_type="relu", **scales)
    # In reals: [5, -10, 50] times 0.75 and times -8; then relu, in steps of 1.5.
    assert run(x, [operation], filters).reshape(2, 3).tolist() == [[3, 0, 25], [0, 53, 0]]


def test_write_back_carries_a_value_round_a_loop():
    def one(op_type, source, target, **attrs):
        return lite(op_type, {"X": source}, {"Out": target}, **attrs)

    def back(source, target):
        return lite("write_back", {"Src_LoDTensor": source, "Dst_LoDTensor": target}, {})

    body = [
        one("scale", "y", "doubled", scale=2.0),
        lite("less_than", {"X": "doubled", "Y": "limit"}, {"Out": "still"}),
        back("doubled", "y"),
        back("still", "going"),
    ]
    ops = [
        one("assign", "x", "y"),
        lite("less_than", {"X": "y", "Y": "limit"}, {"Out": "going"}),
        lite("while", {"Condition": "going", "X": "y limit"}, {"Out": "y going"}, sub_block=1),
    ]
    assert run(floats(3), ops, {"limit": floats(20)}, blocks=[body]).tolist() == [24]


COMPARE = [
    lite("scale", {"X": "x"}, {"Out": "twice"}, scale=2.0),
    lite("less_than", {"X": "twice", "Y": "x"}, {"Out": "y"}),
]


@pytest.mark.parametrize(
    ("release", "width", "shape"),
    [((2, 7, 1), 1, (3,)), ((2, 7, 1), 2, (3, 2)), ((2, 6, 3), 1, (3, 1)), ((2, 8, 0), 1, (3, 1))],
)
def test_lite_2_7_drops_a_compared_column(release, width, shape):
    result = run(np.tile(floats([1], [-1], [2]), width), COMPARE, release=release)
    assert (result.shape, result.reshape(3, -1)[:, 0].tolist()) == (shape, [False, True, False])


def test_an_undeclared_column_is_refused_rather_than_kept():
    predictor = load({"x": [-1, -1]}, COMPARE, release=(2, 7, 0)).compile("reference")
    with pytest.raises(oarlock.OarlockError, match="would drop this width of 1"):
        predictor.run({"x": floats([1], [2])})


def test_lowering_leaves_the_program_as_written():
    model = load({"x": ROW}, [conv(fuse_relu=True)], DOUBLING)
    results = [model.compile("reference").run({"x": ROW})[0].ravel().tolist() for _ in range(2)]
    assert results == [[0, 2, 10]] * 2
