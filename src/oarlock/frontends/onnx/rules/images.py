"""Ops that lay an image out anew: cropping it, filling it from windows, or making its grid."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import ScatterElements
from oarlock.core.types import INT64, check_axes
from oarlock.frontends.common.axes import element, length, on_axis, positions, sizes
from oarlock.frontends.common.layout import affine_grid, of_rank, spatial_sizes
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx
from oarlock.frontends.onnx.windows import read_window


@lowers_onnx("AffineGrid")
def grid(node: NodeReader, g: Builder) -> Value:
    theta, shape = of_rank(node.input(), 3), g.ints(node.input(1))
    space = [element(g, shape, axis) for axis in range(2, length(shape))]
    return affine_grid(g, theta, space, bool(node.attr("align_corners")))


@lowers_onnx("CenterCropPad")
def center(node: NodeReader, g: Builder) -> Value:
    x, wanted = node.input(), g.ints(node.input(1))
    amounts = {}
    for index, axis in enumerate(check_axes(node.attr("axes", range(x.rank)), x.rank)):
        gain = g.sub(element(g, wanted, index), g.dim(x, axis))
        amounts[axis] = g.div(gain, 2), g.sub(gain, g.div(gain, 2))
    return g.pad(x, amounts)


@lowers_onnx("MaxUnpool")
def max_unpool(node: NodeReader, g: Builder) -> Value:
    x, indices, window = node.input(0), node.input(1), read_window(node)
    rest = g.ints([size - sum(pads) for size, pads in zip(window.sizes, window.pads)])
    space = g.add(g.mul(g.sub(spatial_sizes(g, x), 1), g.ints(window.strides)), rest)
    shape = node.optional(2) or g.ints([sizes(g, x, (0, 1)), space])
    zeros = g.full(g.reduce("prod", shape, [0], keepdims=True), 0, x.dtype)
    filled = g.emit(ScatterElements(0, "set"), zeros, g.flatten(indices), g.flatten(x))
    return g.reshape(filled, shape, zero_copies=False)


@lowers_onnx("Col2Im")
def add_up_windows(node: NodeReader, g: Builder) -> Value:
    x, space, window = of_rank(node.input(), 3), node.input(1), node.input(2)
    axes = length(space)
    strides, gaps = (node.attr(name) or (1,) * axes for name in ("strides", "dilations"))
    pads = node.attr("pads") or (0,) * 2 * axes
    whole = g.add(space, g.add(g.ints(pads[:axes]), g.ints(pads[axes:])))
    places = g.constant(0, INT64)  # in the padded image, as [*taps, *windows]
    for axis, (stride, gap) in enumerate(zip(strides, gaps, strict=True)):
        size, taps = element(g, whole, axis), element(g, window, axis)
        count = g.add(g.div(g.sub(size, g.add(g.mul(g.sub(taps, 1), gap), 1)), stride), 1)
        inner = on_axis(g, g.mul(positions(g, taps), gap), axis, 2 * axes)
        outer = on_axis(g, g.mul(positions(g, count), stride), axes + axis, 2 * axes)
        places = g.add(g.mul(places, size), g.add(inner, outer))
    leading = g.ints([g.dim(x, 0), g.div(g.dim(x, 1), g.reduce("prod", window, [0], True))])
    flat = g.ints([leading, g.shape(places := g.flatten(places))])
    zeros = g.full([leading, g.reduce("prod", whole, [0])], 0, x.dtype)
    sums = g.emit(
        ScatterElements(2, "add"), zeros, g.expand(places, flat), g.reshape(x, flat, False)
    )
    cuts = {2 + axis: (-pads[axis], -pads[axes + axis]) for axis in range(axes)}
    return g.pad(g.reshape(sums, [leading, whole], zero_copies=False), cuts)
