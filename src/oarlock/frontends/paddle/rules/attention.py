"""Attention, and other layers that relate two sets of features."""

from __future__ import annotations

import math

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.reduction import Softmax
from oarlock.core.types import FLOAT64
from oarlock.frontends.common.axes import positions
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.layout import of_rank
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


def _causal(g: Builder, logits: Value) -> Value:
    queries, keys = g.dim(logits, -2), g.dim(logits, -1)
    # Releases differ on which corner the mask of an oblong starts from.
    message = "a causal mask is only supported for as many keys as queries"
    keys = require(g, keys, g.apply("equal", queries, keys), message)
    ahead = g.apply("greater", positions(g, keys), g.unsqueeze(positions(g, queries), [1]))
    return g.where(ahead, -math.inf, logits)


def _softmax(g: Builder, logits: Value) -> Value:
    return g.emit(Softmax(logits.rank - 1), logits)


@lowers(
    "flash_attn",
    "memory_efficient_attention",
    pir=[
        "flash_attn(q, k, v, fixed_seed_offset, attn_mask)",
        "memory_efficient_attention(query, key, value, bias)",
    ],
    outputs=["out", "output"],
    ignores=["is_test", "rng_name", "return_softmax", "fixed_seed_offset"],
)
def attention(op: PaddleOp, g: Builder) -> dict[str, Value]:
    """Operands are [batch, length, heads, depth]. Several query heads may share a key head."""
    if op.attr(("dropout", "dropout_p"), 0):
        op.choice("is_test", {True: None})
    slots = (("q", "query"), ("k", "key"), ("v", "value"))
    q, k, v = (g.move_axis(of_rank(op.input(*names), 4), 2, 1) for names in slots)
    if q.shape[1] is None or q.shape[1] != k.shape[1]:
        shared = g.div(positions(g, g.dim(q, 1)), g.div(g.dim(q, 1), g.dim(k, 1)))
        k, v = g.gather(k, shared, 1), g.gather(v, shared, 1)
    scale = op.attr("scale", -1)
    q = g.mul(q, scale) if scale >= 0 else g.div(q, g.apply("sqrt", g.cast(g.dim(q, 3), q.dtype)))
    logits = g.matmul(q, g.move_axis(k, 2, 3))
    if mask := op.optional("attn_mask", "bias"):
        logits = g.add(logits, mask)
    if op.attr("causal", False):
        logits = _causal(g, logits)
    y = g.move_axis(g.matmul(_softmax(g, logits), v), 1, 2)
    return {"out" if op.is_pir or op.type == "flash_attn" else "output": y}


@lowers("fused_softmax_mask", pir="fused_softmax_mask(x, mask)")
def masked_softmax(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    return _softmax(g, g.add(x, g.cast(op.input("mask"), x.dtype)))


@lowers("fused_softmax_mask_upper_triangle", pir="fused_softmax_mask_upper_triangle(x)")
def causal_softmax(op: PaddleOp, g: Builder) -> Value:
    return _softmax(g, _causal(g, op.input("x")))


@lowers("add_position_encoding")
def add_position_encoding(op: PaddleOp, g: Builder) -> Value:
    x = of_rank(op.input("x"), 3)
    half = g.div(g.dim(x, 2), 2)
    exponents = g.div(
        positions(g, half, FLOAT64), g.cast(g.apply("max", g.sub(half, 1), 1), FLOAT64)
    )
    periods = g.apply("pow", 10000, g.where(g.apply("equal", half, 1), 1, exponents))
    angles = g.div(g.unsqueeze(positions(g, g.dim(x, 1), FLOAT64), [1]), periods)
    waves = g.cast(g.concat([g.apply("sin", angles), g.apply("cos", angles)], 1), x.dtype)
    return g.add(g.mul(x, op.attr("alpha", 1)), g.mul(waves, op.attr("beta", 1)))


@lowers("bilinear_tensor_product", pir="bilinear(x, y, weight, bias)")
def bilinear(op: PaddleOp, g: Builder) -> Value:
    left = g.matmul(of_rank(op.input("x"), 2), of_rank(op.input("weight"), 3))
    y = g.transpose(g.reduce("sum", g.mul(left, op.input("y")), [2]), [1, 0])
    bias = op.optional("bias")
    return g.add(y, bias) if bias else y
