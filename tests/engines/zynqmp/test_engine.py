"""Small graphs on the emulator, against results worked out by hand."""

import warnings

import numpy as np
import pytest

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.control import Loop
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.pool import Pool
from oarlock.core.types import FLOAT32, TensorType
from oarlock.engines.zynqmp import BoardWarning, ZynqEngine
from oarlock.errors import OperandError

NO_PADS = ((0, 0), (0, 0))


def compiled(build, *inputs):
    arrays = [np.array(x, np.float32) for x in inputs]
    g = Builder()
    g.graph.inputs = [Value(TensorType(FLOAT32, (None,) * x.ndim)) for x in arrays]
    outputs = build(g, *g.graph.inputs)
    g.graph.outputs = outputs if isinstance(outputs, list) else [outputs]
    return ZynqEngine(g.graph), arrays


def trace(build, *inputs):
    """The first output as a flat list, and the steps that gave it."""
    engine, arrays = compiled(build, *inputs)
    steps = []
    result = engine.trace(arrays, steps.append)[0]
    assert result.dtype == np.float32
    return result.ravel().tolist(), steps


def places(steps):
    return [step.place for step in steps]


def pixel(*channels):
    return np.reshape(channels, (1, -1, 1, 1))


def conv(g, x, weights, *bias, groups=1):
    constants = (g.constant(values, FLOAT32) for values in (weights, *bias))
    return g.emit(Conv((1, 1), NO_PADS, (1, 1), groups), x, *constants)


def test_conv_multiplies_int8_values():
    # (127 * 127 + 64 * 64 + 0 * 127) / 127 + 0.2998 = 159.55; in float32 it is 159.45.
    result, steps = trace(lambda g, x: conv(g, x, pixel(1, 0.5, 1), [0.3]), pixel(127, 63.5, 0.4))
    assert (result, places(steps)) == ([159.5], ["fpga conv"])


def test_each_group_of_a_conv_sees_its_own_channels():
    weights = np.reshape([1, 1, 0.125, 0], (2, 2, 1, 1))
    result, steps = trace(lambda g, x: conv(g, x, weights, groups=2), pixel(1, 2, 127, 5))
    assert (result, places(steps)) == ([3, 15.875], ["fpga conv"])


def test_fully_connected_takes_in_its_bias_and_activation():
    def layer(g, x):
        product = g.matmul(x, g.constant([[1, -1], [0.5, 0]], FLOAT32))
        return g.apply("relu", g.add(product, g.constant([1, 2], FLOAT32)))

    result, steps = trace(layer, [[127, 63.5]])
    assert (result, places(steps)) == ([160.25, 0], ["fpga fc"])  # 20225 / 127 + 1 = 160.252


def test_depthwise_weights_are_float16_rounded_toward_zero():
    weights = np.reshape([0.3, 1], (2, 1, 1, 1))
    result, steps = trace(lambda g, x: conv(g, x, weights, groups=2), pixel(1000, 0.25))
    assert (result, places(steps)) == ([299.75, 0.25], ["fpga depthwise"])


def test_averages_use_a_float16_reciprocal():
    # 1/11 is held as 1489/16384, and 22000 times that is 1999.39.
    result, steps = trace(
        lambda g, x: g.reduce("mean", x, (2, 3), keepdims=True), np.full((1, 1, 1, 11), 2000)
    )
    assert (result, places(steps)) == ([1999], ["fpga pool"])


def test_max_pooling():
    pool = Pool("max", (1, 2), (1, 2), NO_PADS)
    assert trace(lambda g, x: g.emit(pool, x), [[[[-3, -2, 2049, 1]]]])[0] == [-2, 2048]


def test_add_rounds_its_operands_and_its_result():
    result, steps = trace(lambda g, x, y: g.add(x, y), [[2049, 2048]], [[0.5, 3]])
    assert (result, places(steps)) == ([2048, 2052], ["fpga add"])


def test_scale_is_one_step_with_a_truncated_multiplier():
    result, steps = trace(lambda g, x: g.add(g.mul(x, 0.3), 1.0009), [[1000]])
    assert (result, places(steps)) == ([300.75], ["fpga scale"])  # 299.80 + 1


def test_a_leaky_slope_is_rounded_to_nearest():
    def layer(g, x):
        return g.apply("leaky_relu", g.add(x, x), parameters=[0.3])

    assert trace(layer, [[-2048, 3]])[0] == [-1229, 6]  # the slope is 1229/4096


def test_other_ops_keep_float32_on_the_cpu():
    result, steps = trace(lambda g, x: g.apply("abs", x), [[-2049, 1e6]])
    assert (result, places(steps)) == ([2049, 1e6], ["cpu"])


