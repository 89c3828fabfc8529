"""PaddleSlim's quantization. Paddle holds the integers in float tensors; here they are integers."""

from __future__ import annotations

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.quantize import Dequantize, Quantize
from oarlock.core.types import FLOAT32, INT32, check_axis
from oarlock.errors import ModelError
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.layout import per_channel
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers

_TRAINING_STATE = ("in_accum", "in_state", "iter")
_WITH_SCALE = ("Out", "OutScale")


def _levels(op: PaddleOp, bits: int) -> int:
    if not 2 <= bits <= 16:
        raise op.unsupported("bit_length", bits)
    return (1 << bits - 1) - 1


def _quantize(
    op: PaddleOp, g: Builder, x: Value, bound: Value, axis: int | None, levels: int
) -> Value:
    # Releases without this attribute clip to the bound first, then round ties away from zero.
    to_even = op.choice("round_type", {0: True, 1: False}, 1)
    return g.emit(Quantize(axis, levels, -levels - to_even, levels, to_even), x, bound)


def _as_floats(g: Builder, q: Value, like: Value) -> Value:
    """Integers in a float tensor, in a form that `_dequantize` and an export can see through."""
    return g.emit(Dequantize(None, 1), q, g.constant(1, like.dtype))


def _integers_in(g: Builder, x: Value) -> Value | None:
    if x.dtype.kind == "i":
        return x
    if x.constant is not None:
        with np.errstate(invalid="ignore"):
            narrowed = x.constant.astype(np.int8)
        return g.constant(narrowed) if np.array_equal(narrowed, x.constant) else None
    node = x.producer
    if node is None or node.op != Dequantize(None, 1):
        return None
    bound = node.inputs[1].constant
    return node.inputs[0] if bound is not None and bound == 1 else None


def _dequantize(g: Builder, x: Value, bound: Value, axis: int | None, levels: float) -> Value:
    if (q := _integers_in(g, x)) is not None:
        return g.emit(Dequantize(axis, levels), q, bound)
    return g.div(g.mul(x, bound if axis is None else _for_channels(g, bound, x, axis)), levels)


def _for_channels(g: Builder, bound: Value, x: Value, axis: int) -> Value:
    """Unlike plain broadcasting, this needs exactly one scale for each channel."""
    return per_channel(g, g.reshape(bound, g.dim(x, axis)), x, axis)


def _refuse_training(op: PaddleOp) -> None:
    if op.is_pir:  # Paddle's predictor sets is_test on every legacy op.
        op.choice("is_test", {True: None})


def _fake(op: PaddleOp, g: Builder, x: Value, bound: Value, axis: int | None) -> Value:
    levels = _levels(op, op.attr("bit_length", 8))
    q = _quantize(op, g, x, bound, axis, levels)
    return (
        g.emit(Dequantize(axis, levels), q, bound) if "dequant" in op.type else _as_floats(g, q, x)
    )


_MEASURING = (
    "fake_quantize_abs_max",
    "fake_quantize_dequantize_abs_max",
    "fake_channel_wise_quantize_dequantize_abs_max",
)


