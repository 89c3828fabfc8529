"""Normalization."""

from __future__ import annotations

from oarlock import limits
from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import check_axis
from oarlock.errors import UnsupportedError
from oarlock.frontends.common import norms
from oarlock.frontends.common.axes import positions
from oarlock.frontends.common.layout import of_rank
from oarlock.frontends.paddle.layout import as_nchw, channel_axis, from_nchw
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
        mean, variance = norms.batch_statistics(g, x, axis)
    return norms.batch_norm(g, x, axis, (mean, variance), *_parameters(op))


def _parameters(op: PaddleOp) -> tuple[Value | None, Value | None, float]:
    """The scale, the bias and epsilon."""
    return op.optional("scale"), op.optional("bias"), op.attr("epsilon", 1e-5)


@lowers("layer_norm", pir="layer_norm(x, scale, bias)")
def layer_norm(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    axis = check_axis(op.attr("begin_norm_axis", 1), x.rank)
    y = norms.layer_norm(g, x, axis, op.attr("epsilon", 1e-5))
    for slot, combine in (("scale", g.mul), ("bias", g.add)):
        if given := op.optional(slot):
            shape = [-1] if axis == x.rank - 1 else g.narrow(g.shape(x), 0, axis)
            y = combine(y, g.reshape(g.cast(given, x.dtype), shape))
    return y


@lowers("affine_channel", pir="affine_channel(x, scale, bias)")
def affine_channel(op: PaddleOp, g: Builder) -> Value:
    scale, bias = op.optional("scale"), op.optional("bias")
    return norms.channel_affine(g, op.input("x"), channel_axis(op), scale, bias)


@lowers("instance_norm", pir="instance_norm(x, scale, bias)")
def instance_norm(op: PaddleOp, g: Builder) -> Value:
    return norms.instance_norm(g, op.input("x"), *_parameters(op))


@lowers("group_norm", pir="group_norm(x, scale, bias)")
def group_norm(op: PaddleOp, g: Builder) -> Value:
    x, groups = as_nchw(op, g, op.input("x")), op.attr("groups")
    if groups < 1:
        raise op.unsupported("groups", groups)
    return from_nchw(op, g, norms.group_norm(g, x, groups, *_parameters(op)))


@lowers(pir="rms_norm(x, scale)")
def rms_norm(op: PaddleOp, g: Builder) -> Value:
    if len(op.operation.inputs) > 2:
        raise UnsupportedError("the fused form, with a residual or quantization, is not supported")
    x, shape, scale = op.input("x"), op.attr("normalized_shape"), op.optional("scale")
    scale = scale and g.reshape(g.cast(scale, x.dtype), shape)
    return norms.rms_norm(g, x, x.rank - len(shape), scale, op.attr("epsilon", 1e-5))


@lowers("lrn", ignores=["is_test"])
def local_response_norm(op: PaddleOp, g: Builder) -> Value:
    x, size = as_nchw(op, g, of_rank(op.input("x"), 4)), op.attr("n", 5)
    alpha = size * op.attr("alpha", 1e-4)  # Paddle's multiplies the sum of squares, not the mean.
    y = norms.local_response_norm(g, x, size, alpha, op.attr("beta", 0.75), op.attr("k", 2))
    return from_nchw(op, g, y)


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
    # A slot whose first number, its count of impressions, is zero stays all zeros.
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
