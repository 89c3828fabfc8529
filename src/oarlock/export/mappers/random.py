"""Random numbers."""

from __future__ import annotations

from oarlock.core.graph import Value
from oarlock.core.ops.random import Random
from oarlock.export.builder import OnnxBuilder
from oarlock.export.registry import maps

_LAST_WITH_KERNELS = 21


@maps(Random, since=8)
def random(op: Random, g: OnnxBuilder, shape: Value) -> Value:
    if g.opset > _LAST_WITH_KERNELS:
        g.notices[f"ONNX Runtime loads random ops only up to opset {_LAST_WITH_KERNELS}"] = None
    op_type = f"Random{op.distribution.capitalize()}Like"
    seed = float(op.seed % 2**24) if op.seed else None  # The attribute is a float32.
    return g.onnx(op_type, g.full(shape, 0, op.dtype), result=op.dtype, seed=seed)