@lowers(
    *_MEASURING,
    "fake_channel_wise_quantize_abs_max",
    pir=[f"{name}(x)" for name in _MEASURING],
    outputs=_WITH_SCALE,
)
def quantize_by_largest(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    x = op.input("x")
    axis = check_axis(op.attr("quant_axis", 0), x.rank) if "channel" in op.type else None
    if op.type == "fake_channel_wise_quantize_abs_max" and op.attr("is_test", False):
        # Training left its scales in the output, and they are not measured again.
        stored = op.scope.read(next(iter(op.output_names(1)), ""))
        if not isinstance(stored, LodValue):
            raise ModelError("with is_test, OutScale must be a weight")
        return _fake(op, g, x, g.flatten(stored.value), axis), stored.value
    bound = g.reduce("max", g.apply("abs", x), [a for a in range(x.rank) if a != axis])
    return _fake(op, g, x, bound, axis), g.flatten(bound)


@lowers(
    "fake_quantize_range_abs_max",
    "fake_quantize_moving_average_abs_max",
    "fake_quantize_dequantize_moving_average_abs_max",
    pir=[
        "fake_quantize_range_abs_max(x, in_scale, iter)",
        "fake_quantize_moving_average_abs_max(x, in_scale, in_accum, in_state)",
        "fake_quantize_dequantize_moving_average_abs_max(x, in_scale, in_accum, in_state)",
    ],
    outputs=_WITH_SCALE,
    ignores=[*_TRAINING_STATE, "moving_rate", "window_size"],
)
def quantize_by_trained_scale(op: PaddleOp, g: Builder) -> tuple[Value, Value | None]:
    _refuse_training(op)
    x, scale = op.input("x"), op.input("in_scale")
    # Paddle leaves OutScale as it is: it is the same variable as InScale, or a stored copy.
    is_stored = any(name in op.scope.program.weights for name in op.output_names(1))
    return _fake(op, g, x, g.scalar(scale), None), None if is_stored else scale


@lowers(
    "moving_average_abs_max_scale",
    pir="moving_average_abs_max_scale(x, in_accum, in_state)",
    ignores=[*_TRAINING_STATE, "is_test", "moving_rate"],
    any_rank=True,
)
def observer(op: PaddleOp, g: Builder) -> Value:
    return op.input("x")


@lowers(
    "fake_dequantize_max_abs",
    "dequantize_abs_max",
    pir=["fake_dequantize_max_abs(x, scale)", "dequantize_abs_max(x, scale)"],
)
def dequantize_by_range(op: PaddleOp, g: Builder) -> Value:
    return _dequantize(g, op.input("x"), g.scalar(op.input("scale")), None, op.attr("max_range"))


@lowers(
    "fake_channel_wise_dequantize_max_abs", pir="fake_channel_wise_dequantize_max_abs(x, scales)"
)
def dequantize_channels(op: PaddleOp, g: Builder) -> Value:
    x, scales = op.input("x"), op.inputs("scales")
    levels = [_levels(op, bits) for bits in op.attr("quant_bits", [8])]
    if len(scales) not in (1, 2) or len(levels) < len(scales):
        raise ModelError(f"expected 1 or 2 scales with their quant_bits, got {len(scales)}")
    if len(scales) == 1:
        axis = check_axis(op.attr("quant_axis", 0), x.rank)
        return _dequantize(g, x, g.flatten(scales[0]), axis, levels[0])
    # After a layer: the scales of its weights, then the scale of its input.
    axis = check_axis(max(op.attr("x_num_col_dims", 1), 1), x.rank)
    scaled = g.mul(g.mul(x, _for_channels(g, scales[0], x, axis)), g.scalar(scales[1]))
    return g.div(scaled, levels[0] * levels[1])


@lowers(
    "quantize_linear",
    "dequantize_linear",
    pir=[
        f"{name}(x, scale, zero_point, in_accum, in_state)"
        for name in ("quantize_linear", "dequantize_linear")
    ],
    # Paddle derives the lower bound from qmax, and only quantizing rounds.
    ignores=[*_TRAINING_STATE, "is_test", "qmin", "round_type"],
)
def linear(op: PaddleOp, g: Builder) -> Value:
    x, scale, zero = op.input("x"), op.input("scale"), op.optional("zero_point")
    most = op.attr("qmax", None)
    if op.attr("only_observer", False):
        return x
    if zero is not None:  # Paddle's kernels never read it, so no meaning can be checked.
        message = "a zero point other than 0 is not supported"
        scale = require(g, scale, g.apply("equal", zero, 0), message)
    levels = most or _levels(op, op.attr("bit_length", 8))
    if not 0 < levels < 1 << 15 or levels & (levels + 1):  # the float8 formats
        raise op.unsupported("qmax", levels)
    given = op.attr("quant_axis", 0)
    axis = None if given < 0 else check_axis(given, x.rank)
    bound = g.scalar(scale) if axis is None else g.flatten(scale)
    if op.type == "dequantize_linear":
        return _dequantize(g, x, bound, axis, levels)
    _refuse_training(op)
    return _as_floats(g, _quantize(op, g, x, bound, axis, levels), x)


@lowers("dequantize_log", pir="dequantize_log(x, dict)")
def dequantize_by_table(op: PaddleOp, g: Builder) -> Value:
    codes, table = g.cast(op.input("x"), INT32), g.flatten(op.input("dict"))
    is_negative = g.apply("less", codes, 0)
    size = g.gather(table, g.where(is_negative, g.add(codes, 128), codes), wraps=False)
    return g.where(is_negative, g.apply("neg", size), size)


@lowers("lookup_table_dequant", pir="lookup_table_dequant(w, ids)")
def packed_embedding(op: PaddleOp, g: Builder) -> Value:
    """A row is its least and greatest values as floats, then one byte for each element."""
    table, ids = op.input("w").constant, op.input("ids")
    if table is None or table.dtype != FLOAT32 or table.ndim != 2 or table.shape[1] < 3:
        raise ModelError("W must be a float32 weight with two bounds and packed bytes in each row")
    ids = g.squeeze(ids, [-1])
    padding = g.apply("equal", ids, op.attr("padding_idx", -1))
    rows = g.where(padding, 0, ids) if op.attr("padding_idx", -1) != -1 else ids
    least, greatest, codes = (
        g.gather(g.constant(part), rows, wraps=False)
        for part in (table[:, :1], table[:, 1:2], table[:, 2:].copy().view(np.uint8))
    )
    step = g.div(g.sub(greatest, least), 256)
    return g.where(g.unsqueeze(padding, [-1]), 0, g.add(g.mul(step, g.cast(codes, FLOAT32)), least))
