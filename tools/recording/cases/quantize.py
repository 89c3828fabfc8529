"""PaddleSlim's quantisation ops."""

import numpy as np
import paddle

from recording.inputs import f32, given, i8, i64, weight
from recording.table import case, op, raw

X = f32((2, 1), 3, 4)
# With this bound a step is 1/16, so these land on ties, and on and beyond both ends of the range.
BOUND = weight(given([127 / 16]))
EDGES = given(
    np.array([0.5, 1.5, 2.5, -0.5, -1.5, -2.5, 0, 126.5, 127.5, -127.5, -128.5, 900]) / 16
)
WHOLE = given(np.arange(-60, 60, 5).reshape(2, 3, 4))
THREE = weight(f32(3, low=0.5))


def zeros(count):
    return weight(given([0] * count))


def both_roundings(name, op_type, slots, outputs, **attrs):
    raw(name, op_type, slots, outputs, **attrs)
    # Paddle 1.8 rounds a tie by where it falls in a vector register, so it gets none.
    raw(f"{name}-no-ties", op_type, {**slots, "X": X}, outputs, on="1.8", **attrs)
    raw(f"{name}-to-even", op_type, slots, outputs, round_type=0, **attrs)


def stored_channel_scales(x, scales):
    whole = x.block.create_var(dtype="float32")
    outputs = {"Out": whole, "OutScale": scales}
    attrs = {"quant_axis": 1, "is_test": True}
    op_type = "fake_channel_wise_quantize_abs_max"
    x.block.append_op(type=op_type, inputs={"X": x}, outputs=outputs, attrs=attrs)
    return op(
        "fake_channel_wise_dequantize_max_abs", {"X": whole, "Scales": [scales]}, quant_axis=1
    )


for kind in ("quantize", "quantize_dequantize"):
    moving = f"fake_{kind}_moving_average_abs_max"
    both_roundings(moving, moving, {"X": EDGES, "InScale": BOUND}, "Out -OutScale", is_test=True)
    largest = f"fake_{kind}_abs_max"
    raw(largest, largest, {"X": X}, "Out OutScale", bit_length=5)
    raw(f"{largest}-zeros", largest, {"X": given([0, 0])}, "Out OutScale")

for axis in (0, 1):
    for rounding in (0, 1):
        channels = "fake_channel_wise_quantize_dequantize_abs_max"
        attrs = {"quant_axis": axis, "round_type": rounding}
        raw(f"channels-{axis}-{rounding}", channels, {"X": X}, "Out OutScale", **attrs)
raw("channels", "fake_channel_wise_quantize_abs_max", {"X": X}, "Out OutScale", on="1.8")
# With is_test, later releases read the scales that training left in OutScale.
case("channels-stored", stored_channel_scales, X, THREE, on="2.6")

both_roundings(
    "fake_quantize_range_abs_max",
    "fake_quantize_range_abs_max",
    {"X": EDGES, "InScale": BOUND},
    "Out -OutScale",
    is_test=True,
)
both_roundings(
    "zero-bound",
    "fake_quantize_range_abs_max",
    {"X": given([0, 1e-9, -3]), "InScale": weight(given([0]))},
    "Out -OutScale",
    is_test=True,
)
raw("wide", "fake_quantize_abs_max", {"X": X}, "Out OutScale", on="1.8 2.6", bit_length=12)
raw("observer", "moving_average_abs_max_scale", {"X": X}, "Out -OutScale", is_test=True)
raw("by-range", "fake_dequantize_max_abs", {"X": X, "Scale": BOUND}, on="1.8 2.6", max_range=77.5)
raw(
    "abs-max", "dequantize_abs_max", {"X": i8(2, 3), "Scale": BOUND}, "Out:float32", max_range=127.0
)

CHANNELS = "fake_channel_wise_dequantize_max_abs"
raw("weights-axis-1", CHANNELS, {"X": WHOLE, "Scales": [THREE]}, quant_bits=[8], quant_axis=1)
raw("weights-axis-0", CHANNELS, {"X": f32(3, 2), "Scales": [THREE]}, on="1.8 2.6", quant_bits=[6])
raw("after-conv", CHANNELS, {"X": X, "Scales": [THREE, BOUND]}, on="1.8 2.6", quant_bits=[8, 6])
raw(
    "after-mul",
    CHANNELS,
    {"X": f32(2, 4, 3), "Scales": [THREE, BOUND]},
    quant_bits=[8, 8],
    x_num_col_dims=2,
)

