"""Quantized layers run on integers, and give what their float definition gives."""

import numpy as np
import pytest

import oarlock
from engines.native.agreement import agree, kernels, native, noise
from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.core.ops.integer import IntegerConv, IntegerMatMul
from oarlock.core.ops.pool import Pool
from oarlock.core.ops.quantize import Dequantize, Quantize
from oarlock.core.ops.resize import Resize
from oarlock.core.types import TensorType
from oarlock.engines.native.base.host import current_target
from oarlock.engines.native.base.memory import WeightStore
from oarlock.engines.native.optimize import optimized
from oarlock.errors import OperandError
from writers.onnx.graphs import export, graph_of

SAME = Conv((1, 1), ((1, 1), (1, 1)), (1, 1))
POINTWISE = Conv((1, 1), ((0, 0), (0, 0)), (1, 1))


@pytest.fixture(params=["", "amx", "vnni", "arm-dot"])
def every_processor(request, as_processor):
    as_processor(request.param)


def test_the_meaning_of_the_integer_ops():
    x, weight = np.array([[[[130, 0, 255]]]], np.uint8), np.array([[[[2, -128]]]], np.int8)
    op = IntegerConv(Conv((1, 1), ((0, 0), (1, 0)), (1, 1)), zero_points=(128, 1))
    # x stands for 2, -128 and 127 after a 0 of padding, and the weight for 1 and -129.
    assert op.compute(x, weight).tolist() == [[[[-258, 2 + 128 * 129, -128 - 127 * 129]]]]
    product = IntegerMatMul((128, 0)).compute(x[0, 0], np.array([[1], [1], [-2]], np.int8))
    assert (product.dtype, product.tolist()) == (np.int32, [[2 - 128 - 254]])
    with pytest.raises(OperandError, match="cannot hold the zero point 128"):
        IntegerMatMul((0, 128)).infer(TensorType.of(x), TensorType.of(weight))
    agree(lambda g, x: g.emit(op, x, g.constant(weight)), [x])


# Steps are powers of two, so that the float definition is exact too.
def fake(g, x, step=2**-5, to_even=False):
    bound = g.constant(step, "f") if isinstance(step, float) else step
    integers = g.emit(Quantize(None, 1, -127 - to_even, 127, to_even), x, bound)
    return g.emit(Dequantize(None, 1), integers, bound)


def weight(g, *shape, axis=0):
    integers = np.clip(noise(*shape) * 50, -127, 127).astype(np.int8)
    steps = 2.0 ** (np.arange(shape[axis]) % 3 - 10)
    return g.emit(Dequantize(axis, 1), g.constant(integers), g.constant(steps, "f"))


def layer(g, x, filters=16, op=POINTWISE):
    side = 3 if op == SAME else 1
    bias = g.constant(np.round(noise(filters) * 8) / 16, "f")
    return g.emit(op, fake(g, x), weight(g, filters, x.shape[1], side, side), bias)


def max_pool(g, x):
    return g.emit(Pool("max", (3, 3), (2, 2), ((1, 1), (1, 1))), x)


def enlarged(g, x):
    return g.emit(Resize("nearest", "asymmetric"), x, g.constant([2, 2], "f"))


def residual(g, x):
    kept = fake(g, layer(g, x))
    return g.add(fake(g, layer(g, kept, op=SAME), to_even=True), kept)


BETWEEN_LAYERS = {
    "relu": lambda g, x: g.apply("relu", layer(g, x)),
    "relu6": lambda g, x: g.apply("clip", g.mul(layer(g, x), 4), parameters=(0, 6)),
    "residual": residual,
    "pool after": lambda g, x: max_pool(g, fake(g, layer(g, x))),
    "pool before": lambda g, x: max_pool(g, g.apply("relu", layer(g, x))),
    "enlarged": lambda g, x: enlarged(g, layer(g, x)),
    "concat": lambda g, x: g.concat([layer(g, x, 5), layer(g, x, 11, SAME)], 1),
    "concat of one scale": lambda g, x: g.concat([fake(g, layer(g, x, n)) for n in (7, 9)], 1),
}


def with_channels(build, x):
    """The graph, with the size of its input's second axis known."""
    return lambda g, given: build(g, g.reshape(given, [0, x.shape[1], 0, 0]))


def prepared_for_host(build, arrays):
    return optimized(graph_of(build, arrays), current_target())


@pytest.mark.usefixtures("every_processor", "guard_pages")
@pytest.mark.parametrize("between", BETWEEN_LAYERS)
def test_tensors_stay_in_eight_bits_from_layer_to_layer(between):
    x = noise(2, 12, 9, 11)
    build = with_channels(lambda g, x: layer(g, BETWEEN_LAYERS[between](g, x)), x)
    agree(build, [x], [x[:1, :, :5].copy()], tolerance=0, threads=2)
    _, *inner, _ = prepared_for_host(build, [x]).nodes
    assert {node.output.dtype.itemsize for node in inner} == {1}


@pytest.mark.parametrize("gains", [(2, 0.5), (2, -0.5), (0, 1)], ids=str)
def test_a_relu_joins_the_quantize_op_only_past_positive_gains(gains):
    def build(g, x):
        factors = g.constant(np.resize(gains, (16, 1, 1)), "f")
        return layer(g, g.mul(g.apply("relu", layer(g, x)), factors))

    x = noise(2, 12, 9, 11)
    agree(with_channels(build, x), [x], tolerance=0)
    names = " ".join(node.op.name for node in prepared_for_host(with_channels(build, x), [x]).nodes)
    assert ("relu" in names) == (min(gains) <= 0)


