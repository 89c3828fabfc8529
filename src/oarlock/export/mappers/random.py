"""Random numbers."""

from __future__ import annotations

from oarlock.core.graph import Value
from oarlock.core.ops.random import Random
from oarlock.export.builder import OnnxBuilder
from oarlock.export.registry import maps


@maps(Random, since=8)
def random(op: Random, g: OnnxBuilder, shape: Value) -> Value:
    op_type = f"Random{op.distribution.capitalize()}Like"
    seed = float(op.seed % 2**24) if op.seed else None  # The attribute is a float32.
    return g.onnx(op_type, g.full(shape, 0, op.dtype), result=op.dtype, seed=seed)
