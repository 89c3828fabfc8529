"""Turn a quantised model's layers into integer ones, and its roundings into plain arithmetic.

However a file spells it, a quantised layer is lowered as a float op between `Dequantize` operands.
"""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.frozen import frozen
from oarlock.core.graph import Graph, Node, Value
from oarlock.core.op import Op
from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.core.ops.elementwise import Elementwise
from oarlock.core.ops.integer import MOST_TERMS, IntegerConv, IntegerMatMul, Saturate
from oarlock.core.ops.matmul import MatMul
from oarlock.core.ops.quantize import BOUND_NUDGE, TINY_BOUND, Dequantize, Quantize
from oarlock.core.types import FLOAT32, INT32, Array, DType, TensorType
from oarlock.passes import simplify
from oarlock.passes.constants import fold_constants
from oarlock.passes.eight_bits import dequantise_later, quantise_early
from oarlock.passes.rewrite import Rewriter, count_uses, rewrite

_MIDDLE = 128  # the zero point of an activation that is held as uint8


@frozen
class _UnsignedDequantize(Dequantize):
    def infer(self, q: TensorType, bound: TensorType) -> TensorType:
        return super().infer(TensorType(INT32, q.dims), bound)

    def compute(self, q: Array, bound: Array) -> Array:
        return super().compute(q.astype(INT32) - _MIDDLE, bound)


def use_integers(graph: Graph, unsigned: bool) -> None:
    """For a simplified graph. With `unsigned`, activations are held as uint8 where they can be."""
    if not any(isinstance(node.op, Quantize | Dequantize) for node in graph.walk()):
        return
    rewrite(graph, partial(_spell_quantize, _only_dequantised(graph) if unsigned else set()))
    rewrite(graph, dequantise_later)
    fold_constants(graph)
    rewrite(graph, _integer_layer)
    fold_constants(graph, keep_quantised=False)
    simplify(graph)
    rewrite(graph, _dequantise_for_each_reader)
    rewrite(graph, _spell_dequantize)


def _only_dequantised(graph: Graph) -> set[Value]:
    read = Counter(node.inputs[0] for node in graph.walk() if isinstance(node.op, Dequantize))
    uses = count_uses(graph)
    return {value for value, n in read.items() if uses[value] == n and value.dtype == np.int8}


def _along(g: Builder, scales: Value, rank: int, axis: int | None) -> Value:
    return scales if axis is None else g.reshape(scales, [-1, *[1] * (rank - 1 - axis)])


def _has_known_channels(x: Value, bound: Value, axis: int | None) -> bool:
    """Otherwise only the op itself would check that there is a scale for each."""
    return axis is None or None not in (x.shape[axis], bound.shape[0])


def _spell_quantize(unsigned: set[Value], node: Node, g: Rewriter) -> Value | None:
    op = node.op
    if isinstance(op, Dequantize) and node.inputs[0].dtype == np.uint8:
        return g.emit(_UnsignedDequantize(op.axis, op.levels), *node.inputs)
    if not isinstance(op, Quantize):
        return None
    x, bound = node.inputs
    if x.dtype != FLOAT32 or not _has_known_channels(x, bound, op.axis):
        return None
    if node.output in unsigned:
        rounding = Saturate(np.dtype("uint8"), op.low, op.high, op.ties_to_even, _MIDDLE)
    else:
        rounding = Saturate(op.dtype, op.low, op.high, op.ties_to_even)
    # As `Quantize.factor`, in steps that also serve a bound which comes with the run.
    nudged = g.add(bound, BOUND_NUDGE if op.ties_to_even else np.inf)
    safe = g.where(g.apply("less_equal", bound, TINY_BOUND), nudged, bound)
    factor = g.mul(op.levels, g.div(1, safe))
    if op.axis is None and factor.constant is not None and 0 < factor.constant < np.inf:
        return quantise_early(g, x, float(factor.constant), rounding)
    return g.emit(
        rounding, g.mul(x, factor if op.axis is None else _along(g, factor, x.rank, op.axis))
    )


class _Quantised(NamedTuple):
    integers: Value
    zero_point: int
    step: Value
    axis: int | None


def _quantised(g: Builder, value: Value) -> _Quantised | None:
    source = value.producer
    if source is None or not isinstance(source.op, Dequantize):
        return None
    integers, bound = source.inputs
    if not _has_known_channels(integers, bound, source.op.axis):
        return None
    zero_point = _MIDDLE if isinstance(source.op, _UnsignedDequantize) else 0
    axis = source.op.axis
    return _Quantised(
        integers, zero_point, g.div(bound, source.op.levels), axis and axis % integers.rank
    )


def _integer_layer(node: Node, g: Rewriter) -> Value | None:
    op = node.op
    if not isinstance(op, Conv | ConvTranspose | MatMul) or node.output.dtype != FLOAT32:
        return None
    left, right = (_quantised(g, value) for value in node.inputs[:2])
    if not (left and right) or left.axis is not None:
        return None
    if left.integers.dtype.itemsize > 1 or right.integers.dtype.itemsize > 1:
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
    # A scale that varies along the sum cannot be taken out of it.
    if right.axis not in (None, scaled_axis) or terms is None or terms > MOST_TERMS:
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


def _spell_dequantize(node: Node, g: Rewriter) -> Value | None:
    found = _quantised(g, node.output) if isinstance(node.op, Dequantize) else None
    return found and _real(g, found, node.output.dtype)


def _dequantise_for_each_reader(node: Node, g: Rewriter) -> Value | None:
    """Then it joins that reader's formula, and no float tensor is stored."""
    if not isinstance(node.op, Elementwise):
        return None
    found = {value: _quantised(g, value) for value in node.inputs}
    spelled = {value: _real(g, x, value.dtype) for value, x in found.items() if x}
    return g.emit(node.op, *(spelled.get(v, v) for v in node.inputs)) if spelled else None


def _real(g: Builder, x: _Quantised, dtype: DType) -> Value:
    whole = g.cast(x.integers, dtype)
    centred = g.sub(whole, x.zero_point) if x.zero_point else whole
    return g.mul(centred, x.step if x.axis is None else _along(g, x.step, whole.rank, x.axis))
