"""Written files avoid the forms that Paddle Lite, or Paddle's optimizers, get wrong.

Each form here was seen to fail there; `tools/runtimes/check_pdmodel.py` runs the real
runtimes. `tests/differential/test_pdmodel.py` checks the recordings' values.
"""

import warnings

import numpy as np
import pytest

import oarlock
from differential.replay import model_folder, recordings
from model.handmade import files, op, whole_numbers
from oarlock.formats.read import read_model
from oarlock.model.ports import fixed_shapes
from oarlock.writers.pdmodel.translate import translate

ARITHMETIC = ("elementwise_add", "elementwise_sub", "elementwise_mul", "elementwise_div")


class Site:
    """An op of a written program."""

    def __init__(self, operation, program):
        self.type, self.attrs, self.inputs = operation.type, operation.attrs, operation.inputs
        self._ops = list(program.block.walk())
        self._variables = {n: v for b in program.block.nested() for n, v in b.variables.items()}

    def operand(self, slot):
        return self._variables[self.inputs[slot][0]]

    def rank(self, slot):
        return len(self.operand(slot).dims)

    def follows(self, slot="X"):
        return next((op.type for op in self._ops if self.inputs[slot][0] in op.writes()), None)


def of(types, test=lambda op: True):
    return lambda op: op.type in types.split() and test(op)


def is_nhwc(op):
    return "NHWC" in (op.attrs.get("data_format"), op.attrs.get("data_layout"))


def on_integers(op):
    return op.operand("X").dtype.kind == "i"


def is_misread_padding(op):
    is_uneven = op.attrs["paddings"][:2] != op.attrs["paddings"][2:4]
    has_value = op.attrs["mode"] == "constant" and op.attrs["value"]
    return has_value or (is_uneven and op.follows() == "unsqueeze2")


def two_shapes(op):
    return op.operand("X").dims != op.operand("Y").dims


# For a recording, the form that its file must not have.
UNSAFE = {
    "indexing-3.3-setitem_array": of("set_value", lambda op: not op.inputs["ValueTensor"]),
    "indexing-2.6-setitem_at_tensor": of(
        "set_value", lambda op: op.inputs["StartsTensorList"] and not op.rank("StartsTensorList")
    ),
    "indexing-3.3-setitem_types": of("set_value", lambda op: op.operand("Input").dtype == bool),
    "indexing-3.3-setitem_leading_ones": of("set_value", lambda op: op.rank("ValueTensor") > 1),
    "indexing-3.3-getitem_stepped": of(
        "strided_slice", lambda op: min(op.attrs["infer_flags"] + op.attrs["starts"]) < 0
    ),
    "indexing-3.3-getitem_basic": of("slice", lambda op: len(op.attrs["decrease_axis"]) == 3),
    "indexing-3.3-take_along_axis": of("take_along_axis"),
    "reductions-3.3-any_bool": of("reduce_any reduce_all"),
    "reductions-3.3-var": of("pow size"),
    "reductions-3.3-p_norm": of("p_norm", lambda op: op.attrs["porder"] != 2),
    "reductions-3.3-reduce_0d": of("reduce_sum reduce_prod", lambda op: not op.rank("X")),
    "reductions-2.6-count_nonzero": of(
        "cast", lambda op: (op.attrs["in_dtype"], op.attrs["out_dtype"]) == (3, 0)
    ),
    "maths-3.3-exp+log+sqrt+sin+cos+erf+atan+floor+round-f64": of(
        "abs", lambda op: op.follows() in ARITHMETIC
    ),
    "maths-3.3-operators_int": of("elementwise_floordiv"),
    "maths-3.3-clip_int": of("clip"),
    "maths-3.3-abs+neg+square+sign+trunc-int": of("abs square", on_integers),
    "maths-3.3-isnan+isinf+isfinite+nan_to_num": of("isnan_v2 isinf_v2 isfinite_v2 equal"),
    "maths-2.6-axis_swapped": of("elementwise_div", lambda op: op.rank("X") < op.rank("Y")),
    "maths-3.3-scale_tensor": of("scale", lambda op: op.inputs["ScaleTensor"]),
    "maths-3.3-bitwise_and+bitwise_or+bitwise_xor-bool": of("logical_and logical_or", two_shapes),
    "comparison-3.3-both_broadcast": of("less_than not_equal", two_shapes),
    "comparison-2.6-bools": of("equal", lambda op: op.operand("X").dtype == bool),
    "comparison-2.6-no_axes": of("equal less_than", lambda op: not op.rank("X") * op.rank("Y")),
    "creation-1.8-fill_constant_fluid": of(
        "fill_constant", lambda op: op.attrs["value"] != float(op.attrs["str_value"])
    ),
    "linalg-3.3-einsum_attention": of("einsum"),
    "linalg-3.3-bmm+mm+mv": of("bmm mv"),
    "conv-3.3-channels_last": is_nhwc,
    "pool-3.3-channels_last": is_nhwc,
    "norm-3.3-batch": is_nhwc,
    "resize-3.3-channels_last": of("nearest_interp nearest_interp_v2 bilinear_interp_v2", is_nhwc),
    "norm-3.3-layer": of("layer_norm", lambda op: not (op.inputs["Scale"] and op.inputs["Bias"])),
    "norm-3.3-group_rank_5": of("group_norm"),
    "pool-3.3-windows": of(
        "pool2d", lambda op: op.attrs["ceil_mode"] and not op.attrs["exclusive"]
    ),
    "resize-2.6-bilinear_by_scale_tensor": of("bilinear_interp_v2"),
    "resize-3.3-bilinear_by_slight_scale": of(
        "bilinear_interp_v2", lambda op: not op.attrs["align_corners"]
    ),
    "resize-3.3-bilinear_to_one": of(
        "bilinear_interp_v2", lambda op: not op.attrs["align_corners"]
    ),
    "resize-3.3-nearest_by_size": of("nearest_interp_v2"),
    "resize-3.3-nearest_by_slight_scale": of("nearest_interp_v2"),
    "activations-2.6-softmax": of(
        "softmax log_softmax",
        lambda op: op.type != "softmax" or op.attrs["axis"] not in (-1, op.rank("X") - 1),
    ),
    "activations-3.3-prelu": is_nhwc,
    "activations-3.3-with_attributes": lambda op: (
        op.attrs["alpha"] > 1
        if op.type == "leaky_relu"
        else op.type == "softplus" and op.attrs["threshold"] < 20
    ),
    "recurrent-2.6-fusion_gru_reverse": of("fusion_gru", lambda op: op.attrs["is_reverse"]),
    "detection-3.3-yolo_box": of("yolo_box"),
    "search-3.3-topk": of("top_k_v2", lambda op: not op.attrs["largest"] and not on_integers(op)),
    "search-3.3-argmax": of("arg_max", lambda op: op.attrs["flatten"]),
    "shapes-3.3-split": of("split", lambda op: -1 in op.attrs["sections"]),
    "shapes-3.3-transpose": of("transpose2", lambda op: min(op.attrs["axis"], default=0) < 0),
    "shapes-3.3-roll": of("roll", lambda op: not op.attrs["axis"]),
    "spatial-3.3-pad_modes": of("pad3d", is_misread_padding),
}


