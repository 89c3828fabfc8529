"""Pieces of quantized models, for the tables that Lite converts."""

import numpy as np
import paddle

from recording.table import op

static = paddle.fluid.layers if paddle.__version__ < "2" else paddle.static
initializers = paddle.fluid.initializer if paddle.__version__ < "2" else paddle.nn.initializer


def stored(values):
    values = np.array(values, "float32")
    assign = getattr(initializers, "Assign", None) or initializers.NumpyArrayInitializer
    return static.create_parameter(values.shape, "float32", default_initializer=assign(values))


def bounds(count):
    return stored(np.random.uniform(0.2, 0.6, count))


def frozen(x, bound, op_type, slots, weights, channels, **attrs):
    """The older form: quantize, a layer on whole numbers, rescale."""
    scale, block = stored([bound]), x.block
    whole = block.create_var(dtype="float32", shape=x.shape)
    block.append_op(
        type="fake_quantize_moving_average_abs_max",
        inputs={"X": x, "InScale": scale},
        outputs={"Out": whole, "OutScale": stored([bound])},
        attrs={"is_test": True},
    )
    out_scale = block.var(block.ops[-1].output("OutScale")[0])
    sums = op(op_type, dict(zip(slots, (whole, weights))), slots[2], **attrs)
    if channels is None:
        return op(
            "fake_dequantize_max_abs", {"X": sums, "Scale": out_scale}, max_range=127**2 / 0.4
        )
    scales = {"X": sums, "Scales": [bounds(channels), out_scale]}
    return op("fake_channel_wise_dequantize_max_abs", scales, quant_bits=[8, 8])


CONV = ("Input", "Filter", "Output")


def linear(x, scale, axis, quantize=True):
    slots = {"Scale": scale, "ZeroPoint": stored([0] * scale.shape[0])}
    if quantize:
        x = op("quantize_linear", {"X": x, **slots}, "Y", quant_axis=axis, round_type=1)
    return op("dequantize_linear", {"X": x, **slots}, "Y:float32", quant_axis=axis)
