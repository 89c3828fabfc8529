"""`Model.quantize` on small models, whose float results and weights are known."""

import os
import pickle
import subprocess
import sys
import tracemalloc
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import oarlock
from frontends.onnx import models
from model import handmade
from model.handmade import op
from oarlock.core.ops.integer import IntegerConv, IntegerMatMul
from oarlock.errors import InputError, UnsupportedError
from oarlock.formats.read import read_model
from oarlock.model.model import graph_of, program_of, quantized
from oarlock.model.quantizing import numbered
from oarlock.passes import simplify
from oarlock.passes.quantization import use_integers
from oarlock.quantizer.driver import QuantizeSettings

pytestmark = pytest.mark.filterwarnings("ignore:.* too few")
noise = models.noise


def samples(count, *shape, seed=100, change=lambda x: x):
    return [{"x": change(noise(*shape, seed=seed + n))} for n in range(count)]


def error(model, other, inputs):
    got, expected = (np.concatenate([m.run(x)[0].ravel() for x in inputs]) for m in (model, other))
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def integer_layers(model):
    graph = graph_of(model).copy()
    simplify(graph)
    use_integers(graph, False, lambda op, operands: True)
    return sum(isinstance(node.op, IntegerConv | IntegerMatMul) for node in graph.walk())


def as_saved(model, folder):
    model.save(folder / "saved.pdmodel")
    return read_model(folder / "saved.pdmodel")


def paddle(shape, ops, **weights):
    inner = "a c d e f g n"
    return oarlock.load(*handmade.files({"x": ("float32", shape)}, ops, "y", weights, inner=inner))


def product(x, weight, y, op_type="matmul_v2", **attrs):
    return op(op_type, {"X": x, "Y": weight}, {"Out": y}, **attrs)


def one_product(weight):
    return paddle((-1, len(weight)), [product("x", "w", "y")], w=weight)


def conv(op_type="conv2d", stride=1, pad=0, dilation=1, groups=1, axes=2, **attrs):
    window = {"strides": [stride] * axes, "paddings": [pad] * axes, "dilations": [dilation] * axes}
    slots = {"Input": "x", "Filter": "w"}
    return op(op_type, slots, {"Output": "y"}, **window, groups=groups, **attrs)


FC = op(
    "fc",
    {"Input": "x", "W": "w", "Bias": "b"},
    {"Out": "y"},
    in_num_col_dims=1,
    activation_type="relu",
)
# Each op, with the shapes of its input and its weight, and the input's axis of channels.
LAYERS = {
    "pointwise": (conv(), (2, 8, 6, 6), (10, 8, 1, 1), 1),
    "padded": (conv(pad=1), (2, 8, 6, 6), (10, 8, 3, 3), 1),
    "same": (conv(stride=2, padding_algorithm="SAME"), (2, 7, 6, 6), (10, 7, 3, 3), 1),
    "dilated": (conv(dilation=2), (2, 8, 7, 7), (10, 8, 3, 3), 1),
    "grouped": (conv(groups=2), (2, 8, 6, 6), (6, 4, 3, 3), 1),
    "depthwise": (conv("depthwise_conv2d", pad=1, groups=8), (2, 8, 6, 6), (8, 1, 3, 3), 1),
    "channels last": (conv(data_format="NHWC"), (2, 6, 5, 8), (10, 8, 3, 3), 3),
    "3-D": (conv("conv3d", pad=1, axes=3), (1, 8, 3, 4, 4), (5, 8, 3, 3, 3), 1),
    "transposed": (conv("conv2d_transpose", stride=2), (2, 8, 4, 4), (8, 5, 2, 2), 1),
    "transposed groups": (conv("conv2d_transpose", 2, 1, groups=2), (2, 8, 4, 4), (8, 3, 3, 3), 1),
    "product": (product("x", "w", "y"), (2, 5, 8), (8, 10), 2),
    "turned weight": (product("x", "w", "y", trans_y=True), (6, 8), (10, 8), 1),
    "alpha": (product("x", "w", "y", "matmul", alpha=3.0, transpose_Y=True), (6, 8), (10, 8), 1),
    "mul": (product("x", "w", "y", "mul", x_num_col_dims=1), (6, 4, 2, 2), (16, 10), 1),
    "fc": (FC, (6, 4, 2, 2), (16, 10), 1),
}