@pytest.mark.parametrize(("y", "expected"), [([[1]], [2049, 3]), (np.zeros((0, 1)), [])])
def test_shapes_that_an_element_cannot_take_fall_to_the_cpu(y, expected):
    result, steps = trace(lambda g, x, y: g.apply("relu", g.add(x, y)), [[2048, 2]], y)
    assert (result, places(steps)) == (expected, ["cpu"])


def test_batch_norm_is_folded_into_a_conv_but_a_scale_op_is_not():
    def network(origin):
        def build(g, x):
            g.origin = "conv2d (a)"
            y = conv(g, x, pixel(1024))
            g.origin = origin
            return g.mul(y, 1 / 1024)

        return build

    assert trace(network("batch_norm (b)"), pixel(127))[0] == [127]
    result, steps = trace(network("scale (b)"), pixel(127))
    assert (result, [step.overflow for step in steps]) == ([np.inf], [True, False])


def test_an_input_that_overflows_is_reported_though_relu_hides_it():
    result, (step,) = trace(lambda g, x: g.apply("relu", g.mul(x, 2)), [[-1e6]])
    assert (result, step.overflow) == ([0], True)


def test_a_loop_carries_device_tensors():
    def doubling(g, x):
        carried = Value(x.type)
        with g.region([carried]) as body:
            doubled = g.add(carried, carried)
            body.outputs = [g.apply("less", g.reduce("max", doubled), 5000), doubled]
        return g.emit_regions(Loop(), [g.constant(True), x], [body], [x.type])

    result, steps = trace(doubling, [[2049]])
    assert (result, places(steps).count("fpga add")) == ([8192], 2)


def test_a_wrong_channel_count_is_named():
    with pytest.raises(OperandError, match="expected 3 input channels, got 2"):
        trace(lambda g, x: conv(g, x, pixel(1, 1, 1)), pixel(1, 1))


def joined(axis):
    return lambda g, x: g.concat([x, g.apply("neg", x)], axis)


def conv_after_concat(g, x):
    return conv(g, g.concat([x, x], 1), pixel(1, 1))


def read_after_concat(g, x):
    y = g.add(x, x)
    return [g.concat([y, y], 1), g.add(y, x)]


def bias_before_scale(g, x):
    g.origin = "scale (y)"
    return g.mul(g.add(x, 1), 2)


def pooled(kind):
    return lambda g, x: g.reduce(kind, x, (2, 3), keepdims=True)


def padded_average(exclusive):
    pool = Pool("avg", (3, 3), (1, 1), ((1, 1), (1, 1)), exclusive=exclusive)
    return lambda g, x: g.emit(pool, x)


@pytest.mark.parametrize(
    ("build", "shape", "expected", "warning"),
    [
        (joined(1), (2, 1), [1, -1, 1, -1], "axis of a 2-D concat"),
        (joined(1), (1, 1), [1, -1], None),
        (joined(0), (2, 1), [1, 1, -1, -1], None),
        (joined(3), (1, 1, 2, 1), [1, -1, 1, -1], "axis of a 4-D concat"),
        (joined(1), (1, 1, 2, 1), [1, 1, -1, -1], None),
        (joined(1), (2, 1, 1, 1), [1, -1, 1, -1], "no batch axis"),
        (conv_after_concat, (1, 1, 2, 1), [2] * 2, "dense rows"),
        (conv_after_concat, (1, 1, 2, 8), [2] * 16, None),
        (read_after_concat, (1, 1, 2, 1), [2] * 4, "in place"),
        (read_after_concat, (1, 1, 2, 16), [2] * 64, None),
        (bias_before_scale, (1, 1), [4], "drops a bias"),
        (pooled("max"), (1, 1, 1, 256), [1], "always averages"),
        (pooled("mean"), (1, 1, 160, 160), [1], "underflows"),
        (pooled("mean"), (1, 1, 128, 128), [1], None),
        (padded_average(True), (1, 1, 2, 2), [1] * 4, "one divisor"),
        (padded_average(False), (1, 1, 2, 2), [4 * 1820 / 16384] * 4, None),
    ],
)
def test_the_answer_is_right_where_a_boards_would_not_be(build, shape, expected, warning):
    engine, inputs = compiled(build, np.ones(shape))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        engine.run(inputs)
        assert engine.run(inputs)[0].ravel().tolist() == expected
    said = [(item.category, warning in str(item.message)) for item in caught if warning]
    assert said == [(BoardWarning, True)] if warning else not caught
