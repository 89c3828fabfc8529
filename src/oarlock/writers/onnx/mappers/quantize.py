"""Quantization, as QuantizeLinear and DequantizeLinear wherever the integers have 8 bits."""

from __future__ import annotations

import numpy as np

from oarlock.core.graph import Value
from oarlock.core.ops.integer import Saturate
from oarlock.core.ops.quantize import BOUND_NUDGE, PAST_A_TIE, TINY_BOUND, Dequantize, Quantize
from oarlock.core.types import FLOAT32, Array
from oarlock.errors import UnsupportedError
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.registry import maps


def _aligned(g: OnnxBuilder, step: Value, x: Value, axis: int | None) -> Value:
    return step if axis is None else g.reshape(step, [-1, *[1] * (x.rank - 1 - axis)])


def _linear(
    g: OnnxBuilder, op_type: str, x: Value, step: Value, axis: int | None, zero_point: Array
) -> Value:
    if step.constant is None:
        zero = g.expand(g.constant(zero_point), g.shape(step))
    else:
        zero = g.constant(np.full(step.constant.shape, zero_point))
    result = zero_point.dtype if op_type == "QuantizeLinear" else FLOAT32
    return g.onnx(op_type, x, step, zero, axis=axis, result=result)


@maps(Quantize, since=11)
def quantize(op: Quantize, g: OnnxBuilder, x: Value, bound: Value) -> Value:
    is_tiny = g.apply("less_equal", bound, TINY_BOUND)
    nudge = BOUND_NUDGE if op.ties_to_even else float(np.finfo(x.dtype).max) / 2
    step = g.div(g.where(is_tiny, g.add(bound, nudge), bound), op.levels)
    if not op.ties_to_even:
        x = g.mul(x, PAST_A_TIE)
    steps = _aligned(g, step, x, op.axis)
    if op.dtype != np.int8 or x.dtype != FLOAT32:
        held = g.apply("clip", g.div(x, steps), parameters=(op.low, op.high))
        whole = g.apply("round", held)
        return g.cast(g.add(whole, op.zero_point) if op.zero_point else whole, op.dtype)
    if op.low + op.zero_point > -128:
        x = g.apply("max", x, g.mul(steps, op.low))
    if op.high + op.zero_point < 127:
        x = g.apply("min", x, g.mul(steps, op.high))
    return _linear(g, "QuantizeLinear", x, step, op.axis, np.array(op.zero_point, np.int8))


@maps(Dequantize)
def dequantize(op: Dequantize, g: OnnxBuilder, q: Value, bound: Value) -> Value:
    # Left to the builder, a long list would be divided in the run, and the layer not be integer.
    known = bound.constant
    step = g.div(bound, op.levels) if known is None else g.constant(known / op.levels, known.dtype)
    if q.dtype.itemsize == 1 and step.dtype == FLOAT32:
        return _linear(g, "DequantizeLinear", q, step, op.axis, np.array(op.zero_point, q.dtype))
    whole = g.cast(q, step.dtype)
    centered = g.sub(whole, op.zero_point) if op.zero_point else whole
    return g.mul(centered, _aligned(g, step, q, op.axis))


@maps(Saturate, since=11)
def saturate(op: Saturate, g: OnnxBuilder, x: Value) -> Value:
    """Only ONNX's own quantization gives this op before an export, so ties go to even."""
    bounds = np.iinfo(op.dtype)
    is_whole = (op.low + op.zero_point, op.high + op.zero_point) == (bounds.min, bounds.max)
    if not op.ties_to_even:
        raise UnsupportedError("rounding ties away from zero has no ONNX form")
    if not is_whole or op.dtype.itemsize > 1 or x.dtype != FLOAT32:
        held = g.apply("round", g.apply("clip", x, parameters=(op.low, op.high)))
        return g.cast(g.add(held, op.zero_point), op.dtype)
    step, source = g.constant(1, FLOAT32), x.producer
    while source and source.op.name == "Identity":
        source = source.inputs[0].producer
    if source and source.op.name == "Div" and source.inputs[1].type.dims == ():
        x, step = source.inputs
    return _linear(g, "QuantizeLinear", x, step, None, np.array(op.zero_point, op.dtype))