def uneven_layer(name, base=0):
    """Its input's channels differ a hundredfold, so they get gains; with a `base`, offsets too."""
    operation, shape, weight, axis = LAYERS[name]
    sizes = np.geomspace(0.1, 10, shape[axis], dtype="float32")
    sizes = sizes.reshape(-1, *[1] * (len(shape) - 1 - axis))
    weights = {"w": noise(*weight), **({"b": noise(10, seed=1)} if name == "fc" else {})}
    model = paddle((-1, *shape[1:]), [operation], **weights)
    return model, samples(24, *shape, change=lambda x: (np.tanh(x) + 2) * sizes + base)


@pytest.mark.parametrize("source", ["paddle", "onnx"])
@pytest.mark.parametrize("base", [0, 100])
@pytest.mark.parametrize("name", LAYERS)
def test_each_kind_of_layer_becomes_an_integer_one_with_nearly_the_same_results(name, base, source):
    model, inputs = uneven_layer(name, base)
    given = oarlock.load(model.to_onnx().SerializeToString()) if source == "onnx" else model
    small = given.quantize(inputs[:20], all_layers=True)
    reference = model.compile("reference")
    assert 0 < error(small.compile("reference"), reference, inputs[20:]) < 0.015
    assert error(small, reference, inputs[20:]) < 0.015
    assert integer_layers(small) == 1


def network():
    """Two convolutions with a batch norm between them, and two products that share an input."""
    window = {"strides": [1, 1], "paddings": [1, 1], "dilations": [1, 1], "groups": 1}
    norm = {"X": "a", "Scale": "scale", "Bias": "bias", "Mean": "bias", "Variance": "variance"}
    ops = [
        op("conv2d", {"Input": "x", "Filter": "w1"}, {"Output": "a"}, **window),
        op("batch_norm", norm, {"Y": "n"}, epsilon=1e-5),
        op("relu", {"X": "n"}, {"Out": "c"}),
        op("conv2d", {"Input": "c", "Filter": "w2"}, {"Output": "d"}, **window),
        op("reshape2", {"X": "d"}, {"Out": "e"}, shape=[0, 8, 36]),
        product("e", "w3", "f"),
        product("e", "w4", "g"),
        op("elementwise_add", {"X": "f", "Y": "g"}, {"Out": "y"}),
    ]
    shapes = {"w1": (16, 4, 3, 3), "w2": (8, 16, 3, 3), "w3": (36, 9), "w4": (36, 9)}
    shapes |= {"scale": (16,), "bias": (16,)}
    weights = {name: noise(*shape, seed=seed) for seed, (name, shape) in enumerate(shapes.items())}
    return paddle((-1, 4, 6, 6), ops, **weights, variance=np.full(16, 30, "float32"))


@pytest.fixture(scope="module")
def small_network():
    return network().quantize(samples(32, 2, 4, 6, 6))


@pytest.mark.parametrize("file", ["out/inference.pdmodel", "out.onnx"])
def test_a_saved_model_loads_back_onto_the_integer_kernels(small_network, file, tmp_path):
    small_network.save(tmp_path / file)
    loaded, inputs = oarlock.load(tmp_path / file), samples(4, 3, 4, 6, 6, seed=0)
    assert integer_layers(loaded) == 4
    assert error(loaded, small_network, inputs) < 0.005
    assert error(loaded, network(), inputs) < 0.04


@pytest.mark.parametrize("twins", ["amx", "vnni", "arm-dot", "none"])
def test_every_instruction_set_gives_the_same(small_network, twins, tmp_path):
    x = noise(2, 4, 6, 6)
    small_network.save(tmp_path / "inference.pdmodel")
    np.save(tmp_path / "x.npy", x)
    command = [sys.executable, "-m", "oarlock", "run", ".", "x.npy", "-o", "y.npz"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"OARLOCK_TWINS": twins}, check=True)
    np.testing.assert_array_equal(
        np.load(tmp_path / "y.npz")["y"], oarlock.load(tmp_path).run({"x": x})[0]
    )


def test_it_pickles(small_network):
    copy = pickle.loads(pickle.dumps(small_network))
    assert error(copy, small_network, samples(1, 3, 4, 6, 6)) == 0


def test_a_paddle_file_has_int8_weights_with_a_scale_for_each_filter_and_no_zero_point(
    small_network, tmp_path
):
    program = as_saved(small_network, tmp_path)
    linear = [x for x in program.block.operations if x.type.endswith("quantize_linear")]
    assert Counter(x.type for x in linear) == {"quantize_linear": 3, "dequantize_linear": 3 + 4}
    assert not any(program.weights[x.inputs["ZeroPoint"][0]].any() for x in linear)
    stored = [
        (program.weights[x.inputs["X"][0]].dtype, len(program.weights[x.inputs["Scale"][0]]))
        for x in linear
        if x.inputs["X"][0] in program.weights
    ]
    assert stored == [(np.int8, 16), (np.int8, 8), (np.int8, 9), (np.int8, 9)]


