"""Local identities that remove an op or merge two."""

from __future__ import annotations

import numpy as np

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.elementwise import Elementwise
from oarlock.core.ops.shape import Expand, Reshape, Squeeze, Transpose, Unsqueeze
from oarlock.core.ops.slicing import Pad
from oarlock.passes.rewrite import Rewriter, rewrite

_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1, "pow": 1}


def apply_identities(graph: Graph) -> None:
    rewrite(graph, _simplified)


def _simplified(node: Node, g: Rewriter) -> Value | None:
    if not node.inputs:
        return None
    x = node.inputs[0]
    before = x.producer
    match node.op, before.op if before else None:
        case Elementwise(function), _ if function in _NEUTRAL:
            return _without_neutral(function, *node.inputs, g=g)
        case Transpose(second), Transpose(first) if before:
            return g.transpose(before.inputs[0], [first[axis] for axis in second])
        case Squeeze(dropped), Unsqueeze(added) if before and dropped == added:
            return before.inputs[0]
        case Reshape() | Expand(), _ if _keeps_known_shape(node):
            return x
        case Reshape(), Reshape() | Squeeze() | Unsqueeze() if before and _copies_no_size(node):
            return g.emit(node.op, before.inputs[0], node.inputs[1])
        case Conv(strides, None, dilations, groups), _ if set(node.inputs[1].shape[2:]) == {1}:
            pads = ((0, 0),) * len(strides)  # One tap never needs SAME's padding.
            return g.emit(Conv(strides, pads, dilations, groups), *node.inputs)
        case Conv() as conv, Pad("constant") if before:
            return _absorb_padding(conv, node, before, g)
    return None


def lone_number(value: Value, beside: Value) -> float | None:
    """The number in a one-element constant, unless broadcasting it would raise `beside`'s rank."""
    array, dims = value.constant, beside.type.dims
    if array is None or array.size != 1 or array.ndim > len(dims or ()):
        return None
    number: float = array.item()
    return number


def _without_neutral(function: str, x: Value, y: Value, *, g: Rewriter) -> Value | None:
    if lone_number(y, x) == _NEUTRAL[function]:
        return x
    if function in ("add", "mul") and lone_number(x, y) == _NEUTRAL[function]:
        return y
    if function == "pow" and lone_number(y, x) == 2:
        return g.mul(x, x)
    if function == "pow" and lone_number(y, x) == 3:
        return g.mul(g.mul(x, x), x)
    return None


def _keeps_known_shape(node: Node) -> bool:
    x = node.inputs[0].type
    return (
        x.size is not None
        and x.dims == node.output.type.dims
        and (node.inputs[1].constant is not None)
    )


def _copies_no_size(reshape: Node) -> bool:
    shape = reshape.inputs[1].constant
    return reshape.op == Reshape(zero_copies=False) or (shape is not None and bool(shape.all()))


def _absorb_padding(conv: Conv, node: Node, pad: Node, g: Rewriter) -> Value | None:
    x, amounts, fill = pad.inputs
    if conv.pads is None or amounts.constant is None or fill.constant is None:
        return None
    pairs = amounts.constant.reshape(2, -1).T
    if fill.constant.any() or pairs[:2].any() or (pairs < 0).any():
        return None
    pads = tuple((before, after) for before, after in (pairs[2:] + np.array(conv.pads)).tolist())
    return g.emit(Conv(conv.strides, pads, conv.dilations, conv.groups), x, *node.inputs[1:])
