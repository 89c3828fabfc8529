"""Einstein summation."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.frontends.common.einsum import (
    summation,
)
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


@lowers("einsum", pir="einsum(operands)")
def einsum(op: PaddleOp, g: Builder) -> Value:
    return op.as_written(summation(g, op.attr("equation"), op.inputs("operands")))
