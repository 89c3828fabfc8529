"""`fc`: the matmul with bias that Paddle's optimizer saves."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers

_PADDING = 4  # surplus rows and columns in padded weights


@lowers("fc", pir="fc(input, w, bias)")
def fully_connected(op: PaddleOp, g: Builder) -> Value:
    x, weights, leading = op.input("input"), op.input("w"), op.attr("in_num_col_dims", 1)
    if not 0 < leading < x.rank:
        raise op.unsupported("in_num_col_dims", leading)
    if op.attr("padding_weights", False):
        weights = g.slice(weights, [0, 1], [0, 0], [-_PADDING, -_PADDING])
    if leading < x.rank - 1:
        x = g.reshape(x, [0] * leading + [g.dim(weights, 0)])
    y = g.matmul(x, weights)
    if bias := op.optional("bias"):
        y = g.add(y, g.reshape(bias, [g.dim(weights, 1)]))
    relu = op.choice("activation_type", {"": False, "relu": True}, "")
    return g.apply("relu", y) if relu else y
