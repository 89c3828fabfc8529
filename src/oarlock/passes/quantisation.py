"""Spell out quantisation that is undone at once, so that it fuses like any other arithmetic."""

from __future__ import annotations

import numpy as np

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.ops.quantize import Dequantize, Quantize, aligned
from oarlock.passes.rewrite import Rewriter, rewrite


def expand_quantisation(graph: Graph) -> None:
    rewrite(graph, _expanded)


def _expanded(node: Node, g: Rewriter) -> Value | None:
    source = node.inputs[0].producer if isinstance(node.op, Dequantize) else None
    if not (isinstance(node.op, Dequantize) and source and isinstance(source.op, Quantize)):
        return None
    (x, first), second, quantize = source.inputs, node.inputs[1], source.op
    if first.constant is None or second.constant is None or second.dtype != x.dtype:
        return None
    axes = {quantize.axis, node.op.axis} - {None}
    if any(axis is not None and x.shape[axis] is None for axis in axes):
        return None  # only the ops themselves would check the number of channels
    rank = x.rank if axes else 0
    with np.errstate(all="ignore"):
        factor = aligned(quantize.factor(first.constant), rank, quantize.axis)
    limits = (quantize.low, quantize.high)
    held = g.apply("clip", g.mul(x, g.constant(factor)), parameters=limits)
    if quantize.ties_to_even:
        whole = g.apply("round", held)
    else:
        raised = g.add(g.apply("abs", held), g.constant(quantize.almost_half(x.dtype)))
        whole = g.mul(g.apply("floor", raised), g.apply("sign", held))
    step = second.constant / x.dtype.type(node.op.levels)
    return g.mul(whole, g.constant(aligned(np.asarray(step), rank, node.op.axis)))
