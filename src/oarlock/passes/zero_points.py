"""Recover the zero points that a Paddle file has to express as shifts.

Paddle's kernels read no zero point. Adding a multiple of the scale before a quantize op has the
same effect, if it is subtracted again after the dequantize op, or by the next layer's bias.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.elementwise import Elementwise
from oarlock.core.ops.matmul import MatMul
from oarlock.core.ops.quantize import TINY_BOUND, Dequantize, Quantize
from oarlock.core.types import FLOAT32, FLOAT64, Array
from oarlock.passes.identities import lone_number
from oarlock.passes.rewrite import Rewriter, rewrite

_SLACK = 2e-5  # of a step: what float32 may lose of a shift by up to 128 of them


class _Shifted(NamedTuple):
    """A tensor that is shifted by a multiple of its scale, quantized and dequantized."""

    x: Value
    amount: float
    zero_point: int
    bound: Value
    origin: str

    def unshifted(self, g: Rewriter) -> Value:
        """The result minus the shift, as a QDQ pair with a zero point."""
        zero, origin, g.origin = self.zero_point, g.origin, self.origin
        quantize = Quantize(None, 127, -128 - zero, 127 - zero, True, zero)
        y = g.emit(Dequantize(None, 127, zero), g.emit(quantize, self.x, self.bound), self.bound)
        g.origin = origin
        return y


def find_zero_points(graph: Graph) -> None:
    if any(isinstance(node.op, Quantize) for node in graph.walk()):
        rewrite(graph, lambda node, g: _taken_back_at_once(node, g) or _taken_back_by_bias(node, g))


def effect_of_shift(amount: float, integers: Array, bounds: Array) -> Array:
    """What a shift of its input adds to each output channel of a matmul or a 2-D convolution."""
    sums = integers.sum(0 if integers.ndim == 2 else (1, 2, 3), np.int64)
    return np.asarray(amount * sums * bounds.astype(FLOAT64) / 127, FLOAT32)


def _as_shift(node: Node | None) -> tuple[Value, float] | None:
    if node is None or node.op != Elementwise("add"):
        return None
    amount = lone_number(node.inputs[1], node.inputs[0])
    return None if amount is None else (node.inputs[0], amount)


def _as_shifted(value: Value) -> _Shifted | None:
    dequantize = value.producer
    if dequantize is None or dequantize.op != Dequantize(None, 127):
        return None
    quantize = dequantize.inputs[0].producer
    if quantize is None or quantize.op != Quantize(None, 127, -128, 127, ties_to_even=True):
        return None
    before, bound = _as_shift(quantize.inputs[0].producer), quantize.inputs[1]
    if not before or bound.constant is None:
        return None
    if bound.constant != dequantize.inputs[1].constant or not bound.constant > TINY_BOUND:
        return None
    steps = before[1] * 127 / bound.constant.item()
    if not -128.5 < steps < 127.5 or abs(steps - round(steps)) > _SLACK:
        return None
    return _Shifted(*before, round(steps), bound, quantize.origin)


def _taken_back_at_once(node: Node, g: Rewriter) -> Value | None:
    after = _as_shift(node)
    shifted = _as_shifted(after[0]) if after else None
    return shifted.unshifted(g) if after and shifted and shifted.amount == -after[1] else None


def _taken_back_by_bias(node: Node, g: Rewriter) -> Value | None:
    if node.op != Elementwise("add") or (bias := node.inputs[1].constant) is None:
        return None
    layer = g.sole_producer(node.inputs[0])
    if layer is None or not isinstance(layer.op, Conv | MatMul) or len(layer.inputs) != 2:
        return None
    op, (x, weight) = layer.op, layer.inputs
    shifted, source = _as_shifted(x), weight.producer
    is_conv = isinstance(op, Conv)
    if not shifted or source is None or source.op != Dequantize(0 if is_conv else 1, 127):
        return None
    integers, bounds = (value.constant for value in source.inputs)
    if integers is None or bounds is None or integers.ndim != (4 if is_conv else 2):
        return None
    if isinstance(op, Conv) and (op.pads is None or np.any(op.pads)):
        return None
    effect = effect_of_shift(shifted.amount, integers, bounds)
    bias = bias + effect.reshape((-1, 1, 1) if is_conv else -1)
    origin, g.origin = g.origin, layer.origin
    y = g.emit(op, shifted.unshifted(g), weight)
    g.origin = origin
    return g.add(y, g.constant(bias, FLOAT32))
