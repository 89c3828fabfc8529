"""Normalization."""

from __future__ import annotations

import numpy as np

from oarlock import limits
from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.pool import Pool
from oarlock.core.ops.reduction import LayerNorm
from oarlock.core.types import check_axis
from oarlock.errors import UnsupportedError
from oarlock.frontends.common.axes import positions
from oarlock.frontends.paddle.layout import (
    channel_axis,
    channels_first,
    of_rank,
    own_layout,
    padded,
    per_channel,
    spatial_sizes,
)
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


@lowers(
    "batch_norm",
    "sync_batch_norm",
    pir=[f"{name}(x, mean, variance, scale, bias)" for name in ("batch_norm", "sync_batch_norm_")],
    ignores=["momentum", "is_test", "use_global_stats", "MomentumTensor"],
)
def batch_norm(op: PaddleOp, g: Builder) -> Value:
    x, mean, variance = op.input("x"), op.input("mean"), op.input("variance")
    axis = channel_axis(op) % x.rank if x.rank > 1 else 0
    # Paddle's predictor sets is_test on every legacy op.
    training = op.attr("trainable_statistics", False) or (op.is_pir and not op.attr("is_test"))
    if training and not op.attr("use_global_stats", False):
        others = [i for i in range(x.rank) if i != axis]
        mean = g.reduce("mean", x, others)
        centered = g.sub(x, per_channel(g, mean, x, axis))
        variance = g.reduce("mean", g.mul(centered, centered), others)
    deviation = g.apply("sqrt", g.add(variance, op.attr("epsilon", 1e-5)))
    factor = g.div(op.optional("scale") or 1, deviation)
    shift = g.sub(op.optional("bias") or 0, g.mul(mean, factor))
    factor, shift = (per_channel(g, g.cast(v, x.dtype), x, axis) for v in (factor, shift))
    return g.add(g.mul(x, factor), shift)


@lowers("layer_norm", pir="layer_norm(x, scale, bias)")
def layer_norm(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    axis = check_axis(op.attr("begin_norm_axis", 1), x.rank)
    y = g.emit(LayerNorm(axis, op.attr("epsilon", 1e-5)), x)
    for slot, combine in (("scale", g.mul), ("bias", g.add)):
        if given := op.optional(slot):
            shape = [-1] if axis == x.rank - 1 else g.narrow(g.shape(x), 0, axis)
            y = combine(y, g.reshape(g.cast(given, x.dtype), shape))
    return y


def _scaled_and_shifted(op: PaddleOp, g: Builder, y: Value, axis: int) -> Value:
    for slot, combine in (("scale", g.mul), ("bias", g.add)):
        if given := op.optional(slot):
            y = combine(y, per_channel(g, g.cast(given, y.dtype), y, axis))
    return y


@lowers("affine_channel", pir="affine_channel(x, scale, bias)")
def affine_channel(op: PaddleOp, g: Builder) -> Value:
    return _scaled_and_shifted(op, g, op.input("x"), channel_axis(op))


@lowers("instance_norm", pir="instance_norm(x, scale, bias)")
def instance_norm(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    normalize = LayerNorm(2, op.attr("epsilon", 1e-5))
    y = g.emit(normalize, x) if x.rank > 2 else g.sub(x, x)
    return _scaled_and_shifted(op, g, y, 1)


@lowers("group_norm", pir="group_norm(x, scale, bias)")
def group_norm(op: PaddleOp, g: Builder) -> Value:
    x, groups = channels_first(op, g, op.input("x")), op.attr("groups")
    if groups < 1:
        raise op.unsupported("groups", groups)
    grouped = g.reshape(x, [0, groups, g.div(g.dim(x, 1), groups), spatial_sizes(g, x)])
    y = g.reshape(g.emit(LayerNorm(2, op.attr("epsilon", 1e-5)), grouped), g.shape(x))
    return own_layout(op, g, _scaled_and_shifted(op, g, y, 1))


@lowers(pir="rms_norm(x, scale)")
def rms_norm(op: PaddleOp, g: Builder) -> Value:
    if len(op.operation.inputs) > 2:
        raise UnsupportedError("the fused form, with a residual or quantization, is not supported")
    x, shape = op.input("x"), op.attr("normalized_shape")
    wide = g.cast(x, np.promote_types(x.dtype, np.float32))
    power = g.reduce("mean", g.mul(wide, wide), range(-len(shape), 0), keepdims=True)
    y = g.cast(g.div(wide, g.apply("sqrt", g.add(power, op.attr("epsilon", 1e-5)))), x.dtype)
    scale = op.optional("scale")
    return g.mul(y, g.reshape(g.cast(scale, x.dtype), shape)) if scale else y


def local_power(g: Builder, x: Value, size: int) -> Value:
    """The mean square over `size` neighboring channels."""
    squares = g.reshape(g.mul(x, x), [0, 1, g.dim(x, 1), -1])
    squares = padded(g, squares, {2: ((size - 1) // 2, size // 2)})
    means = g.emit(Pool("avg", (size, 1), (1, 1), ((0, 0), (0, 0))), squares)
    return g.reshape(means, g.shape(x))


@lowers("lrn", ignores=["is_test"])
def local_response_norm(op: PaddleOp, g: Builder) -> Value:
    x, size = channels_first(op, g, of_rank(op.input("x"), 4)), op.attr("n", 5)
    energy = g.mul(local_power(g, x, size), size * op.attr("alpha", 1e-4))
    damping = g.apply("pow", g.add(energy, op.attr("k", 2)), -op.attr("beta", 0.75))
    return own_layout(op, g, g.mul(x, damping))


@lowers(
    "data_norm",
    ignores=[
        "data_layout",
        "epsilon",
        "slot_dim",
        "summary_decay_rate",
        "sync_stats",
        "scale_w",
        "bias",
    ],
)
def data_norm(op: PaddleOp, g: Builder) -> Value:
    x, count = of_rank(op.input("x"), 2), op.input("batch_size")
    scale = g.apply("sqrt", g.div(count, op.input("batch_square_sum")))
    y = g.mul(g.sub(x, g.div(op.input("batch_sum"), count)), scale)
    if not op.attr("enable_scale_and_shift", False):
        return y
    y = g.add(g.mul(y, op.input("scale_w")), op.input("bias"))
    if (width := op.attr("slot_dim", -1)) <= 0:
        return y
    # A slot whose first number, its count of showings, is zero stays all zeros.
    shown = g.gather(x, g.mul(g.div(positions(g, g.dim(x, 1)), width), width), 1)
    return g.where(g.apply("less", g.apply("abs", shown), 1e-7), 0, y)


@lowers("spectral_norm", pir="spectral_norm(weight, u, v)")
def spectral_norm(op: PaddleOp, g: Builder) -> Value:
    weight, rounds = op.input("weight"), op.attr("power_iters", 1)
    limits.OPS.check(12 * rounds, "the rounds of spectral_norm")
    matrix = g.reshape(g.move_axis(weight, op.attr("dim", 0), 0), [0, -1])

    def unit(vector: Value) -> Value:
        length = g.apply("sqrt", g.reduce("sum", g.mul(vector, vector)))
        return g.div(vector, g.add(length, op.attr("eps", 1e-12)))

    u, v = g.reshape(op.input("u"), [1, -1]), g.reshape(op.input("v"), [-1, 1])
    for _ in range(rounds):
        v = g.reshape(unit(g.matmul(u, matrix)), [-1, 1])
        u = g.reshape(unit(g.matmul(matrix, v)), [1, -1])
    return g.div(weight, g.scalar(g.matmul(u, g.matmul(matrix, v))))
