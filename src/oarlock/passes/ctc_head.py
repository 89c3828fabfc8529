"""Fuse a recognizer's head with greedy decoding, so that its probabilities are never stored.

The head's columns go through an online softmax a block at a time, while that block is in cache.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.ops.ctc import INDEX, LARGEST, LAST, TOTAL, GreedyCtc, RunningSoftmax
from oarlock.core.ops.elementwise import Elementwise
from oarlock.core.ops.matmul import MatMul
from oarlock.core.ops.reduction import Softmax
from oarlock.core.types import FLOAT32, INT64
from oarlock.passes.rewrite import Rewriter, rewrite

_BLOCK = 1536  # classes; a multiple of every panel's width that a large GEMM gets
_MOST_CLASSES = 1 << 24  # that float32 can count


def fuse_ctc_head(graph: Graph) -> None:
    rewrite(graph, _fused)


def _fused(node: Node, g: Rewriter) -> Sequence[Value] | None:
    if not isinstance(node.op, GreedyCtc) or (source := node.inputs[0].producer) is None:
        return None
    logits = source.inputs[0]
    if not isinstance(source.op, Softmax) or source.op.log or logits.dtype != FLOAT32:
        return None
    last = logits.rank - 1
    if source.op.axis % logits.rank != last or not 0 < (logits.shape[-1] or 0) <= _MOST_CLASSES:
        return None
    state: list[Value] = []
    for first, block in _blocks(g, logits):
        state = [g.emit(RunningSoftmax(first), block, *state)]
    largest, total, index, final = (
        g.squeeze(g.narrow(state[0], last, n, n + 1), [last]) for n in (LARGEST, TOTAL, INDEX, LAST)
    )
    return (
        g.div(1, total),
        g.cast(index, INT64),
        g.div(g.apply("exp", g.sub(final, largest)), total),
    )


def _blocks(g: Rewriter, logits: Value) -> Iterator[tuple[int, Value]]:
    """The logits in parts, each with its first class. Only a dense layer can be split."""
    source, bias, classes = g.sole_producer(logits), None, logits.shape[-1] or 0
    if source and source.op == Elementwise("add") and source.inputs[1].constant is not None:
        bias, source = source.inputs[1].constant, g.sole_producer(source.inputs[0])
    weight = source.inputs[1].constant if source and source.op == MatMul() else None
    if source is None or weight is None or weight.shape[1:] != (classes,):
        yield 0, logits
        return
    for first in range(0, classes, _BLOCK):
        columns = ..., slice(first, first + _BLOCK)
        block = g.matmul(source.inputs[0], g.constant(weight[columns]))
        if bias is not None:
            whole = np.broadcast_to(bias, (*bias.shape[:-1], classes))
            block = g.add(block, g.constant(whole[columns].copy()))
        yield first, block
