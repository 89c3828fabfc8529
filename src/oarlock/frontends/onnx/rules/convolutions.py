"""Convolutions: plain, transposed and deformable."""

from __future__ import annotations

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.conv import Conv, ConvTranspose, Pads
from oarlock.core.ops.slicing import Pad
from oarlock.errors import UnsupportedError
from oarlock.frontends.common.axes import sizes
from oarlock.frontends.common.deformable import deformable_convolution
from oarlock.frontends.common.layout import of_rank, per_channel, spatial_sizes
from oarlock.frontends.onnx.dtypes import unrounded
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx
from oarlock.frontends.onnx.windows import known_pads, read_window


def convolved(node: NodeReader, g: Builder, x: Value, weight: Value, bias: Value | None) -> Value:
    window = read_window(node, weight)
    amounts = window.amounts(g, x)
    pads = known_pads(amounts)
    if pads is None and window.same == "SAME_LOWER":
        x, pads = g.pad(x, dict(enumerate(amounts, 2))), ((0, 0),) * len(amounts)
    conv = Conv(window.strides, pads, window.dilations, node.attr("group"))
    return g.emit(conv, x, weight, *filter(None, [bias]))


@lowers_onnx("Conv")
def conv(node: NodeReader, g: Builder) -> Value:
    return convolved(node, g, unrounded(node.input()), unrounded(node.input(1)), node.optional(2))


@lowers_onnx("CausalConvWithState")
def causal_conv(node: NodeReader, g: Builder) -> list[Value]:
    x, weight, dilation = of_rank(node.input(0), 3), node.input(1), node.attr("dilation", 1)
    if (channels := weight.shape[0]) is None:
        raise UnsupportedError("the number of channels is unknown before the run")
    held = g.mul(g.sub(g.dim(weight, 2), 1), dilation)
    past = node.optional(3) or g.full([sizes(g, x, (0, 1)), held], 0, x.dtype)
    # One more sample, whose result is dropped, keeps the window inside where x is empty.
    signal, depthwise = g.concat([past, x], 2), Conv((1,), ((0, 1),), (dilation,), channels)
    y = g.narrow(g.emit(depthwise, signal, weight, *filter(None, [node.optional(2)])), 2, 0, -1)
    if node.word("activation", "none silu swish") != "none":
        y = g.mul(y, g.apply("sigmoid", y))
    return [y, g.narrow(signal, 2, g.dim(x, 2))]


@lowers_onnx("ConvTranspose")
def conv_transpose(node: NodeReader, g: Builder) -> Value:
    x, weight, bias = unrounded(node.input()), unrounded(node.input(1)), node.optional(2)
    window = read_window(node, weight)
    axes = len(window.sizes)
    extra, wanted = node.attr("output_padding") or (0,) * axes, node.attr("output_shape")
    plain = ConvTranspose(window.strides, window.pads, window.dilations, extra, node.attr("group"))
    if not wanted and window.same is None:
        return g.emit(plain, x, weight, *filter(None, [bias]))
    uncut = _with_pads(plain, ((0, 0),) * axes)
    if wanted:
        full = g.mul(g.sub(spatial_sizes(g, x), 1), g.ints(window.strides))
        excess = g.sub(
            g.add(full, g.ints(np.add(window.extents, extra).tolist())), g.ints(wanted[-axes:])
        )
    else:
        excess = g.ints((np.add(window.extents, extra) - window.strides).tolist())
    cut = g.apply("max", excess, 0)
    before = g.div(cut if window.same == "SAME_UPPER" else g.add(cut, 1), 2)
    after = g.sub(excess, before)  # Below 0, the result grows at its end.
    if before.constant is not None and after.constant is not None and after.constant.min() >= 0:
        pads = tuple(zip(before.constant.tolist(), after.constant.tolist()))
        return g.emit(_with_pads(plain, pads), x, weight, *filter(None, [bias]))
    amounts = g.apply("neg", g.ints([0, 0, before, 0, 0, after]))
    y = g.emit(Pad(), g.emit(uncut, x, weight), amounts, g.constant(0, x.dtype))
    return g.add(y, per_channel(g, bias, y, 1)) if bias else y


def _with_pads(op: ConvTranspose, pads: Pads) -> ConvTranspose:
    return ConvTranspose(op.strides, pads, op.dilations, op.output_padding, op.groups)


@lowers_onnx("DeformConv")
def deformable_conv(node: NodeReader, g: Builder) -> Value:
    x, weight, offset = (node.input(index) for index in range(3))
    if x.rank != 4:
        raise UnsupportedError(f"only images are supported, not {x.type}")
    window, bias, mask = read_window(node, weight), node.optional(3), node.optional(4)
    regular = Conv(window.strides, window.pads, window.dilations, node.attr("group"))
    groups = node.attr("offset_group")
    return deformable_convolution(
        g, regular, groups, x, offset, mask, weight, *filter(None, [bias])
    )
