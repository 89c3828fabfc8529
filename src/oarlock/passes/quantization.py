"""Rewrite QDQ layers as integer ones, and the other quantize ops as elementwise arithmetic.

Whatever form a file uses, the front ends lower a quantized layer as a float op whose operands come
from `Dequantize`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Graph, Node, Value
from oarlock.core.op import Op
from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.core.ops.elementwise import Elementwise
from oarlock.core.ops.integer import MOST_TERMS, IntegerConv, IntegerMatMul, Saturate
from oarlock.core.ops.matmul import MatMul
from oarlock.core.ops.quantize import BOUND_NUDGE, TINY_BOUND, Dequantize, Quantize
from oarlock.core.types import FLOAT32, DType, TensorType
from oarlock.passes import simplify
from oarlock.passes.constants import fold_constants
from oarlock.passes.qdq_propagation import Scaling, dequantize_later, quantize_early, scale_once
from oarlock.passes.rewrite import Rewriter, count_uses, rewrite

KernelTest = Callable[[Op, Sequence[TensorType]], bool]

_MIDDLE = 128  # what an int8 activation gains when it is held as uint8


def use_integers(graph: Graph, unsigned: bool, has_kernels: KernelTest) -> None:
    """Takes a simplified graph. With `unsigned`, activations become uint8 where they can.

    The engine's `has_kernels` says which integer layers it runs. Any other stays in float, which is
    faster than integers in NumPy.
    """
    if not any(isinstance(node.op, Quantize | Dequantize) for node in graph.walk()):
        return
    rewrite(graph, _QuantizeExpander(_only_dequantized(graph) if unsigned else set()).expand)
    rewrite(graph, dequantize_later)
    fold_constants(graph)
    rewrite(graph, partial(_integer_layer, has_kernels))
    fold_constants(graph, keep_quantized=False)
    simplify(graph)
    rewrite(graph, _dequantize_for_each_reader)
    rewrite(graph, _expand_dequantize)
    rewrite(graph, scale_once)


def _only_dequantized(graph: Graph) -> set[Value]:
    read = Counter(node.inputs[0] for node in graph.walk() if isinstance(node.op, Dequantize))
    uses = count_uses(graph)
    return {value for value, n in read.items() if uses[value] == n and value.dtype == np.int8}


def _along(g: Builder, scales: Value, rank: int, axis: int | None) -> Value:
    return scales if axis is None else g.reshape(scales, [-1, *[1] * (rank - 1 - axis)])


def _has_known_channels(x: Value, bound: Value, axis: int | None) -> bool:
    """Whether the channels are static. If not, the op must stay to check its scales' count."""
    return axis is None or None not in (x.shape[axis], bound.shape[0])


class _QuantizeExpander:
    """Expands each quantize op to a scaling and a `Saturate`, as early in the graph as possible."""

    def __init__(self, wanted_unsigned: set[Value]) -> None:
        self._wanted_unsigned = wanted_unsigned
        self._made_unsigned: set[Value] = set()

    def expand(self, node: Node, g: Rewriter) -> Value | None:
        op = node.op
        if isinstance(op, Dequantize) and node.inputs[0] in self._made_unsigned:
            return g.emit(Dequantize(op.axis, op.levels, op.zero_point + _MIDDLE), *node.inputs)
        if not isinstance(op, Quantize | Saturate) or node.inputs[0].dtype != FLOAT32:
            return None
        dtype, zero_point = op.dtype, op.zero_point
        if node.output in self._wanted_unsigned:
            dtype, zero_point = np.dtype("uint8"), zero_point + _MIDDLE
        saturate = Saturate(dtype, op.low, op.high, op.ties_to_even, zero_point)
        if isinstance(op, Saturate):
            integers: Value | None = _round_quotient(g, saturate, node.inputs[0])
        else:
            integers = _expand_quantize(g, op, saturate, *node.inputs)
        if integers and node.output in self._wanted_unsigned:
            self._made_unsigned.add(integers)
        return integers


def _round_quotient(g: Rewriter, saturate: Saturate, scaled: Value) -> Value:
    """ONNX's form, which divides by the scale where Paddle's multiplies by its inverse."""
    source = g.sole_producer(scaled)
    if source and source.op == Elementwise("div"):
        x, step = source.inputs[0], source.inputs[1].constant
        if step is not None and step.ndim == 0 and 0 < step < np.inf:
            return quantize_early(g, x, Scaling("div", float(step)), saturate)
    return g.emit(saturate, scaled)


