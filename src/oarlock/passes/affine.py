"""Fold batch norm, scales and biases into the weights of the op before or after them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oarlock.core import pages
from oarlock.core.graph import Graph, Node, Value, constant
from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.core.ops.elementwise import Cast, Elementwise
from oarlock.core.ops.integer import IntegerConv, IntegerMatMul
from oarlock.core.ops.matmul import MatMul
from oarlock.core.types import FLOAT32, Array
from oarlock.passes.rewrite import Rewriter, rewrite


class Affine(NamedTuple):
    """x * scale + shift, with one float64 scale and shift for each channel."""

    x: Value
    scale: Array
    shift: Array


def fold_affine_chains(graph: Graph) -> None:
    if any(isinstance(node.op, IntegerConv | IntegerMatMul) for node in graph.walk()):
        rewrite(graph, _fold_into_rescaling)
    rewrite(graph, _fold_backward)
    rewrite(graph, _fold_forward)


def as_affine(node: Node | None, axis: int) -> Affine | None:
    """The node as an `Affine`, if it is arithmetic with a constant that varies only on `axis`."""
    match node:
        case Node(Elementwise("add" | "sub" | "mul" | "div" as function), [x, y]):
            pass
        case _:
            return None
    if function in ("add", "mul") and x.constant is not None:
        x, y = y, x
    dims, array = x.type.dims, y.constant
    if array is None or x.dtype != FLOAT32 or dims is None or max(array.ndim, 2) > len(dims):
        return None
    channels, along = dims[axis], ((1,) * (len(dims) - array.ndim) + array.shape)[axis]
    if not channels or array.size != along or along not in (1, channels):
        return None
    factor = np.empty(channels)
    factor[:] = array.ravel()
    if not np.isfinite(factor).all() or (function == "div" and not factor.all()):
        return None
    if function in ("add", "sub"):
        return Affine(x, np.ones(channels), factor if function == "add" else -factor)
    return Affine(x, factor if function == "mul" else 1 / factor, np.zeros(channels))


def conv_weights(node: Node) -> tuple[Array, Array] | None:
    arrays = [value.constant for value in node.inputs[1:] if value.constant is not None]
    if len(arrays) < len(node.inputs) - 1 or node.output.dtype != FLOAT32:
        return None
    return arrays[0], arrays[1] if arrays[1:] else np.zeros(node.output.shape[1] or 0)


def _scaled(weight: Array, scale: Array, axis: int, groups: int) -> Array:
    """Scales along axis 0, or along axis 1 with each group of axis 0 taking its own part."""
    if (scale == 1).all():
        return weight
    grouped = weight.reshape(groups, weight.shape[0] // groups, weight.shape[1], -1)
    factors = scale.astype(FLOAT32).reshape((groups, 1, -1, 1) if axis else (groups, -1, 1, 1))
    return _product(grouped, factors).reshape(weight.shape)


def _product(weight: Array, factors: Array) -> Array:
    scaled = pages.transient(weight.shape, np.result_type(weight, factors))
    np.multiply(weight, factors, out=scaled)
    pages.release(weight)
    return scaled


def _rebuilt(conv: Node, x: Value, weight: Array, bias: Array, g: Rewriter) -> Value:
    g.origin = conv.origin
    biases = [g.constant(bias, FLOAT32)] if bias.any() else []
    return g.emit(conv.op, x, constant(weight, conv.inputs[1].name), *biases)


def _fold_into_rescaling(node: Node, g: Rewriter) -> Value | None:
    """Merge the scales and shifts after an integer layer into one of each."""
    for axis, layer in (1, IntegerConv), (-1, IntegerMatMul):
        if not (affine := as_affine(node, axis)):
            continue
        x, scale, shift = affine
        length = 1
        while length < 3 and (earlier := as_affine(g.sole_producer(x), axis)):
            x, scale, shift = earlier.x, scale * earlier.scale, scale * earlier.shift + shift
            length += 1
        sums = (
            x.producer.inputs[0].producer if x.producer and x.producer.op == Cast(FLOAT32) else None
        )
        if length > 1 and sums and isinstance(sums.op, layer):
            shape = (-1, *(1,) * (x.rank - 1 - axis % x.rank))
            y = g.mul(x, g.constant(scale.reshape(shape), FLOAT32))
            return g.add(y, g.constant(shift.reshape(shape), FLOAT32)) if shift.any() else y
    return None


def _fold_backward(node: Node, g: Rewriter) -> Value | None:
    """Fold a scale or shift into the convolution or matmul before it."""
    if not isinstance(node.op, Elementwise):
        return None
    for operand in node.inputs:
        source = g.sole_producer(operand)
        if source and isinstance(source.op, Conv | ConvTranspose):
            affine, weights = as_affine(node, 1), conv_weights(source)
            if affine and weights:
                axis = 0 if isinstance(source.op, Conv) else 1
                weight = _scaled(weights[0], affine.scale, axis, source.op.groups)
                bias = weights[1] * affine.scale + affine.shift
                return _rebuilt(source, source.inputs[0], weight, bias, g)
        elif source and isinstance(source.op, MatMul | Elementwise):
            return _fold_into_matmul(node, source, g)
    return None


def _fold_into_matmul(node: Node, source: Node, g: Rewriter) -> Value | None:
    """(a @ b + bias) * scale + shift, where the bias may be missing."""
    candidates = [source, *map(g.sole_producer, source.inputs)]
    matmul = next((n for n in candidates if n and isinstance(n.op, MatMul)), None)
    matrix = matmul.inputs[1].constant if matmul else None
    if matmul is None or matrix is None or not (last := as_affine(node, -1)):
        return None
    scale, shift = last.scale, last.shift
    if matmul is not source:
        if not (first := as_affine(source, -1)):
            return None
        scale, shift = scale * first.scale, scale * first.shift + shift
    elif (scale == 1).all():
        return None
    g.origin = matmul.origin
    scaled = matrix if (scale == 1).all() else _product(matrix, scale.astype(FLOAT32))
    y = g.matmul(matmul.inputs[0], constant(scaled, matmul.inputs[1].name))
    return g.add(y, g.constant(shift, FLOAT32)) if shift.any() else y


def _fold_forward(node: Node, g: Rewriter) -> Value | None:
    """Fold scales and shifts into the convolution after them."""
    conv = node.op
    if not isinstance(conv, Conv) or not (weights := conv_weights(node)):
        return None
    affine = as_affine(g.sole_producer(node.inputs[0]), 1)
    if affine is None:
        return None
    x, scale, shift = affine
    while earlier := as_affine(g.sole_producer(x), 1):
        x, scale, shift = earlier.x, scale * earlier.scale, scale * earlier.shift + shift
    weight, bias = weights
    if shift.any() and (conv.pads is None or np.any(conv.pads)):
        # The padding is not shifted, so the shift has to stay outside the conv.
        if (scale == 1).all() or np.abs(scale).min() < 1e-6:
            return None
        x = g.add(x, g.constant((shift / scale).reshape(-1, *(1,) * (x.rank - 2)), FLOAT32))
    else:
        taps = weight.reshape(conv.groups, len(weight) // conv.groups, weight.shape[1], -1).sum(-1)
        bias = bias + (taps * shift.reshape(conv.groups, 1, -1)).sum(-1).ravel()
    return _rebuilt(node, x, _scaled(weight, scale, 1, conv.groups), bias, g)
