"""Normalisation."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.reduction import LayerNorm
from oarlock.core.types import check_axis
from oarlock.lower.layout import channel_axis, per_channel
from oarlock.lower.op import PaddleOp
from oarlock.lower.registry import lowers


@lowers(
    "batch_norm",
    "sync_batch_norm",
    pir=[f"{name}(x, mean, variance, scale, bias)" for name in ("batch_norm", "sync_batch_norm_")],
    ignores=["MomentumTensor"],
)
def batch_norm(op: PaddleOp, g: Builder) -> Value:
    x, mean, variance = op.input("x"), op.input("mean"), op.input("variance")
    axis = channel_axis(op) % x.rank if x.rank > 1 else 0
    # Paddle's predictor sets is_test on every legacy op.
    training = op.attr("trainable_statistics", False) or (op.is_pir and not op.attr("is_test"))
    if training and not op.attr("use_global_stats", False):
        others = [i for i in range(x.rank) if i != axis]
        mean = g.reduce("mean", x, others)
        centred = g.sub(x, per_channel(g, mean, x, axis))
        variance = g.reduce("mean", g.mul(centred, centred), others)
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
