"""Layers on integers whose activations are quantized in the run, and weights of few bits."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.block_matmul import BlockMatMul, unpacked
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.dynamic_quantize import QuantizeTensor
from oarlock.core.ops.integer import CenteredProduct
from oarlock.core.ops.matmul import MatMul
from oarlock.core.types import FLOAT32, INT32, INT64, Array, differ
from oarlock.errors import ModelError, UnsupportedError
from oarlock.frontends.common.axes import on_axis
from oarlock.frontends.common.linalg import numpy_matmul
from oarlock.frontends.onnx.contrib import microsoft
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx
from oarlock.frontends.onnx.windows import known_pads, read_window


@lowers_onnx("DynamicQuantizeLinear")
def quantize_tensor(node: NodeReader, g: Builder) -> list[Value]:
    return g.emit_all(QuantizeTensor(), node.input())


def _aligned(g: Builder, zero: Value | None, x: Value, axis: int) -> Value:
    """A zero point that broadcasts against x. One that is a vector runs along `axis`."""
    if zero is None or zero.type.size == 1:
        return g.scalar(zero) if zero else g.constant(0, x.dtype)
    return on_axis(g, zero, axis, x.rank) if zero.rank == 1 else zero


def _integer_matmul(g: Builder, pair: Sequence[Value], zeros: Sequence[Value | None]) -> Value:
    def multiply(left: Value, right: Value) -> Value:
        aligned = _aligned(g, zeros[0], left, -2), _aligned(g, zeros[1], right, -1)
        for zero, axis in zip(aligned, (-1, -2)):
            if zero.rank >= -axis and differ(zero.shape[axis], 1):
                raise ModelError(f"the zero point {zero.type} varies along the sum")
        return g.emit(CenteredProduct(MatMul()), left, right, *aligned)

    return numpy_matmul(g, pair[0], pair[1], multiply)


def scaled_matmul(
    g: Builder, pair: Sequence[Value], scales: Sequence[Value], zeros: Sequence[Value | None]
) -> Value:
    return g.mul(g.cast(_integer_matmul(g, pair, zeros), FLOAT32), g.mul(*scales))


def dynamic_matmul(g: Builder, x: Value, weight: Value, scale: Value, zero: Value | None) -> Value:
    integers, own_scale, own_zero = g.emit_all(QuantizeTensor(), x)
    return scaled_matmul(g, (integers, weight), (own_scale, scale), (own_zero, zero))


@lowers_onnx("MatMulInteger")
def integer_matmul(node: NodeReader, g: Builder) -> Value:
    return _integer_matmul(g, (node.input(0), node.input(1)), (node.optional(2), node.optional(3)))


@lowers_onnx("ConvInteger")
def integer_conv(node: NodeReader, g: Builder) -> Value:
    x, weight, window = node.input(0), node.input(1), read_window(node, node.input(1))
    zero = g.scalar(node.optional(2) or g.constant(0, x.dtype))
    if (pads := known_pads(amounts := window.amounts(g, x))) is None:
        x, pads = g.pad(x, dict(enumerate(amounts, 2)), zero), ((0, 0),) * len(amounts)
    conv = Conv(window.strides, pads, window.dilations, node.attr("group"))
    return g.emit(CenteredProduct(conv), x, weight, zero, _aligned(g, node.optional(3), weight, 0))


@lowers_onnx(*microsoft("DynamicQuantizeMatMul", "MatMulIntegerToFloat"))
def matmul_to_float(node: NodeReader, g: Builder) -> Value:
    x, weight, scale = map(node.input, range(3))
    if node.type.endswith("MatMul"):
        y, bias = dynamic_matmul(g, x, weight, scale, node.optional(3)), node.optional(4)
    else:
        zeros, bias = (node.optional(4), node.optional(5)), node.optional(6)
        y = scaled_matmul(g, (x, weight), (scale, node.input(3)), zeros)
    return g.add(y, bias) if bias else y


def _weight(node: NodeReader, index: int) -> Array:
    if (array := node.input(index).constant) is None:
        raise UnsupportedError(f"input {index} must be a weight")
    return array


@lowers_onnx(*microsoft("MatMulNBits"), ignores=["accuracy_level"])  # It allows less than float32.
def block_matmul(node: NodeReader, g: Builder) -> Value:
    node.refuse_inputs(4, "g_idx")
    bits = node.choice("bits", {n: n for n in (2, 4, 8)})
    block = node.choice("block_size", {2**n: 2**n for n in range(4, 13)})
    depth, columns, x = node.attr("K"), node.attr("N"), node.input()
    shape, packed = (columns, -(-depth // block)), _weight(node, 1)
    if (
        packed.dtype != np.uint8
        or min(shape) < 1
        or 8 * packed.size != math.prod(shape) * block * bits
    ):
        raise ModelError(f"{node.input(1).type} is no packed weight of {depth} by {columns}")
    zeros = _weight(node, 3) if node.optional(3) else np.full(shape, 2.0 ** (bits - 1))
    if zeros.dtype == np.uint8:
        zeros = unpacked(zeros.reshape(columns, -1), bits)[:, : shape[1]]
    by_block = (g.constant(each.reshape(shape), FLOAT32) for each in (_weight(node, 2), zeros))
    weights = g.constant(packed.reshape(*shape, block * bits // 8)), *by_block
    y = g.emit(BlockMatMul(bits, depth), g.unsqueeze(x, [0] * (x.rank == 1)), *weights)
    y = g.squeeze(y, [0] * (x.rank == 1))
    return g.add(y, node.input(5)) if node.optional(5) else y


@lowers_onnx(*microsoft("GatherBlockQuantized"))
def block_gather(node: NodeReader, g: Builder) -> Value:
    """Only the rows that are asked for are unpacked."""
    bits = node.choice("bits", {n: n for n in (2, 4, 8)})
    block = node.choice("block_size", {2**n: 2**n for n in range(4, 13)})
    node.choice("gather_axis", {0: 0})
    node.choice("quantize_axis", {1: 1, -1: 1})
    packed, scales = node.input(), node.input(2)
    if packed.dtype != np.uint8 or packed.rank != 2 or not packed.type.size:
        raise UnsupportedError(f"only a fixed matrix of uint8 is supported, not {packed.type}")
    count, width = (size or 0 for size in packed.shape)
    blocks = np.arange(width * 8 // bits) // block
    if scales.shape != (count, blocks[-1] + 1):
        raise ModelError(f"the scales {scales.type} do not suit {packed.type}")
    indices = g.flatten(node.input(1))

    def numbers(table: Value) -> Value:
        rows = g.unsqueeze(g.cast(g.gather(table, indices), INT32), [2])
        shifted = g.apply("floor_div", rows, g.constant(2 ** np.arange(0, 8, bits), INT32))
        flat = g.reshape(g.apply("mod", shifted, 2**bits), [0, g.mul(g.dim(table, 1), 8 // bits)])
        return g.cast(flat, scales.dtype)

    def by_column(rows: Value) -> Value:
        return g.gather(rows, g.constant(blocks, INT64), 1)

    zeros = by_column(numbers(node.input(3))) if node.optional(3) else 2 ** (bits - 1)
    y = g.mul(g.sub(numbers(packed), zeros), by_column(g.gather(scales, indices)))
    return g.reshape(y, [g.shape(node.input(1)), len(blocks)], zero_copies=False)
