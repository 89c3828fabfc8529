"""Ops that read or write at indices held in a tensor."""

from __future__ import annotations

from oarlock.core.graph import Value
from oarlock.core.ops.indexing import (
    Combine,
    Gather,
    GatherElements,
    GatherNd,
    NonZero,
    ScatterElements,
    ScatterNd,
)
from oarlock.core.types import BOOL, FLOAT32, INT64, check_axis
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.registry import maps


@maps(Gather)
def gather(op: Gather, g: OnnxBuilder, x: Value, indices: Value) -> Value:
    axis, known = check_axis(op.axis, x.rank), indices.constant
    if op.wraps and g.opset < 11 and (known is None or (known < 0).any()):
        indices = g.cast(indices, INT64)
        negative = g.cast(g.apply("less", indices, 0), INT64)
        indices = g.add(indices, g.mul(negative, g.scalar(g.dim(x, axis))))
    return g.onnx("Gather", x, indices, axis=axis)


@maps(GatherNd, since=11)
def gather_nd(op: GatherNd, g: OnnxBuilder, x: Value, indices: Value) -> Value:
    return g.onnx("GatherND", x, g.cast(indices, INT64))


@maps(GatherElements, since=11)
def gather_elements(op: GatherElements, g: OnnxBuilder, x: Value, indices: Value) -> Value:
    return g.onnx("GatherElements", x, indices, axis=op.axis)


def _scatter(
    g: OnnxBuilder,
    op_type: str,
    combine: Combine,
    x: Value,
    indices: Value,
    updates: Value,
    axis: int | None = None,
) -> Value:
    if combine == "set":
        return g.onnx(op_type, x, g.cast(indices, INT64), updates, axis=axis)
    g.require(18 if combine in ("max", "min") else 16)
    wide = FLOAT32 if x.dtype == "float16" else x.dtype  # Runtimes do not combine in float16.
    operands = g.cast(x, wide), g.cast(indices, INT64), g.cast(updates, wide)
    return g.cast(g.onnx(op_type, *operands, axis=axis, reduction=combine), x.dtype)


@maps(ScatterNd, since=11)
def scatter_nd(op: ScatterNd, g: OnnxBuilder, x: Value, indices: Value, updates: Value) -> Value:
    return _scatter(g, "ScatterND", op.combine, x, indices, updates)


@maps(ScatterElements, since=11)
def scatter_elements(
    op: ScatterElements, g: OnnxBuilder, x: Value, indices: Value, updates: Value
) -> Value:
    return _scatter(g, "ScatterElements", op.combine, x, indices, updates, op.axis)


@maps(NonZero, since=9)
def non_zero(op: NonZero, g: OnnxBuilder, x: Value) -> Value:
    flags = g.cast(x, BOOL) if x.rank else g.flatten(g.cast(x, BOOL))
    found = g.transpose(g.onnx("NonZero", flags, dims=(flags.rank, None)), [1, 0])
    return found if x.rank else g.narrow(found, 1, 0, 0)
