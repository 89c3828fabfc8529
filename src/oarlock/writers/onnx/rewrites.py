"""Rewrites of the core graph that make its ONNX form shorter, faster or more portable."""

from __future__ import annotations

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.ops.elementwise import Cast, Elementwise
from oarlock.core.ops.indexing import Gather
from oarlock.core.ops.shape import Reshape, ShapeOf, Squeeze, Unsqueeze
from oarlock.core.ops.slicing import Concat, Slice
from oarlock.core.types import FLOAT32, INT32, INT64
from oarlock.passes.rewrite import Rewriter, rewrite


def prepare(graph: Graph) -> None:
    rewrite(graph, _WideSizes().rule)
    rewrite(graph, _shorter)
    rewrite(graph, _truncation)


class _WideSizes:
    """Paddle holds sizes as int32 and ONNX as int64. This moves each narrowing cast downstream,
    where it mostly meets a widening one and both go.
    """

    def __init__(self) -> None:
        self._sizes: set[Value] = set()  # int64 values that fit int32

    def rule(self, node: Node, g: Rewriter) -> Value | None:
        if isinstance(node.op, ShapeOf):
            self._sizes.add(node.output)
        if node.op == Cast(INT64):
            return self._before_narrowing(node.inputs[0])
        if not node.op.moves_data or node.output.dtype not in (INT32, INT64):
            return None
        count = len(node.inputs) if isinstance(node.op, Concat) else 1
        data, rest = node.inputs[:count], node.inputs[count:]
        if all(x in self._sizes for x in data):
            self._sizes.add(node.output)
        if node.output.dtype != INT32 or not any(map(self._before_narrowing, data)):
            return None
        wide = g.emit(
            node.op, *(self._before_narrowing(x) or g.cast(x, INT64) for x in data), *rest
        )
        self._sizes.add(wide)
        return g.cast(wide, INT32)

    def _before_narrowing(self, x: Value) -> Value | None:
        cast = x.producer
        narrows = cast and cast.op == Cast(INT32) and cast.inputs[0] in self._sizes
        return cast.inputs[0] if cast and narrows else None


def _shorter(node: Node, g: Rewriter) -> Value | None:
    source = node.inputs[0].producer if node.inputs else None
    match node.op, source:
        case Unsqueeze((added,)), Node(Gather(axis) as gather, [x, index]) if added == axis:
            if index.constant is not None and index.constant.ndim == 0:
                return g.emit(gather, x, g.flatten(index))
        case Reshape(), Node(Gather() as gather, [x, index]) if _is_one_element(node, x, index):
            return g.emit(gather, x, g.reshape(index, [1] * node.output.rank))
        case Squeeze(dropped), Node(Slice(axes), [x, starts, _, steps]) if dropped == axes:
            # The slice has one element, so a start from 0 up is in range.
            start, step = starts.constant, steps.constant
            if len(axes) == 1 and start is not None and step == 1 and start.item() >= 0:
                return g.gather(x, g.scalar(starts), axes[0], wraps=False)
        case Elementwise("add"), _:
            return _gate_once(*node.inputs, g=g) or _gate_once(*node.inputs[::-1], g=g)
    return None


def _truncation(node: Node, g: Rewriter) -> Value | None:
    """Rewrites a cast to integers and back in float ops, since OpenCV 4 would skip both casts."""
    if node.op != Cast(FLOAT32) or node.output.type.size is None:
        return None
    moves, source = [], node.inputs[0].producer
    while source and source.op.moves_data and not isinstance(source.op, Concat):
        moves.append(source)
        source = source.inputs[0].producer
    if not source or source.op not in (Cast(INT32), Cast(INT64)):
        return None
    (x,) = source.inputs
    if x.dtype != FLOAT32:
        return None
    x = g.sub(*(g.apply("floor", g.apply("relu", side)) for side in (x, g.apply("neg", x))))
    for move in reversed(moves):
        x = g.emit(move.op, x, *move.inputs[1:])
    return x


def _is_one_element(reshape: Node, x: Value, index: Value) -> bool:
    """Whether a reshape only gives another rank to one known element of a vector."""
    known = index.constant is not None and index.constant.size == 1
    return known and x.rank == 1 and reshape.output.type.size == 1


def _gate_once(x: Value, gated: Value, *, g: Rewriter) -> Value | None:
    """x + x * gate as x * (1 + gate), which is one pass over x less if the gate is small."""
    product = g.sole_producer(gated)
    if not product or product.op != Elementwise("mul") or x not in product.inputs:
        return None
    gate = product.inputs[product.inputs[0] is x]
    is_small = (gate.type.dims or ())[2:] == (1, 1) != (x.type.dims or ())[2:]
    return g.mul(x, g.add(gate, 1)) if is_small else None