def test_onnx_runtime_gives_the_same_from_pairs_with_zero_points(small_network):
    proto, inputs = small_network.to_onnx(), samples(4, 3, 4, 6, 6)
    stored = {x.name: numpy_helper.to_array(x) for x in proto.graph.initializer}
    zeros = [stored[x.input[2]] for x in proto.graph.node if x.op_type == "QuantizeLinear"]
    assert len(zeros) == 3 and -128 in zeros  # that of the ReLU's result
    for given in inputs:
        (expected,), (got,) = models.runtime_results(proto, given), small_network.run(given)
        assert np.linalg.norm(got - expected) < 0.005 * np.linalg.norm(expected)


def test_no_two_neighboring_weights_can_overflow_16_bits(tmp_path):
    """Other runtimes add two products of a weight and a byte of up to 255 in int16."""
    weight = 1 + noise(64, 16) / 10
    inputs = samples(4, 128, 64, change=lambda x: x + 3 * x[:, :1])
    small = one_product(weight).quantize(inputs, all_layers=True)
    (stored,) = (w for w in as_saved(small, tmp_path).weights.values() if w.dtype == np.int8)
    sums = stored.astype(int).reshape(32, 2, 16).sum(axis=1)
    assert 120 < np.abs(sums).max() <= 32767 // 255


def test_each_bias_is_a_whole_int32_in_the_steps_of_its_sum():
    """ONNX Runtime makes it one. The first filter is nearly silent beside its bias."""
    weight = noise(8, 8, 1, 1)
    weight[0] *= 1e-9
    graph = "(float[n, 8, 4, 4] x) => (float[n, 8, 4, 4] y) {y = Conv(x, w, b)}"
    model = models.load(graph, w=weight, b=noise(8, seed=1))
    proto = model.quantize(samples(4, 2, 8, 4, 4), all_layers=True).to_onnx()
    stored = {x.name: numpy_helper.to_array(x).astype(float) for x in proto.graph.initializer}
    producers = {node.output[0]: node for node in proto.graph.node}
    x, weight, bias = producers["y"].input
    wholes = stored[bias] / stored[producers[x].input[1]] / stored[producers[weight].input[1]]
    assert abs(wholes[0]) < 2**31
    np.testing.assert_allclose(wholes[1:], np.rint(wholes[1:]), atol=0.01)


def test_a_layer_with_many_filters_stays_integer_in_onnx():
    small = one_product(noise(8, 5000)).quantize(samples(2, 4, 8), all_layers=True)
    assert integer_layers(oarlock.load(small.to_onnx().SerializeToString())) == 1


def test_an_onnx_model_keeps_its_metadata():
    proto = models.parse("(float[n, 8] x) => (float[n, 9] y) {y = MatMul(x, w)}", w=noise(8, 9))
    onnx.helper.set_model_props(proto, {"character": "a\nb"})
    small = oarlock.load(proto.SerializeToString()).quantize(samples(2, 4, 8), all_layers=True)
    assert program_of(small).metadata == {"character": "a\nb"}


def plainly_rounded(x, weight):
    """With one range for the input, from its extremes, and one for each filter."""
    step, steps = np.ptp(x) / 255, np.abs(weight).max(axis=0) / 127
    return np.rint(x / step) * step @ (np.rint(weight / steps) * steps)


@pytest.mark.parametrize("outlier", [lambda x: 100 * x, lambda x: x + 300], ids=["wide", "far"])
def test_outlying_channels_do_not_drown_the_others(outlier):
    weight, x = noise(64, 32), noise(1024, 64, seed=1)
    weight[:2] /= 100
    x[:, :2] = outlier(x[:, :2])
    small = one_product(weight).quantize([{"x": x[:512]}], all_layers=True)
    x, expected = x[512:], x[512:] @ weight
    ours, plain = (
        np.linalg.norm(y - expected) for y in (small.run({"x": x})[0], plainly_rounded(x, weight))
    )
    assert ours < plain / 5