def written(name):
    with model_folder(recordings()[name]) as folder:
        source = read_model(folder)
    return translate(source, fixed_shapes(source, None))


@pytest.mark.parametrize("name", UNSAFE)
def test_a_form_that_goes_wrong_is_not_written(name):
    program, _ = written(name)
    assert [op.type for op in program.block.walk() if UNSAFE[name](Site(op, program))] == []


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("recurrent-3.3-GRU_plain", "last state"),
        ("linalg-3.3-matmul_broadcast", "broadcast"),
        ("comparison-3.3-concat", "float64"),
        ("pool-3.3-windows", "oneDNN"),
    ],
)
def test_what_may_still_go_wrong_has_a_note(name, note):
    assert any(note in notice for notice in written(name)[1])


X, W, B = whole_numbers(0, 2, 4, 2, 4), whole_numbers(1, 4, 4, 1, 1), whole_numbers(2, 4)
CONVOLVED = np.einsum("nchw,oc->nohw", X, W[..., 0, 0])
BIASED = CONVOLVED + B[:, None, None]


def conv(x, y):
    window = {"strides": [1, 1], "paddings": [0, 0], "dilations": [1, 1], "groups": 1}
    return op("conv2d", {"Input": x, "Filter": "w"}, {"Output": y}, **window)


def unary(op_type, x, y, **attrs):
    return op(op_type, {"X": x}, {"Out": y}, **attrs)


def binary(op_type, x, other, y, **attrs):
    return op(op_type, {"X": x, "Y": other}, {"Out": y}, **attrs)


def corner(x, y, axes):
    bounds = {"axes": axes, "starts": [0] * len(axes), "ends": [1] * len(axes)}
    return op("slice", {"Input": x}, {"Out": y}, **bounds)


