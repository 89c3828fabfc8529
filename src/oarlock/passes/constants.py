"""Constant folding."""

from __future__ import annotations

import math
from collections.abc import Container

import numpy as np

from oarlock.core.graph import Graph, Node, Value, constant
from oarlock.core.interpreter import compute, infer
from oarlock.core.op import RegionOp
from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.core.ops.matmul import MatMul
from oarlock.errors import OperandError
from oarlock.passes.rewrite import Rewriter, rewrite

# Elements that folding may add. Beyond this a broadcast or a fill is cheaper left as an op.
_GROWTH_LIMIT = 1 << 16


def fold_weights(graph: Graph) -> None:
    """Folds what makes a layer's weight, however much it grows, so that it can be packed."""
    nodes = list(graph.walk())
    foldable: set[Node] = set()
    for node in nodes:
        if all(x.constant is not None or x.producer in foldable for x in node.inputs):
            foldable.add(node)
    wanted: set[Node] = set()
    for node in reversed(nodes):
        weights = node.inputs[1:2] if isinstance(node.op, Conv | ConvTranspose | MatMul) else []
        sources = (x.producer for x in (node.inputs if node in wanted else weights))
        wanted.update(source for source in sources if source and source in foldable)
    if wanted:
        fold_constants(graph, may_grow=wanted)


def fold_constants(
    graph: Graph, keep_quantized: bool = True, may_grow: Container[Node] = ()
) -> None:
    def fold(node: Node, g: Rewriter) -> list[Value] | None:
        op = node.op
        if isinstance(op, RegionOp) or not op.deterministic:
            return None
        operands = [value.constant for value in node.inputs if value.constant is not None]
        if len(operands) < len(node.inputs) or (keep_quantized and not op.folds_early):
            return None
        try:
            types = infer(op, [value.type for value in node.inputs])
            allowance: float = _GROWTH_LIMIT + sum(operand.size for operand in operands)
            allowance = math.inf if node in may_grow else allowance
            if any(result.is_list or (result.size or 0) > allowance for result in types):
                return None
            with np.errstate(all="ignore"):
                return [constant(result) for result in compute(op, operands, types)]
        except OperandError:  # It may sit in a branch that never runs.
            return None

    rewrite(graph, fold)
