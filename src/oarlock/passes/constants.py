"""Constant folding."""

from __future__ import annotations

import numpy as np

from oarlock.core.graph import Graph, Node, Value, constant
from oarlock.core.interpreter import compute, infer
from oarlock.core.op import RegionOp
from oarlock.errors import OperandError
from oarlock.passes.rewrite import Rewriter, rewrite

# Elements that folding may add. Beyond this a broadcast or a fill is cheaper left as an op.
_GROWTH_LIMIT = 1 << 16


def fold_constants(graph: Graph, keep_quantized: bool = True) -> None:
    def fold(node: Node, g: Rewriter) -> list[Value] | None:
        op = node.op
        if isinstance(op, RegionOp) or not op.deterministic:
            return None
        operands = [value.constant for value in node.inputs if value.constant is not None]
        if len(operands) < len(node.inputs) or (keep_quantized and not op.folds_early):
            return None
        try:
            types = infer(op, [value.type for value in node.inputs])
            allowance = _GROWTH_LIMIT + sum(operand.size for operand in operands)
            if any(result.is_list or (result.size or 0) > allowance for result in types):
                return None
            with np.errstate(all="ignore"):
                return [constant(result) for result in compute(op, operands, types)]
        except OperandError:  # It may sit in a branch that never runs.
            return None

    rewrite(graph, fold)