@pytest.mark.parametrize("before", ["relu", "abs"])
def test_ties_away_from_zero_come_back_from_onnx_exactly(before):
    below = np.nextafter(np.float32([1, 3]), np.float32(0))
    x = np.float32([*below, 1, 3, 5])
    exported = export(lambda g, x: fake(g, g.apply(before, x), step=2.0), [x])
    (got,) = oarlock.load(exported.model.SerializeToString()).run({"x0": x})
    assert got.tolist() == [0, 2, 2, 4, 6]


def transposed_weight(g, x):
    return g.matmul(fake(g, x), g.transpose(weight(g, 20, 11), [1, 0]))


def rescaled_afterwards(g, x):
    whole = g.emit(Quantize(None, 1, -127, 127, False), x, g.constant(2**-5, "f"))
    one = g.constant(1, "f")
    matrix = g.constant(np.clip(noise(11, 20) * 50, -127, 127).astype(np.int8))
    operands = (g.emit(Dequantize(None, 1), q, one) for q in (whole, matrix))
    return g.mul(g.matmul(*operands), 2**-12)


def measured_in_the_run(g, x):
    largest = g.apply("ceil", g.reduce("max", g.apply("abs", x)))
    step = g.where(g.apply("greater", largest, 2), g.constant(2**-4, "f"), g.constant(2**-6, "f"))
    return g.matmul(fake(g, x, step), weight(g, 11, 20, axis=1))


def of_two_activations(g, x):
    rows = g.reshape(x, [0, 0, 0, 11])
    return g.matmul(fake(g, rows), g.transpose(fake(g, g.apply("neg", rows), 2**-4), [0, 1, 3, 2]))


def grouped_transposed(g, x):
    op = ConvTranspose((2, 2), ((1, 1), (1, 1)), (1, 1), (0, 0), groups=2)
    return g.emit(op, fake(g, x), weight(g, 12, 5, 4, 4, axis=1))


@pytest.mark.usefixtures("every_processor")
@pytest.mark.parametrize(
    "build",
    [
        transposed_weight,
        rescaled_afterwards,
        measured_in_the_run,
        of_two_activations,
        grouped_transposed,
    ],
)
def test_every_spelling_becomes_an_integer_op(build):
    x = [noise(2, 12, 9, 11)]
    assert "NumPy" not in " ".join(kernels(agree(build, x, tolerance=0), x))
    names = "+".join(node.op.name for node in prepared_for_host(build, x).nodes).split("+")
    assert {"integer_conv", "integer_mat_mul"} & set(names)
    assert not {"conv_transpose", "mat_mul"} & set(names)


def test_scales_that_vary_along_the_sum_leave_the_layer_in_float():
    agree(lambda g, x: g.matmul(fake(g, x), weight(g, 11, 20, axis=0)), [noise(5, 11)], tolerance=0)


@pytest.mark.usefixtures("every_vector_shape")
@pytest.mark.parametrize("to_even", [False, True])
@pytest.mark.parametrize("emulated", ["none", "vnni"])
def test_ties_limits_and_nan(to_even, emulated, monkeypatch):
    monkeypatch.setenv("OARLOCK_TWINS", emulated)
    given = [0.5, 1.5, 2.5, -0.5, -2.5, 0.49999997, -127.6, 300, np.inf, -np.inf, np.nan]
    away = [1, 2, 3, -1, -3, 0, -127, 127, 127, -127, 0]
    even = [0, 2, 2, 0, -2, 0, -128, 127, 127, -128, 0]
    x = [np.array(given, np.float32)]
    (got,) = native(lambda g, x: fake(g, x, 1.0, to_even), x).run(x)
    assert got.tolist() == (even if to_even else away)


@pytest.mark.parametrize("emulated", ["amx", "vnni", "pmaddwd", "arm-dot"])
def test_weights_stay_in_eight_bits(emulated, as_processor, monkeypatch):
    def build(g, x):
        depthwise = Conv((1, 1), ((1, 1), (1, 1)), (1, 1), 64)
        return g.emit(depthwise, fake(g, layer(g, x, 64)), weight(g, 64, 1, 3, 3))

    as_processor(emulated)
    zeros, stored = WeightStore.zeros, []
    monkeypatch.setattr(WeightStore, "zeros", lambda *how: stored.append(zeros(*how)) or stored[-1])
    x = noise(1, 64, 4, 4)
    native(with_channels(build, x), [x])
    assert {array.dtype.name for array in stored if array.size >= 64 * 9} == {"int8"}


@pytest.mark.parametrize("largest", [40, 127])
def test_winograd_is_exact_or_not_used(largest, as_processor):
    as_processor("pmaddwd")
    filters = np.full((16, 256, 3, 3), largest, np.int8)
    x = [np.full((1, 256, 6, 6), -128, np.int8)]
    engine = agree(lambda g, x: g.emit(IntegerConv(SAME, (127, 0)), x, g.constant(filters)), x)
    assert ("winograd" in " ".join(kernels(engine, x))) == (largest == 40)
