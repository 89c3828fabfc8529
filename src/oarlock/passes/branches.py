"""Structural re-parameterization: merge convolutions that read one image and are added up.

RepVGG, MobileOne and PP-LCNetV3 train with such branches, and are often exported with them.
"""

from __future__ import annotations

import numpy as np

from oarlock.core.graph import Graph, Node, Value, constant
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.elementwise import Elementwise
from oarlock.core.types import FLOAT32, Array
from oarlock.passes.affine import as_affine, conv_weights
from oarlock.passes.rewrite import Rewriter, rewrite


def merge_branches(graph: Graph) -> None:
    rewrite(graph, _merged)


def _merged(node: Node, g: Rewriter) -> Value | None:
    if node.op != Elementwise("add"):
        return None
    for first, second in (node.inputs, node.inputs[::-1]):
        conv = g.sole_producer(first)
        if conv is None or not isinstance(conv.op, Conv) or not (own := conv_weights(conv)):
            continue
        other = _as_conv(second, conv, g) or _as_scaling(second, conv, g)
        if other is not None:
            g.origin = conv.origin
            weight, bias = constant(own[0] + other[0], conv.inputs[1].name), own[1] + other[1]
            return g.emit(conv.op, conv.inputs[0], weight, g.constant(bias, FLOAT32))
    return None


def _as_conv(term: Value, like: Node, g: Rewriter) -> tuple[Array, Array] | None:
    """If `term` is a convolution of the same image: its weight and bias, in the shape of `like`."""
    branch = g.sole_producer(term)
    if branch is None or not isinstance(branch.op, Conv) or not isinstance(like.op, Conv):
        return None
    small, large, weights = branch.op, like.op, conv_weights(branch)
    shape = like.inputs[1].shape
    if (
        weights is None
        or branch.inputs[0] is not like.inputs[0]
        or weights[0].shape[:2] != shape[:2]
    ):
        return None
    if (small.strides, small.groups) != (large.strides, large.groups):
        return None
    if max(weights[0].shape[2:]) > 1 and small.dilations != large.dilations:
        return None
    placed = _placed(weights[0], small, like)
    return None if placed is None else (placed, weights[1])


def _as_scaling(term: Value, like: Node, g: Rewriter) -> tuple[Array, Array] | None:
    """As `_as_conv`, if `term` is the image itself with a per-channel scale and shift."""
    assert isinstance(like.op, Conv)
    filters, depth, *window = like.inputs[1].shape
    if not filters or not depth or filters != depth * like.op.groups or max(like.op.strides) > 1:
        return None
    scale, shift = np.ones(filters), np.zeros(filters)
    while term is not like.inputs[0]:
        if not (step := as_affine(g.sole_producer(term), 1)):
            return None
        term, scale, shift = step.x, scale * step.scale, scale * step.shift + shift
    weight = np.zeros((filters, depth), FLOAT32)
    weight[np.arange(filters), np.arange(filters) % depth] = scale
    ones = (1,) * len(window)
    placed = _placed(
        weight.reshape(filters, depth, *ones), Conv(ones, ((0, 0),) * len(ones), ones), like
    )
    return None if placed is None else (placed, shift)


def _placed(weight: Array, small: Conv, like: Node) -> Array | None:
    """Zero-pad a smaller filter to the window of `like`, if it then reads the same pixels."""
    large = like.op
    assert isinstance(large, Conv)
    if small.pads is None or large.pads is None:
        return None
    margins = []
    for axis, dilation in enumerate(large.dilations):
        before, after = (a - b for a, b in zip(large.pads[axis], small.pads[axis]))
        spare = (like.inputs[1].shape[2 + axis] or 0) - weight.shape[2 + axis]
        if min(before, after) < 0 or before % dilation or before + after != spare * dilation:
            return None
        margins.append((before // dilation, after // dilation))
    return np.pad(weight, [(0, 0), (0, 0), *margins])
