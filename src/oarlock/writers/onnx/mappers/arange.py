"""Evenly spaced numbers."""

from __future__ import annotations

from oarlock.core.graph import Value
from oarlock.core.ops.arange import Range
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.registry import maps


@maps(Range, since=9)
def range_(op: Range, g: OnnxBuilder, start: Value, end: Value, step: Value) -> Value:
    if g.opset < 11 and start.dtype.kind == "i" and start.constant == 0 and step.constant == 1:
        return g.cast(g.arange(end), start.dtype)
    if start.dtype.kind != "f" or (step.constant is not None and abs(step.constant) == 1):
        return g.onnx("Range", start, end, step)
    # Runtimes count and step in float64, which can add an element that Paddle does not have.
    count = g.apply("relu", g.apply("ceil", g.div(g.sub(end, start), step)))
    is_first = g.apply("equal", g.arange(count), 0)
    return g.onnx("CumSum", g.where(is_first, start, step), g.constant(0, "int64"))
