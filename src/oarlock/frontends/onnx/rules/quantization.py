"""QDQ and QLinear ops. Layers are lowered in floats, and an engine's passes make them integer."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.integer import Saturate
from oarlock.core.ops.quantize import Dequantize
from oarlock.core.types import FLOAT32, DType, check_axis, check_dtypes
from oarlock.errors import UnsupportedError
from oarlock.formats.onnx.tensors import element_dtype
from oarlock.frontends.common.axes import on_axis, positions
from oarlock.frontends.common.linalg import numpy_matmul
from oarlock.frontends.onnx.contrib import microsoft
from oarlock.frontends.onnx.dtypes import held_as
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx
from oarlock.frontends.onnx.rules.convolutions import convolved


def _spread(g: Builder, values: Value, x: Value, axis: int, block: int) -> Value:
    """Scales or zero points, shaped to broadcast against x."""
    if block:
        blocks = g.div(positions(g, g.dim(x, axis)), block)
        return g.gather(values, blocks, axis)
    if values.type.size == 1 or values.rank != 1:
        return g.scalar(values) if values.type.size == 1 else values
    return on_axis(g, values, axis, x.rank)


def _uniform(zero_point: Value | None) -> int | None:
    """The one zero point of all channels, if there is one and it is known."""
    if zero_point is None:
        return 0
    known = zero_point.constant
    return None if known is None or len(np.unique(known)) != 1 else int(known.flat[0])


def _quantized(
    g: Builder,
    scaled: Value,
    zero_point: Value | None,
    dtype: DType,
    spread: Callable[[Value], Value],
) -> Value:
    if dtype.kind not in "iu" or dtype.itemsize > 2:
        raise UnsupportedError(f"quantizing to {dtype} is not supported")
    bounds, uniform = np.iinfo(dtype), _uniform(zero_point)
    if zero_point and uniform is None:
        scaled = g.add(g.apply("round", scaled), spread(g.cast(zero_point, scaled.dtype)))
    zero = uniform or 0
    return g.emit(Saturate(dtype, bounds.min - zero, bounds.max - zero, True, zero), scaled)


def dequantized(
    g: Builder, q: Value, scale: Value, zero_point: Value | None, axis: int, block: int = 0
) -> Value:
    if zero_point:
        check_dtypes(q.type, zero_point.type, kinds="iu")
    uniform = _uniform(zero_point)
    if uniform is not None and not block and (scale.rank <= 1 or scale.type.size == 1):
        if scale.type.size == 1:
            return g.emit(Dequantize(None, 1, uniform), q, g.scalar(scale))
        return g.emit(Dequantize(check_axis(axis, q.rank), 1, uniform), q, scale)
    real = g.cast(q, scale.dtype)
    if zero_point:
        real = g.sub(real, _spread(g, g.cast(zero_point, scale.dtype), q, axis, block))
    return g.mul(real, _spread(g, scale, q, axis, block))


def _block(node: NodeReader) -> int:
    if (block := node.attr("block_size", 0)) < 0:
        raise node.unsupported("block_size")
    return int(block)


@lowers_onnx("QuantizeLinear", *microsoft("QuantizeLinear"), ignores=["saturate"])  # for float8
def quantize(node: NodeReader, g: Builder) -> Value:
    x, scale, zero_point = node.input(), node.input(1), node.optional(2)
    spread = partial(_spread, g, x=x, axis=node.attr("axis", 1), block=_block(node))
    code = node.attr("output_dtype", 0)
    dtype = zero_point.dtype if zero_point else element_dtype(code) if code else np.dtype("uint8")
    scaled = g.div(g.cast(x, FLOAT32), spread(g.cast(scale, FLOAT32)))
    return _quantized(g, scaled, zero_point, dtype, spread)


@lowers_onnx("DequantizeLinear", *microsoft("DequantizeLinear"))
def dequantize(node: NodeReader, g: Builder) -> Value:
    q, scale, zero_point = node.input(), node.input(1), node.optional(2)
    y = dequantized(g, q, scale, zero_point, node.attr("axis", 1), _block(node))
    code = node.attr("output_dtype", 0)
    return g.cast(y, held_as(element_dtype(code))) if code else y


def requantized(g: Builder, y: Value, scale: Value, zero_point: Value) -> Value:
    return _quantized(g, g.div(y, g.scalar(scale)), zero_point, zero_point.dtype, g.scalar)


@lowers_onnx("QLinearConv")
def quantized_conv(node: NodeReader, g: Builder) -> Value:
    x = dequantized(g, node.input(0), node.input(1), node.input(2), axis=1)
    weight = dequantized(g, node.input(3), node.input(4), node.input(5), axis=0)
    if bias := node.optional(8):
        bias = g.mul(g.cast(bias, FLOAT32), g.mul(node.input(1), node.input(4)))
    return requantized(g, convolved(node, g, x, weight, bias), node.input(6), node.input(7))


@lowers_onnx("QLinearMatMul")
def quantized_matmul(node: NodeReader, g: Builder) -> Value:
    left = dequantized(g, node.input(0), node.input(1), node.input(2), axis=-2)
    right = dequantized(g, node.input(3), node.input(4), node.input(5), axis=-1)
    return requantized(g, numpy_matmul(g, left, right), node.input(6), node.input(7))