PER_TENSOR = {"X": EDGES, "Scale": BOUND, "ZeroPoint": zeros(1)}
PER_CHANNEL = {"X": X, "Scale": THREE, "ZeroPoint": zeros(3)}
for rounding in (0, 1):
    attrs = {"round_type": rounding, "is_test": True}
    raw(f"linear-{rounding}", "quantize_linear", PER_TENSOR, "Y", quant_axis=-1, **attrs)
    raw(f"linear-axis-{rounding}", "quantize_linear", PER_CHANNEL, "Y", quant_axis=1, **attrs)
raw("linear-4-bits", "quantize_linear", PER_CHANNEL, "Y", quant_axis=1, bit_length=4)
raw("linear-observer", "quantize_linear", PER_TENSOR, "Y", quant_axis=-1, only_observer=True)
raw("from-linear", "dequantize_linear", PER_TENSOR, "Y", quant_axis=-1)
raw("from-linear-axis", "dequantize_linear", PER_CHANNEL, "Y", quant_axis=1)
raw(
    "from-linear-int8",
    "dequantize_linear",
    {**PER_CHANNEL, "X": i8(3, 2, low=-128, high=128)},
    "Y:float32",
    quant_axis=0,
)
raw(
    "log",
    "dequantize_log",
    {"X": given([-128, -3, -1, 0, 5, 127], dtype="int8"), "Dict": weight(f32(128))},
    "Out:float32",
)
for padding in (-1, 2):
    slots = {"W": weight(f32(5, 4)), "Ids": i64((6, 9), 1)}
    raw(f"packed-table-{padding}", "lookup_table_dequant", slots, padding_idx=padding)


def frozen_layer(x, bound, filters, filter_bounds):
    slots = {"X": x, "InScale": bound}
    whole = op("fake_quantize_moving_average_abs_max", slots, "Out -OutScale", is_test=True)
    sums = op("conv2d", {"Input": whole, "Filter": filters}, "Output")
    return op(CHANNELS, {"X": sums, "Scales": [filter_bounds, bound]}, quant_bits=[8, 8])


def trained_layer(x, bound, filters):
    slots = {"X": x, "InScale": bound}
    x = op("fake_quantize_dequantize_moving_average_abs_max", slots, "Out -OutScale", is_test=True)
    filters = op("fake_channel_wise_quantize_dequantize_abs_max", {"X": filters}, "Out -OutScale")
    return op("conv2d", {"Input": x, "Filter": filters}, "Output")


FILTERS = weight(given(np.arange(-120, 120, 10).reshape(3, 2, 2, 2)))
case("frozen-layer", frozen_layer, f32(1, 2, 3, 3), BOUND, FILTERS, THREE, on="1.8 2.6")
case("trained-layer", trained_layer, f32(1, 2, 3, 3), BOUND, weight(f32(3, 2, 2, 2)), on="2.6")


def in_pir(x, edges, bound, three, zero, zeros, codes, table):
    ops, state = paddle._C_ops, (zero + 1, zero + 2)
    moving = (edges, bound, *state, 0.9, 8, True, 1)
    whole = ops.quantize_linear(x, three, zeros, *state, 1, 8, -128, 127, 0, True, False)[0]
    return [
        ops.fake_quantize_abs_max(x, 6, 1),
        ops.fake_quantize_dequantize_abs_max(x, 8, 0),
        ops.fake_channel_wise_quantize_dequantize_abs_max(x, 8, 1, 0),
        ops.fake_quantize_moving_average_abs_max(*moving)[0],
        ops.fake_quantize_dequantize_moving_average_abs_max(*moving)[0],
        ops.fake_quantize_range_abs_max(edges, bound, None, 100, 8, True, 0)[0],
        ops.moving_average_abs_max_scale(x, *state, 0.9, True)[0],
        ops.fake_dequantize_max_abs(x, bound, 127),
        ops.fake_channel_wise_dequantize_max_abs(x, [three, bound], [8, 8], 0, 1),
        ops.quantize_linear(edges, bound, zero, *state, -1, 8, -8, 7, 0, True, False)[0],
        whole,
        # Paddle 3.3 runs the quantising kernel for this op, so only an observer can be recorded.
        ops.dequantize_linear(x, three, zeros, *state, 1, 8, -128, 127, 0, True, True)[0],
        ops.dequantize_abs_max(codes, bound, 127),
        ops.dequantize_log(codes, table),
    ]


CODES = i8(6, low=-128, high=128)
case("pir", in_pir, X, EDGES, BOUND, THREE, zeros(1), zeros(3), CODES, weight(f32(128)), on="3.3")
case(
    "packed-table",
    lambda table, ids: paddle._C_ops.lookup_table_dequant(table, ids, 2),
    weight(f32(5, 4)),
    i64(6, 1),
    on="3.3",
)
