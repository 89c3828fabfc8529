"""Find the zero points that a Paddle file has to spell as shifts.

Paddle's kernels read no zero point. A shift by whole steps before a rounding, which is taken back
after it, means the same.
"""

from __future__ import annotations

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.ops.elementwise import Elementwise
from oarlock.core.ops.quantize import TINY_BOUND, Dequantize, Quantize
from oarlock.passes.identities import lone_number
from oarlock.passes.rewrite import Rewriter, rewrite

_SLACK = 2e-5  # of a step: what float32 may lose of a shift by up to 128 of them


def find_zero_points(graph: Graph) -> None:
    if any(isinstance(node.op, Quantize) for node in graph.walk()):
        rewrite(graph, _with_zero_point)


def _as_shift(node: Node | None) -> tuple[Value, float] | None:
    if node is None or node.op != Elementwise("add"):
        return None
    amount = lone_number(node.inputs[1], node.inputs[0])
    return None if amount is None else (node.inputs[0], amount)


def _with_zero_point(node: Node, g: Rewriter) -> Value | None:
    after = _as_shift(node)
    reverse = after[0].producer if after else None
    if not after or reverse is None or reverse.op != Dequantize(None, 127):
        return None
    rounding = reverse.inputs[0].producer
    if rounding is None or rounding.op != Quantize(None, 127, -128, 127, ties_to_even=True):
        return None
    before, bound = _as_shift(rounding.inputs[0].producer), rounding.inputs[1]
    if not before or before[1] != -after[1] or bound.constant is None:
        return None
    if bound.constant != reverse.inputs[1].constant or not bound.constant > TINY_BOUND:
        return None
    steps = before[1] * 127 / bound.constant.item()
    if not -128.5 < steps < 127.5 or abs(steps - round(steps)) > _SLACK:
        return None
    zero = round(steps)
    g.origin = rounding.origin
    integers = g.emit(Quantize(None, 127, -128 - zero, 127 - zero, True, zero), before[0], bound)
    return g.emit(Dequantize(None, 127, zero), integers, bound)
