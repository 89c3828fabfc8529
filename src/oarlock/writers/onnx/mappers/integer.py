"""Dynamic quantization, and weights of few bits."""

from __future__ import annotations

import numpy as np

from oarlock.core.graph import Value
from oarlock.core.ops.block_matmul import BlockMatMul
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.dynamic_quantize import QuantizeTensor
from oarlock.core.ops.integer import CenteredProduct
from oarlock.core.types import FLOAT32, FLOAT64, INT32
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.mappers.conv import flat_pads
from oarlock.writers.onnx.registry import maps


@maps(QuantizeTensor, since=11)
def quantize_tensor(op: QuantizeTensor, g: OnnxBuilder, x: Value) -> list[Value]:
    return g.onnx_all("DynamicQuantizeLinear", x, results=op.infer(x.type))


@maps(CenteredProduct, since=10)
def centered_product(op: CenteredProduct, g: OnnxBuilder, *operands: Value) -> Value:
    left, right, left_zero, right_zero = operands
    zeros = [g.scalar(x) if x.type.size == 1 else g.flatten(x) for x in operands[2:]]
    if isinstance(conv := op.layer, Conv):
        geometry = {"dilations": conv.dilations, "group": conv.groups, "strides": conv.strides}
        pads = conv.pads and flat_pads(conv.pads)
        return g.onnx("ConvInteger", left, right, *zeros, result=INT32, pads=pads, **geometry)  # type: ignore[arg-type]
    if left_zero.type.size == 1 and (right_zero.type.size == 1 or right.rank == 2):
        return g.onnx("MatMulInteger", left, right, *zeros, result=INT32)
    # ONNX Runtime has no kernel for other zero points.
    sides = (left, left_zero), (right, right_zero)
    return g.cast(g.matmul(*(g.sub(*(g.cast(x, FLOAT64) for x in side)) for side in sides)), INT32)


@maps(BlockMatMul, since=10)
def block_matmul(
    op: BlockMatMul, g: OnnxBuilder, a: Value, packed: Value, *by_block: Value
) -> Value:
    """In standard ops. The file keeps the packed bytes, and a runtime unpacks them as it loads."""
    places = g.constant(1 << np.arange(0, 8, op.bits), INT32)
    integers = g.apply("mod", g.div(g.unsqueeze(g.cast(packed, INT32), [3]), places), 2**op.bits)
    scales, zeros = (g.unsqueeze(x, [2]) for x in by_block)
    blocks = g.mul(g.sub(g.cast(g.reshape(integers, [0, 0, -1]), FLOAT32), zeros), scales)
    return g.matmul(a, g.transpose(g.narrow(g.reshape(blocks, [0, -1]), 1, 0, op.depth), [1, 0]))
