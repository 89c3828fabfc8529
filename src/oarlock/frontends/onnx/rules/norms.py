"""Normalization."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import DType, check_axis
from oarlock.formats.onnx.tensors import element_dtype
from oarlock.frontends.common import norms
from oarlock.frontends.onnx.dtypes import held_as
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx


def _stash_type(node: NodeReader) -> DType:
    """The precision that the node asks for its statistics. Before opset 21, group norm has none."""
    dtype = held_as(element_dtype(node.attr("stash_type", 1)))
    if dtype.kind != "f":
        raise node.unsupported("stash_type")
    return dtype


@lowers_onnx("BatchNormalization", ignores=["momentum"])
def batch_norm(node: NodeReader, g: Builder) -> list[Value]:
    x = node.input()
    scale, bias, mean, variance = (g.cast(v, x.dtype) for v in node.inputs()[1:])
    statistics, axis, running = (mean, variance), min(1, x.rank - 1), []
    if node.attr("training_mode", 0):
        statistics, momentum = norms.batch_statistics(g, x, axis), node.attr("momentum")
        for old, new in zip((mean, variance), statistics):
            running.append(g.add(g.mul(old, momentum), g.mul(new, 1 - momentum)))
    by_channel = node.attr("spatial", 1) or scale.rank == 1
    epsilon = node.attr("epsilon")
    y = norms.batch_norm(g, x, axis if by_channel else None, statistics, scale, bias, epsilon)
    return [y, *running]


@lowers_onnx("InstanceNormalization")
def instance_norm(node: NodeReader, g: Builder) -> Value:
    x, scale, bias = node.inputs()
    return norms.instance_norm(g, x, scale, bias, node.attr("epsilon"))


@lowers_onnx("GroupNormalization")
def group_norm(node: NodeReader, g: Builder) -> Value:
    (x, scale, bias), groups = node.inputs(), node.attr("num_groups")
    if groups < 1:
        raise node.unsupported("num_groups")
    epsilon, precision = node.attr("epsilon"), _stash_type(node)
    return norms.group_norm(g, x, groups, scale, bias, epsilon, precision, node.version < 21)


@lowers_onnx("LayerNormalization")
def layer_norm(node: NodeReader, g: Builder) -> list[Value]:
    x, bias, epsilon = node.input(), node.optional(2), node.attr("epsilon")
    axis, precision = check_axis(node.attr("axis"), x.rank), _stash_type(node)
    y = g.mul(norms.layer_norm(g, x, axis, epsilon, precision), node.input(1))
    y = g.add(y, bias) if bias else y
    if not (node.wants(1) or node.wants(2)):
        return [y]
    mean, variance = norms.moments(g, x, range(axis, x.rank), precision)
    inverse = g.div(1, g.apply("sqrt", g.add(variance, epsilon)))
    return [y, g.cast(mean, precision), g.cast(inverse, precision)]


@lowers_onnx("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(node: NodeReader, g: Builder) -> Value:
    x, scale = node.inputs()
    axis = check_axis(node.attr("axis"), x.rank)
    return norms.rms_norm(g, x, axis, scale, node.attr("epsilon"), _stash_type(node))


@lowers_onnx("MeanVarianceNormalization")
def standardize(node: NodeReader, g: Builder) -> Value:
    x = node.input()
    mean, variance = norms.moments(g, x, node.attr("axes") or range(x.rank))
    return g.div(g.sub(x, mean), g.add(g.apply("sqrt", variance), node.attr("epsilon", 1e-9)))


@lowers_onnx("LpNormalization")
def lp_norm(node: NodeReader, g: Builder) -> Value:
    x, is_squared = node.input(), node.choice("p", {1: False, 2: True})
    terms = g.mul(x, x) if is_squared else g.apply("abs", x)
    total = g.reduce("sum", terms, [node.attr("axis")], keepdims=True)
    norm = g.apply("sqrt", total) if is_squared else total
    return g.where(g.apply("equal", norm, 0), 0, g.div(x, norm))


@lowers_onnx("LRN")
def local_response_norm(node: NodeReader, g: Builder) -> Value:
    size, alpha, beta, bias = map(node.attr, ("size", "alpha", "beta", "bias"))
    return norms.local_response_norm(g, node.input(), size, alpha, beta, bias)