CONV_AND_BIAS = [conv("x", "c"), binary("elementwise_add", "c", "b", "d", axis=1)]
# A program, its result, and the op types that must not follow each other in its file.
FUSIONS = {
    "a scale after an activation": (
        [*CONV_AND_BIAS, unary("relu", "d", "e"), unary("scale", "e", "y", scale=-2.0, bias=1.0)],
        np.maximum(BIASED, 0) * -2 + 1,
        "relu scale",
    ),
    "a bias before the scale": (
        [*CONV_AND_BIAS, unary("scale", "d", "y", scale=2.0, bias=1.0, bias_after_scale=False)],
        (BIASED + 1) * 2,
        "conv2d elementwise_add scale",
    ),
    "a row after a convolution": (
        [conv("x", "c"), binary("elementwise_add", "c", "b", "y")],
        CONVOLVED + B,
        "conv2d elementwise_add",
    ),
    "no channel shuffle": (
        [
            unary("reshape2", "x", "c", shape=[0, 4, 2, 1, 4]),
            unary("transpose2", "c", "d", axis=[0, 2, 1, 3, 4]),
            unary("reshape2", "d", "y", shape=[0, 8, 1, 4]),
        ],
        X.transpose(0, 2, 1, 3).reshape(2, 8, 1, 4),
        "reshape2 transpose2 reshape2",
    ),
    "a product of a broadcast": (
        [
            *(corner("x", "c", [1]), corner("x", "d", [2, 3])),
            *(
                binary("elementwise_mul", "c", "d", "e"),
                binary("matmul_v2", "e", "x", "y", trans_y=True),
            ),
        ],
        (X[:, :1] * X[:, :, :1, :1]) @ X.swapaxes(2, 3),
        "elementwise_mul matmul_v2",
    ),
    "pad": (
        [unary("pad", "x", "y", paddings=[1, 0, 0, 2, 3, 0, 0, 1], pad_value=5.0)],
        np.pad(X, [(1, 0), (0, 2), (3, 0), (0, 1)], constant_values=5),
        "pad",
    ),
}


def saved(ops, folder):
    inputs = {"x": ("float32", (-1, 4, 2, 4))}
    model = oarlock.load(*files(inputs, ops, "y", {"w": W, "b": B}, inner="c d e f"))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.save(folder / "m.pdmodel")
    return oarlock.load(folder).run({"x": X})[0], read_model(folder).block.operations


@pytest.mark.parametrize("name", FUSIONS)
def test_ops_that_would_be_fused_wrongly_are_kept_apart(name, tmp_path):
    ops, expected, unsafe = FUSIONS[name]
    got, operations = saved(ops, tmp_path)
    np.testing.assert_array_equal(got, expected, strict=True)
    types = " ".join(op.type for op in operations if op.type != "fill_constant")
    assert f" {unsafe} " not in f" {types} "


def test_a_filter_that_an_optimizer_would_change_is_not_shared(tmp_path):
    doubled = unary("scale", "d", "e", scale=2.0)
    ops = [*CONV_AND_BIAS, doubled, conv("x", "f"), binary("elementwise_add", "e", "f", "y")]
    got, operations = saved(ops, tmp_path)
    np.testing.assert_array_equal(got, BIASED * 2 + CONVOLVED)
    assert len({op.inputs["Filter"] for op in operations if op.type == "conv2d"}) == 2


def test_a_softmax_between_transposes_names_its_axis(tmp_path):
    ops = [
        unary("transpose2", "x", "c", axis=[0, 2, 3, 1]),
        unary("softmax", "c", "d", axis=-1),
        unary("transpose2", "d", "y", axis=[0, 2, 1, 3]),
    ]
    got, operations = saved(ops, tmp_path)
    expected = np.exp(X) / np.exp(X).sum(1, keepdims=True)
    np.testing.assert_allclose(got, expected.transpose(0, 3, 2, 1), rtol=1e-5)
    assert [op.attrs["axis"] for op in operations if op.type == "softmax"] == [3]


@pytest.mark.filterwarnings("ignore:Paddle Lite")
def test_ragged_rows_are_joined_where_onednn_cannot_lose_their_offsets(tmp_path):
    ops = [
        op("concat", {"X": "x x"}, {"Out": "c"}, axis=0),
        unary("sequence_pool", "c", "y", pooltype="SUM"),
    ]
    source = files({"x": ("float32", (-1, 1), 1)}, ops, "y", inner="c")
    oarlock.load(*source).save(tmp_path / "m.pdmodel")
    x = oarlock.LoDTensor(np.float32([[1], [2], [4]]), [[0, 2, 3]])
    assert np.ravel(oarlock.load(tmp_path).run({"x": x})[0]).tolist() == [3, 4, 3, 4]
    block = read_model(tmp_path).block
    (concat,) = (op for op in block.operations if op.type == "concat")
    assert block.variables[concat.writes()[0]].dtype == np.float64


def test_no_constant_is_left_unread():
    """It crashes Paddle's optimizers."""
    ops = list(written("control-2.6-python_early_return")[0].block.walk())
    read = {name for op in ops for name in op.reads()}
    assert all(read.issuperset(op.writes()) for op in ops if op.type == "fill_constant")


def test_a_copy_in_a_loop_is_no_scale_that_paddle_could_remove():
    program, _ = written("control-2.6-while_swap")
    outputs = {port.name for port in program.outputs}
    inner = [op for op in program.block.walk() if outputs.isdisjoint(op.writes())]
    assert [op.attrs["bias"] for op in inner if op.type == "scale"] == [1]


def test_an_ordinary_network_is_left_as_it_is(tmp_path):
    _, operations = saved([*CONV_AND_BIAS, unary("relu", "d", "y")], tmp_path)
    assert [op.type for op in operations] == ["conv2d", "elementwise_add", "relu"]
