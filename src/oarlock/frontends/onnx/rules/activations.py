"""Activations, softmax and dropout."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.reduction import ArgReduce, Softmax
from oarlock.core.types import BOOL, FLOAT64, check_axis
from oarlock.errors import UnsupportedError
from oarlock.frontends.common.axes import extent, on_axis, positions
from oarlock.frontends.common.checks import require
from oarlock.frontends.onnx.contrib import microsoft
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx

_PARAMETERS = {
    "Elu": ("elu", ["alpha"]),
    "HardSigmoid": ("hard_sigmoid", ["alpha", "beta"]),
    "LeakyRelu": ("leaky_relu", ["alpha"]),
}


@lowers_onnx(*_PARAMETERS)
def with_parameters(node: NodeReader, g: Builder) -> Value:
    function, names = _PARAMETERS[node.type]
    return g.apply(function, node.input(), parameters=list(map(node.attr, names)))


@lowers_onnx("PRelu")
def prelu(node: NodeReader, g: Builder) -> Value:
    x, slope = node.inputs()
    if x.dtype.kind == "f":
        return g.apply("prelu", x, slope)
    return g.where(g.apply("less", x, 0), g.mul(x, slope), x)


@lowers_onnx("Selu")
def selu(node: NodeReader, g: Builder) -> Value:
    return g.mul(g.apply("elu", node.input(), parameters=[node.attr("alpha")]), node.attr("gamma"))


@lowers_onnx("Celu")
def celu(node: NodeReader, g: Builder) -> Value:
    x, alpha = node.input(), node.attr("alpha")
    return g.where(g.apply("less", x, 0), g.mul(g.apply("expm1", g.div(x, alpha)), alpha), x)


def _gated(node: NodeReader, g: Builder, gate: Value) -> Value:
    return g.mul(gate, node.input(1)) if node.type.endswith("GLU") else gate


@lowers_onnx("Gelu", "GeGLU")
def gelu(node: NodeReader, g: Builder) -> Value:
    function = node.choice("approximate", {"none": "gelu", "tanh": "gelu_tanh"})
    return _gated(node, g, g.apply(function, node.input()))


@lowers_onnx("Mish")
def mish(node: NodeReader, g: Builder) -> Value:
    x = node.input()
    return g.mul(x, g.apply("tanh", g.apply("softplus", x)))


@lowers_onnx("Swish", "SwiGLU", *microsoft("QuickGelu"))
def swish(node: NodeReader, g: Builder) -> Value:
    x = node.input()
    return _gated(node, g, g.mul(x, g.apply("sigmoid", g.mul(x, node.attr("alpha")))))


@lowers_onnx("Softsign")
def softsign(node: NodeReader, g: Builder) -> Value:
    x = node.input()
    return g.div(x, g.add(g.apply("abs", x), 1))


@lowers_onnx("ThresholdedRelu")
def thresholded_relu(node: NodeReader, g: Builder) -> Value:
    x = node.input()
    return g.where(g.apply("greater", x, node.attr("alpha")), x, 0)


@lowers_onnx("Shrink")
def shrink(node: NodeReader, g: Builder) -> Value:
    given, limit, bias = node.input(), node.attr("lambd"), node.attr("bias")
    x = given if given.dtype.kind == "f" else g.cast(given, FLOAT64)
    above = g.where(g.apply("greater", x, limit), g.sub(x, bias), 0)
    return g.cast(g.where(g.apply("less", x, -limit), g.add(x, bias), above), given.dtype)


def log_softmax(g: Builder, x: Value, axis: int) -> Value:
    """The largest term, 1, stays out of the sum: the standard wants results near 0 precise too."""
    if x.shape[axis] == 0:
        return x
    shifted = g.sub(x, g.reduce("max", x, [axis], keepdims=True))
    is_largest = g.apply("equal", shifted, 0)
    smaller = g.reduce("sum", g.where(is_largest, 0, g.apply("exp", shifted)), [axis], True)
    ties = g.sub(g.reduce("sum", g.cast(is_largest, x.dtype), [axis], keepdims=True), 1)
    return g.sub(shifted, g.apply("log1p", g.add(smaller, ties)))


@lowers_onnx("Softmax", "LogSoftmax", "Hardmax")
def softmax(node: NodeReader, g: Builder) -> Value:
    return normalized(g, node.type, node.input(), node.attr("axis"), node.version)


def normalized(g: Builder, kind: str, x: Value, axis: int, opset: int) -> Value:
    def along_axis(x: Value, axis: int) -> Value:
        if kind != "Hardmax":
            return g.emit(Softmax(axis), x) if kind == "Softmax" else log_softmax(g, x, axis)
        places = on_axis(g, positions(g, g.dim(x, axis)), axis, x.rank)
        winner = g.emit(ArgReduce("max", axis, keepdims=True), x)
        return g.cast(g.apply("equal", places, winner), x.dtype)

    axis = check_axis(axis, x.rank)
    if opset >= 13 or all(size == 1 for size in x.shape[axis + 1 :]):
        return along_axis(x, axis)
    # Before opset 13, that axis and all later ones count as one.
    rows = g.reshape(x, [extent(g, x, range(axis)), extent(g, x, range(axis, x.rank))], False)
    return g.reshape(along_axis(rows, 1), g.shape(x), zero_copies=False)


@lowers_onnx("Dropout", ignores=["ratio", "seed"])
def dropout(node: NodeReader, g: Builder) -> list[Value]:
    x, ratio, is_training = node.input(), node.optional(1), node.optional(2)
    if is_training:
        drops = g.apply("not_equal", ratio, 0) if ratio else g.constant(True)
        drops = g.apply("and", is_training, drops)
        message = "training_mode is not supported"
        if drops.constant is not None and drops.constant.any():
            raise UnsupportedError(message)
        if is_training.constant is None or is_training.constant.any():
            x = require(g, x, g.apply("not", drops), message)
    return [x, g.full(g.shape(x), 1, BOOL if node.version >= 10 else x.dtype)]
