"""Activations, softmax and dropout."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.random import Random
from oarlock.core.ops.reduction import ArgReduce, Softmax
from oarlock.core.types import check_axis
from oarlock.frontends.common.axes import on_axis, positions
from oarlock.frontends.common.layout import per_channel
from oarlock.frontends.paddle.layout import channel_axis
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers

Activation = Callable[[PaddleOp, Builder, Value], Value]


def _activation(
    *legacy: str, pir: str = "", ignores: Sequence[str] = (), any_rank: bool = True
) -> Callable[[Activation], Activation]:
    """Register a function of x. `pir` lists names or signatures."""

    def register(function: Activation) -> Activation:
        @wraps(function)
        def rule(op: PaddleOp, g: Builder) -> Value:
            return function(op, g, op.input("x"))

        signatures = [name if "(" in name else f"{name}(x)" for name in pir.split()]
        lowers(*legacy, pir=signatures, ignores=ignores, any_rank=any_rank)(rule)
        return function

    return register


def _times(g: Builder, x: Value, factor: float) -> Value:
    return x if factor == 1 else g.mul(x, factor)


@_activation("relu", "sigmoid", "tanh", pir="relu sigmoid tanh")
def plain(op: PaddleOp, g: Builder, x: Value) -> Value:
    return g.apply(op.type, x)


@_activation("relu6", pir="relu6")
def relu6(op: PaddleOp, g: Builder, x: Value) -> Value:
    return g.apply("clip", x, parameters=(0, op.attr("threshold", 6)))


@_activation("brelu", pir="hardtanh")
def hardtanh(op: PaddleOp, g: Builder, x: Value) -> Value:
    return g.apply("clip", x, parameters=(op.attr("t_min", 0), op.attr("t_max", 24)))


@_activation("leaky_relu", pir="leaky_relu")
def leaky_relu(op: PaddleOp, g: Builder, x: Value) -> Value:
    return g.apply("leaky_relu", x, parameters=[op.attr(("alpha", "negative_slope"), 0.02)])


@_activation("prelu", pir="prelu(x,alpha)", ignores=["data_format"], any_rank=False)
def prelu(op: PaddleOp, g: Builder, x: Value) -> Value:
    slope = op.input("alpha")
    mode = op.choice("mode", {name: name for name in ("all", "channel", "element")}, "all")
    if mode == "all":
        slope = g.scalar(slope)
    elif mode == "channel":
        slope = per_channel(g, slope, x, channel_axis(op))
    else:
        slope = g.reshape(slope, g.narrow(g.shape(x), 0, 1))
    return g.apply("prelu", x, slope)


@_activation("rrelu", pir="rrelu", ignores=["fix_seed", "seed"])
def rrelu(op: PaddleOp, g: Builder, x: Value) -> Value:
    op.choice("is_test", {True: None})
    return g.apply("leaky_relu", x, parameters=[(op.attr("lower") + op.attr("upper")) / 2])


@_activation("elu", pir="elu")
def elu(op: PaddleOp, g: Builder, x: Value) -> Value:
    return g.apply("elu", x, parameters=[op.attr("alpha", 1)])


@_activation("selu", pir="selu")
def selu(op: PaddleOp, g: Builder, x: Value) -> Value:
    y = g.apply("elu", x, parameters=[op.attr("alpha", 1.6732632423543772)])
    return g.mul(y, op.attr("scale", 1.0507009873554805))


@_activation("celu", pir="celu")
def celu(op: PaddleOp, g: Builder, x: Value) -> Value:
    alpha = op.attr("alpha", 1)
    return g.where(g.apply("less", x, 0), g.mul(g.apply("expm1", g.div(x, alpha)), alpha), x)


@_activation("gelu", pir="gelu")
def gelu(op: PaddleOp, g: Builder, x: Value) -> Value:
    return g.apply("gelu_tanh" if op.attr("approximate", False) else "gelu", x)


@_activation("hard_sigmoid", pir="hardsigmoid")
def hard_sigmoid(op: PaddleOp, g: Builder, x: Value) -> Value:
    return g.apply("hard_sigmoid", x, parameters=(op.attr("slope", 0.2), op.attr("offset", 0.5)))


@_activation("hard_swish", pir="hardswish")
def hard_swish(op: PaddleOp, g: Builder, x: Value) -> Value:
    top, scale, offset = op.attr("threshold", 6), op.attr("scale", 6), op.attr("offset", 3)
    if (top, scale, offset) == (6, 6, 3):
        return g.apply("hard_swish", x)
    return g.div(g.mul(x, g.apply("clip", g.add(x, offset), parameters=(0, top))), scale)


@_activation("swish", "silu", pir="swish silu")
def swish(op: PaddleOp, g: Builder, x: Value) -> Value:
    return g.mul(x, g.apply("sigmoid", _times(g, x, op.attr("beta", 1))))


def _softplus(g: Builder, x: Value, beta: float, threshold: float) -> Value:
    scaled = _times(g, x, beta)
    y = g.apply("softplus", scaled)
    y = y if beta == 1 else g.div(y, beta)
    if threshold >= 20 and x.dtype.itemsize <= 4:  # From there on, the two sides round alike.
        return y
    return g.where(g.apply("greater", scaled, threshold), x, y)


@_activation("softplus", pir="softplus")
def softplus(op: PaddleOp, g: Builder, x: Value) -> Value:
    return _softplus(g, x, op.attr("beta", 1), op.attr("threshold", 20))


@_activation("mish", pir="mish")
def mish(op: PaddleOp, g: Builder, x: Value) -> Value:
    return g.mul(x, g.apply("tanh", _softplus(g, x, 1, op.attr(("threshold", "lambda"), 20))))


@_activation("soft_relu")
def soft_relu(op: PaddleOp, g: Builder, x: Value) -> Value:
    limit = op.attr("threshold", 40)
    return g.apply("softplus", g.apply("clip", x, parameters=(-limit, limit)))


@_activation("logsigmoid", pir="logsigmoid")
def log_sigmoid(op: PaddleOp, g: Builder, x: Value) -> Value:
    return g.apply("neg", g.apply("softplus", g.apply("neg", x)))


@_activation("softsign", pir="softsign")
def softsign(op: PaddleOp, g: Builder, x: Value) -> Value:
    return g.div(x, g.add(g.apply("abs", x), 1))


@_activation("stanh", pir="stanh")
def scaled_tanh(op: PaddleOp, g: Builder, x: Value) -> Value:
    return g.mul(g.apply("tanh", g.mul(x, op.attr("scale_a", 0.67))), op.attr("scale_b", 1.7159))


@_activation("tanh_shrink", pir="tanh_shrink")
def tanh_shrink(op: PaddleOp, g: Builder, x: Value) -> Value:
    return g.sub(x, g.apply("tanh", x))


@_activation("hard_shrink", pir="hardshrink")
def hard_shrink(op: PaddleOp, g: Builder, x: Value) -> Value:
    small = "less_equal" if op.predates(3, 1) else "less"
    return g.where(g.apply(small, g.apply("abs", x), op.attr("threshold", 0.5)), 0, x)


@_activation("softshrink", pir="softshrink")
def soft_shrink(op: PaddleOp, g: Builder, x: Value) -> Value:
    limit = op.attr(("lambda", "threshold"), 0.5)
    return g.sub(x, g.apply("clip", x, parameters=(-limit, limit)))


@_activation("thresholded_relu", pir="thresholded_relu")
def thresholded_relu(op: PaddleOp, g: Builder, x: Value) -> Value:
    return g.where(g.apply("greater", x, op.attr("threshold", 1)), x, op.attr("value", 0))


@_activation(
    "softmax", "log_softmax", pir="softmax log_softmax", ignores=["data_format", "is_test"]
)
def softmax(op: PaddleOp, g: Builder, x: Value) -> Value:
    axis, log = op.attr("axis", -1), op.type == "log_softmax"
    if x.type.dims:
        return g.emit(Softmax(check_axis(axis, x.rank), log), x)
    shape = g.shape(x)  # The rank is 0, or dynamic.
    size = g.gather(shape, g.ints([axis])) if x.type.dims is None else g.ints([1])
    if axis == -1:
        rows = g.reshape(x, [-1, size])
    else:
        rows = g.reshape(x, [g.reduce("prod", g.narrow(shape, 0, 0, axis)), size, -1])
    return g.reshape(g.emit(Softmax(1, log), rows), shape, zero_copies=False)


@_activation("gumbel_softmax", pir="gumbel_softmax", any_rank=False)
def gumbel_softmax(op: PaddleOp, g: Builder, x: Value) -> Value:
    axis = check_axis(op.attr("axis", -1), x.rank)
    noise = g.emit(Random("uniform", x.dtype), g.shape(x))
    noise = g.add(g.mul(noise, 1 - 1e-5), 1e-5)
    logits = g.sub(x, g.apply("log", g.apply("neg", g.apply("log", noise))))
    y = g.emit(Softmax(axis), g.div(logits, op.attr("temperature", 1)))
    if not op.attr("hard", False):
        return y
    classes = on_axis(g, positions(g, g.dim(x, axis)), axis, x.rank)
    winner = g.emit(ArgReduce("max", axis, keepdims=True), y)
    return g.cast(g.apply("equal", classes, winner), x.dtype)


@_activation("dropout", pir="dropout(x,seed,p)", ignores=["seed", "fix_seed", "is_test"])
def dropout(op: PaddleOp, g: Builder, x: Value) -> Value:
    rate = op.number("dropout_prob", "p", default=0.5)
    if op.is_pir and rate:  # Paddle's predictor sets is_test on every legacy op.
        op.choice("is_test", {True: None})
    factors = {"downgrade_in_infer": 1 - rate, "upscale_in_train": 1}
    mode = "mode" if op.is_pir else "dropout_implementation"
    return _times(g, x, op.choice(mode, factors, "downgrade_in_infer"))


@_activation(pir="swiglu(x,y)", any_rank=False)
def swiglu(op: PaddleOp, g: Builder, x: Value) -> Value:
    gate = op.optional("y")
    if gate is None:
        half = g.div(g.dim(x, -1), 2)
        x, gate = g.narrow(x, -1, 0, half), g.narrow(x, -1, half)
    return g.mul(g.mul(x, g.apply("sigmoid", x)), gate)