def test_weights_of_channels_that_move_together_make_up_for_each_other(tmp_path):
    weight, x = noise(64, 32), noise(1024, 4, seed=1) @ noise(4, 64, seed=2)
    x /= np.abs(x).max(axis=0)  # so that evening out the channels would gain nothing
    weights = as_saved(one_product(weight).quantize([{"x": x}], all_layers=True), tmp_path).weights
    (integers,) = (w for w in weights.values() if w.dtype == np.int8)
    (bounds,) = (w for name, w in weights.items() if name.startswith("scale") and len(w) == 32)
    steps = bounds / 127
    ours, nearest = (
        np.linalg.norm(x @ (w * steps - weight)) for w in (integers, np.rint(weight / steps))
    )
    assert ours < nearest / 2


def test_one_stray_value_does_not_set_the_range():
    weight, x = noise(32, 32), noise(200_000, 32, seed=1)
    x[0] *= 8
    small = one_product(weight).quantize([{"x": x}], all_layers=True)
    expected = x @ weight
    ours, plain = (
        np.linalg.norm(y - expected) for y in (small.run({"x": x})[0], plainly_rounded(x, weight))
    )
    assert ours < 0.8 * plain


def test_a_value_that_fills_a_region_is_held_exactly():
    """As padding does. The weights only undo the channels' sizes, so they round without error."""
    sizes = np.geomspace(0.1, 10, 32, dtype="float32")
    x = noise(1024, 32)
    x[::2] = 1 + noise(32, seed=1) / 10
    small = one_product(np.diag(1 / sizes)).quantize([{"x": x * sizes}], all_layers=True)
    errors = np.abs(small.run({"x": x * sizes})[0] - x)
    assert errors[::2].mean() < errors[1::2].mean() / 5


@pytest.mark.parametrize("count", [1, 2])
def test_a_few_rows_are_not_taken_to_show_each_channels_range(count):
    model = one_product(noise(256, 32))
    small = model.quantize(samples(count, 1, 256), all_layers=True)
    assert error(small, model, samples(1, 64, 256, seed=0)) < 0.08


@pytest.mark.filterwarnings("ignore:with all layers")
def test_the_mean_of_each_result_is_kept():
    """Each filter has one large weight, and many that round down to 0."""
    weight = np.full((8, 64, 3, 3), 0.003, "float32")
    weight[:, 0, 1, 1] = 1
    model, x = paddle((-1, 64, 8, 8), [conv(pad=1)], w=weight), np.abs(noise(8, 64, 8, 8))
    small = model.quantize([{"x": x}], all_layers=True)
    got, expected = (m.run({"x": x})[0].mean() for m in (small, model))
    assert got == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("name", ["pointwise", "padded", "depthwise", "product"])
@pytest.mark.parametrize("constants", [[0, 5, 1e-30], [0] * 8, [3] * 8], ids=str)
def test_constant_channels_and_empty_filters(name, constants):
    operation, shape, weight_shape, axis = LAYERS[name]
    weight, x = noise(*weight_shape), noise(*shape, seed=1)
    np.moveaxis(weight, int(name == "product"), 0)[-1] = 0
    np.moveaxis(x, axis, -1)[..., : len(constants)] = constants
    model = paddle(shape, [operation], w=weight)
    (got,), (expected,) = (
        m.run({"x": x}) for m in (model.quantize([{"x": x}], all_layers=True), model)
    )
    np.testing.assert_allclose(got, expected, atol=0.03 * np.abs(expected).max())


def fragile():
    """The middle layer's result matters only by the small differences between its channels."""
    ops = [product("x", "w1", "a"), product("a", "w2", "d"), product("x", "w3", "c")]
    ops += [op("elementwise_add", {"X": "d", "Y": "c"}, {"Out": "y"})]
    shared = 100 * noise(32, 1, seed=4)
    w2 = noise(32, 32, seed=2)
    weights = {
        "w1": noise(32, 32) + shared,
        "w2": w2 - w2.mean(axis=0),
        "w3": noise(32, 32, seed=3),
    }
    return paddle((-1, 32), ops, **weights)


def test_the_accuracy_check_leaves_just_the_sensitive_layers_in_float():
    model, inputs = fragile(), samples(40, 16, 32)
    small, report = quantized(model, numbered(inputs), QuantizeSettings(max_error=0.01))
    assert [x.left_because for x in report.layers] == ["harms accuracy", "harms accuracy", None]
    assert (report.calibration_samples, report.test_samples) == (30, 10)
    assert report.error == pytest.approx(error(small, model, inputs[1::4]), rel=1e-3)
    assert error(small, model, samples(8, 16, 32, seed=0)) < 0.01
    with pytest.warns(UserWarning, match=r"where the accuracy check would allow 0\.05"):
        assert error(model.quantize(inputs, all_layers=True), model, inputs) > 0.1


