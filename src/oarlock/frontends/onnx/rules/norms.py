"""Normalization."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.reduction import LayerNorm
from oarlock.core.types import check_axis
from oarlock.formats.onnx.tensors import element_dtype
from oarlock.frontends.onnx.dtypes import held_as
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx
from oarlock.frontends.paddle.layout import per_channel, spatial_sizes
from oarlock.frontends.paddle.rules.norm import local_power


@lowers_onnx("BatchNormalization", ignores=["momentum"])
def batch_norm(node: NodeReader, g: Builder) -> list[Value]:
    x = node.input()
    scale, bias, mean, variance = (g.cast(v, x.dtype) for v in node.inputs()[1:])
    running = []
    if node.attr("training_mode", 0):
        others, momentum = [0, *range(2, x.rank)], node.attr("momentum")
        own_mean = g.reduce("mean", x, others)
        centered = g.sub(x, per_channel(g, own_mean, x, 1))
        own_variance = g.reduce("mean", g.mul(centered, centered), others)
        for old, own in (mean, own_mean), (variance, own_variance):
            running.append(g.add(g.mul(old, momentum), g.mul(own, 1 - momentum)))
        mean, variance = own_mean, own_variance
    factor = g.div(scale, g.apply("sqrt", g.add(variance, node.attr("epsilon"))))
    shift = g.sub(bias, g.mul(mean, factor))
    if node.attr("spatial", 1) or factor.rank == 1:
        factor, shift = (per_channel(g, v, x, min(1, x.rank - 1)) for v in (factor, shift))
    return [g.add(g.mul(x, factor), shift), *running]


def _per_channel_affine(node: NodeReader, g: Builder, y: Value) -> Value:
    scale, bias = (per_channel(g, v, y, 1) for v in node.inputs()[1:])
    return g.add(g.mul(y, scale), bias)


@lowers_onnx("InstanceNormalization")
def instance_norm(node: NodeReader, g: Builder) -> Value:
    return _per_channel_affine(node, g, g.emit(LayerNorm(2, node.attr("epsilon")), node.input()))


@lowers_onnx("GroupNormalization")
def group_norm(node: NodeReader, g: Builder) -> Value:
    x, groups = node.input(), node.attr("num_groups")
    if groups < 1:
        raise node.unsupported("num_groups")
    grouped = g.reshape(x, [0, groups, g.div(g.dim(x, 1), groups), spatial_sizes(g, x)])
    y = g.emit(LayerNorm(2, node.attr("epsilon")), grouped)
    if node.version < 21:  # Then it had a scale for each group.
        return g.reshape(_per_channel_affine(node, g, y), g.shape(x))
    return _per_channel_affine(node, g, g.reshape(y, g.shape(x)))


@lowers_onnx("LayerNormalization")
def layer_norm(node: NodeReader, g: Builder) -> list[Value]:
    x, bias, epsilon = node.input(), node.optional(2), node.attr("epsilon")
    axis = check_axis(node.attr("axis"), x.rank)
    # Statistics are worked out in float32 or better, whatever this asks for.
    statistics = held_as(element_dtype(node.attr("stash_type")))
    y = g.mul(g.emit(LayerNorm(axis, epsilon), x), node.input(1))
    y = g.add(y, bias) if bias else y
    if not (node.wants(1) or node.wants(2)):
        return [y]
    mean = g.reduce("mean", x, range(axis, x.rank), keepdims=True)
    centered = g.sub(x, mean)
    variance = g.reduce("mean", g.mul(centered, centered), range(axis, x.rank), keepdims=True)
    inverse = g.div(1, g.apply("sqrt", g.add(variance, epsilon)))
    return [y, g.cast(mean, statistics), g.cast(inverse, statistics)]


@lowers_onnx("RMSNormalization")
def rms_norm(node: NodeReader, g: Builder) -> Value:
    x, scale = node.inputs()
    axes = range(check_axis(node.attr("axis"), x.rank), x.rank)
    power = g.reduce("mean", g.mul(x, x), axes, keepdims=True)
    y = g.div(x, g.apply("sqrt", g.add(power, node.attr("epsilon"))))
    return g.mul(g.cast(y, scale.dtype), scale)


@lowers_onnx("LpNormalization")
def lp_norm(node: NodeReader, g: Builder) -> Value:
    x, is_squared = node.input(), node.choice("p", {1: False, 2: True})
    terms = g.mul(x, x) if is_squared else g.apply("abs", x)
    total = g.reduce("sum", terms, [node.attr("axis")], keepdims=True)
    norm = g.apply("sqrt", total) if is_squared else total
    return g.where(g.apply("equal", norm, 0), 0, g.div(x, norm))


@lowers_onnx("LRN")
def local_response_norm(node: NodeReader, g: Builder) -> Value:
    x, size = node.input(), node.attr("size")
    energy = g.add(g.mul(local_power(g, x, size), node.attr("alpha")), node.attr("bias"))
    return g.mul(x, g.apply("pow", energy, -node.attr("beta")))
