"""Branches, loops and run-time checks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from oarlock.core.graph import Graph, Value
from oarlock.core.ops.control import If, Loop, Require
from oarlock.core.types import INT64
from oarlock.writers.onnx.builder import CONTROL_FLOW_OPSET, OnnxBuilder
from oarlock.writers.onnx.growing import with_dynamic_axes
from oarlock.writers.onnx.registry import maps


@maps(If, since=CONTROL_FLOW_OPSET)
def branch(op: If, g: OnnxBuilder, condition: Value, regions: Sequence[Graph]) -> list[Value]:
    return g.branch(condition, *(partial(g.inline, region) for region in regions))


@maps(Loop, since=CONTROL_FLOW_OPSET)
def loop(op: Loop, g: OnnxBuilder, *operands: Value, regions: Sequence[Graph]) -> list[Value]:
    (source,) = regions
    types = [x.type for x in source.inputs]
    with g.region([Value(x.type, x.name) for x in source.inputs]) as body:
        body.outputs = g.inline(source, body.inputs)
    firsts = [with_dynamic_axes(g, x, carried.dims) for x, carried in zip(operands[1:], types)]
    return g.emit_regions(op, [operands[0], *firsts], [body], types)


@maps(Require)
def require(op: Require, g: OnnxBuilder, x: Value, holds: Value) -> Value:
    """ONNX has no assertion, but runtimes refuse an index that is out of range."""
    if holds.constant is not None and holds.constant.all():
        return x
    if holds.type.size != 1:
        holds = g.reduce("all", g.flatten(holds), keepdims=True)
    label, fails = f"Check: {op.message}", g.apply("not", holds)
    if g.opset < 11 or holds.constant is not None:
        return g.onnx("Gather", g.unsqueeze(x, [0]), g.cast(g.scalar(fails), INT64), label=label)
    # OpenVINO checks the indices of GatherND, and not those of Gather.
    zero = g.onnx("GatherND", g.ints([0]), g.ints(fails), dims=(), label=label)
    return g.onnx("Gather", g.unsqueeze(x, [0]), zero)
