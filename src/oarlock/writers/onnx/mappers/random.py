"""Random numbers."""

from __future__ import annotations

from oarlock.core.graph import Value
from oarlock.core.ops.random import Random
from oarlock.core.types import FLOAT32, FLOAT64, DType
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.registry import maps

_LAST_WITH_KERNELS = 21


@maps(Random, since=8)
def random(op: Random, g: OnnxBuilder, shape: Value) -> Value:
    if g.opset > _LAST_WITH_KERNELS:
        g.notices[f"ONNX Runtime loads random ops only up to opset {_LAST_WITH_KERNELS}"] = None
    op_type = f"Random{op.distribution.capitalize()}Like"

    def draw(dtype: DType, offset: int = 0) -> Value:
        seed = float((op.seed + offset) % 2**24) if op.seed else None  # The attribute is a float32.
        drawn = g.onnx(op_type, g.full(shape, 0, dtype), dims=dims, result=dtype, seed=seed)
        return g.cast(drawn, op.dtype)

    dims = op.infer(shape.type).dims
    if op.distribution == "uniform" and op.dtype == FLOAT64:  # OpenVINO draws only float32.
        return g.add(draw(FLOAT32), g.mul(draw(FLOAT32, 1), 2**-24))
    return draw(op.dtype)