def _expand_quantize(
    g: Rewriter, op: Quantize, saturate: Saturate, x: Value, bound: Value
) -> Value | None:
    if not _has_known_channels(x, bound, op.axis):
        return None
    # As `Quantize.factor`, in ops that also work on a dynamic bound.
    nudged = g.add(bound, BOUND_NUDGE if op.ties_to_even else np.inf)
    safe = g.where(g.apply("less_equal", bound, TINY_BOUND), nudged, bound)
    factor = g.mul(op.levels, g.div(1, safe))
    if op.axis is None and factor.constant is not None and 0 < factor.constant < np.inf:
        return quantize_early(g, x, Scaling("mul", float(factor.constant)), saturate)
    return g.emit(
        saturate, g.mul(x, factor if op.axis is None else _along(g, factor, x.rank, op.axis))
    )


class _Quantized(NamedTuple):
    integers: Value
    zero_point: int
    step: Value
    axis: int | None


def _quantized(g: Builder, value: Value) -> _Quantized | None:
    source = value.producer
    if source is None or not isinstance(source.op, Dequantize):
        return None
    integers, bound = source.inputs
    if not _has_known_channels(integers, bound, source.op.axis):
        return None
    axis, step = source.op.axis, g.div(bound, source.op.levels)
    return _Quantized(integers, source.op.zero_point, step, axis and axis % integers.rank)


def _integer_layer(has_kernels: KernelTest, node: Node, g: Rewriter) -> Value | None:
    """op(Dequantize(a), Dequantize(b)) as an integer op, then a rescale and the bias."""
    op = node.op
    if not isinstance(op, Conv | ConvTranspose | MatMul) or node.output.dtype != FLOAT32:
        return None
    left, right = (_quantized(g, value) for value in node.inputs[:2])
    if not (left and right) or left.axis is not None:
        return None
    if max(left.integers.dtype.itemsize, right.integers.dtype.itemsize) > 1:
        return None
    weight, zero_points = right.integers, (left.zero_point, right.zero_point)
    integer: Op
    if isinstance(op, MatMul):
        integer, channel_axis = IntegerMatMul(zero_points), node.output.rank - 1
        scaled_axis, terms = weight.rank - 1, weight.shape[-2]
    elif weight.constant is None:
        return None
    else:
        integer, channel_axis = IntegerConv(op, zero_points), 1
        scaled_axis = 0 if isinstance(op, Conv) else 1
        terms = weight.constant.size // weight.constant.shape[scaled_axis]
    # A scale that varies along K cannot be factored out of the sum.
    if right.axis not in (None, scaled_axis) or terms is None or terms > MOST_TERMS:
        return None
    if not has_kernels(integer, [left.integers.type, weight.type]):
        return None
    step = g.mul(left.step, right.step)
    if right.axis is not None:
        if isinstance(op, ConvTranspose):  # Its groups share their scales.
            step = g.concat([step] * op.groups, 0)
        step = _along(g, step, node.output.rank, channel_axis)
    y = g.mul(g.cast(g.emit(integer, left.integers, weight), FLOAT32), step)
    for bias in node.inputs[2:]:
        y = g.add(y, _along(g, bias, node.output.rank, channel_axis))
    return y


def _expand_dequantize(node: Node, g: Rewriter) -> Value | None:
    found = _quantized(g, node.output) if isinstance(node.op, Dequantize) else None
    return found and _real(g, found, node.output.dtype)


def _dequantize_for_each_reader(node: Node, g: Rewriter) -> Value | None:
    """Give each elementwise reader its own copy to fuse, so that no float tensor is stored."""
    if not isinstance(node.op, Elementwise):
        return None
    found = {value: _quantized(g, value) for value in node.inputs}
    expanded = {value: _real(g, x, value.dtype) for value, x in found.items() if x}
    return g.emit(node.op, *(expanded.get(v, v) for v in node.inputs)) if expanded else None


def _real(g: Builder, x: _Quantized, dtype: DType) -> Value:
    whole = g.cast(x.integers, dtype)
    centered = g.sub(whole, x.zero_point) if x.zero_point else whole
    return g.mul(centered, x.step if x.axis is None else _along(g, x.step, whole.rank, x.axis))