def test_the_samples_set_aside_take_no_part_in_calibration():
    inputs = samples(4, 16, 32)
    inputs[1]["x"] *= 50
    with pytest.raises(InputError, match=r"only float32 keeps the relative error within 0\.05"):
        one_product(noise(32, 32)).quantize(inputs)


def test_layers_that_would_be_no_faster_stay_in_float():
    model, inputs = uneven_layer("depthwise")
    with pytest.raises(
        InputError, match=r"too small for int8 to speed them up.*with `all_layers=True`"
    ):
        model.quantize(inputs)
    ops = [product("x", "w1", "a"), product("a", "w2", "y")]
    model = paddle((-1, 4), ops, w1=noise(4, 32), w2=noise(32, 8))
    small, report = quantized(model, numbered(samples(16, 16, 4)), QuantizeSettings())
    assert [x.left_because for x in report.layers] == ["int8 would be no faster", None]
    assert integer_layers(small) == 1


def test_a_ragged_model():
    pool = op("sequence_pool", {"X": "a"}, {"Out": "y"}, pooltype="SUM")
    ops = [product("x", "w", "a", "mul"), pool]
    files = handmade.files(
        {"x": ("float32", (-1, 32), 1)}, ops, "y", {"w": noise(32, 8)}, inner="a"
    )
    model = oarlock.load(*files)
    inputs = samples(32, 9, 32, change=lambda x: oarlock.LoDTensor(x, [[0, 2, 9]]))
    assert 0 < error(model.quantize(inputs), model, inputs) < 0.03


def test_samples_may_share_one_buffer_and_memory_does_not_grow_with_them():
    model, buffer = one_product(noise(32, 32)), np.empty((2048, 32), "float32")

    def refilled(count):
        for seed in range(count):
            buffer[:] = noise(2048, 32, seed=seed)
            yield {"x": buffer}

    def peak(count):
        tracemalloc.start()
        try:
            model.quantize(refilled(count))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(32)  # compiles the kernels
    assert peak(320) < peak(32) + 4 * buffer.nbytes


def spoilt(value):
    inputs = samples(4, 2, 32)
    inputs[2]["x"][1, 3] = value
    return inputs


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([], {}, "no sample to calibrate on"),
        (samples(1, 2, 32), {}, "one sample cannot serve both.*with `all_layers=True`"),
        (samples(1, 2, 32)[0], {}, "iterable of inputs by name.*got dict"),
        (spoilt(np.nan), {}, "sample 3: input x holds NaN"),
        (spoilt(np.inf), {}, r"sample 3: it brings infinity or NaN to matmul_v2 \(y\)"),
        ([{"z": noise(2, 32)}], {}, "sample 1: input 'x' is missing"),
        (samples(1, 2, 32) + samples(1, 2, 5), {}, r"sample 2, of shape \[2, 5\]"),
        (samples(4, 2, 32), {"max_error": 1e-6}, "only float32 keeps.*with `max_error=`,"),
        (samples(4, 2, 32), {"max_error": -1}, "`max_error=` must be a number from 0 up"),
        (samples(4, 2, 32), {"max_error": float("nan")}, "`max_error=` must be a number from 0 up"),
        (samples(4, 2, 32), {"max_error": 0.1, "all_layers": True}, "give only one"),
        (samples(4, 2, 32), {"task": "poems"}, "unknown task 'poems'"),
        (samples(4, 2, 32), {"task": "text"}, r"float32\[2, 32\], which does not suit"),
    ],
)
def test_bad_input_is_named(inputs, options, message):
    with pytest.raises(InputError, match=message):
        one_product(noise(32, 32)).quantize(inputs, **options)


def test_models_that_cannot_be_quantized(small_network):
    with pytest.raises(InputError, match="already quantized"):
        small_network.quantize(samples(4, 2, 4, 6, 6))
    with pytest.raises(UnsupportedError, match="no convolution or matrix multiplication"):
        oarlock.load(*handmade.echo()).quantize(samples(4, 2, 3))
    with pytest.raises(UnsupportedError, match="weights are not finite"):
        one_product(np.full((32, 32), np.inf, "float32")).quantize(samples(4, 2, 32))


def test_few_samples_get_a_warning():
    with pytest.warns(UserWarning, match="31 samples are too few"):
        one_product(noise(32, 32)).quantize(samples(31, 16, 32))
