"""Distinct rows."""

from __future__ import annotations

from oarlock.core.graph import Value
from oarlock.core.ops.unique import Unique
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.registry import maps


@maps(Unique, since=11)
def unique(op: Unique, g: OnnxBuilder, x: Value) -> list[Value]:
    x = g.cast(x, "float32") if x.dtype == "float16" else x
    return g.onnx_all("Unique", x, results=4, axis=0 if x.rank > 1 else None, sorted=1)[1:]
