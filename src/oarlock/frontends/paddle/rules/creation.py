"""Ops that make a tensor from a shape and some numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import FLOAT32, FLOAT64, INT64, DType, check_axis
from oarlock.errors import ModelError
from oarlock.frontends.common.axes import positions
from oarlock.frontends.common.checks import require
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers

_PLACEMENT = ("force_cpu", "place_type")
_VALUE_LISTS = (
    "values",
    *(f"{t}_values" for t in ("fp32", "fp64", "fp16", "int32", "int64", "bool", "int8")),
)


def shape_operand(op: PaddleOp) -> Value:
    return op.ints("shape_tensor", "shape_tensor_list", "shape")


def shape_like_batch(op: PaddleOp, g: Builder) -> Value:
    """The `shape` attribute, with one size taken from the input."""
    x, dims = op.tensor("input"), list(op.attr("shape"))
    source, target = op.attr("input_dim_idx", 0), op.attr("output_dim_idx", 0)
    counts_sequences = x.lod and source == 0 and op.type.startswith(("fill", "full"))
    size = g.sub(g.dim(x.lod[-1], 0), 1) if counts_sequences else g.dim(x.value, source)
    dims[check_axis(target, len(dims))] = size
    return g.ints(dims)


def _converted(number: Any, dtype: DType) -> Any:
    """A file holds the largest integers as floats, which round past their dtype's range."""
    if dtype.kind in "iu" and isinstance(number, float) and math.isfinite(number):
        limits = np.iinfo(dtype)
        return limits.max if number == float(limits.max) else number
    return number


def _fill(op: PaddleOp, g: Builder, dtype: DType) -> Value:
    text, number = op.attr("str_value", ""), op.attr("value", 0)
    if op.optional("value_tensor", "value"):
        return op.scalar("value_tensor", "value", dtype=dtype)
    if text:
        try:
            number = int(text) if text.lstrip("-").isdigit() else float(text)
        except ValueError:
            raise op.unsupported("str_value", text) from None
    return g.constant(_converted(number, dtype), dtype)


@lowers("fill_constant", pir=["full()", "full_with_tensor(value, shape)"], ignores=_PLACEMENT)
def full(op: PaddleOp, g: Builder) -> Value:
    return g.expand(_fill(op, g, op.dtype(default=FLOAT32)), shape_operand(op))


@lowers(pir="full_(output)", ignores=["output"])
def refill(op: PaddleOp, g: Builder) -> Value:
    return full(op, g)


@lowers("fill_constant_batch_size_like", pir="full_batch_size_like(input)", ignores=_PLACEMENT)
def full_like_batch(op: PaddleOp, g: Builder) -> Value:
    return g.expand(_fill(op, g, op.dtype(default=FLOAT32)), shape_like_batch(op, g))


@lowers("fill_any_like", "fill_zeros_like", pir="full_like(x, value)", any_rank=True)
def full_like(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    return g.expand(_fill(op, g, op.dtype(default=x.dtype)), g.shape(x))


@lowers("empty", pir="empty(shape)")
def empty(op: PaddleOp, g: Builder) -> Value:
    return g.full(shape_operand(op), 0, op.dtype(default=FLOAT32))


@lowers(pir="full_int_array()")
def int_array(op: PaddleOp, g: Builder) -> Value:
    return g.constant(op.attr("value"), op.dtype(default=INT64))


def listed_values(op: PaddleOp, g: Builder, dtype: DType) -> Value:
    """The tensor that an op spells out in its attributes."""
    lists = [op.attr(name, []) for name in _VALUE_LISTS]
    values: list[Any] = next(filter(None, lists), [])
    dims = op.attr("shape", [])
    if min(dims, default=0) < 0 or len(values) != math.prod(dims):
        raise ModelError(f"{len(values)} values do not fill the shape {dims}")
    return g.constant(np.reshape([_converted(value, dtype) for value in values], dims), dtype)


@lowers("assign_value", pir=["assign_value()", "assign_value_(output)"], ignores=["output"])
def assign_value(op: PaddleOp, g: Builder) -> Value:
    return listed_values(op, g, op.dtype())


def _spaced(op: PaddleOp, g: Builder, dtype: DType) -> Value:
    """Each half counts from its own end, so that both ends are exact."""
    start, stop = (g.cast(op.scalar(name, dtype=dtype), FLOAT64) for name in ("start", "stop"))
    count = op.scalar("num", dtype=INT64)
    count = require(g, count, g.apply("greater_equal", count, 0), "the count is negative")
    places, last = positions(g, count), g.apply("max", g.sub(count, 1), 1)
    step = g.div(g.sub(stop, start), g.cast(last, FLOAT64))
    rising = g.add(start, g.mul(step, g.cast(places, FLOAT64)))
    falling = g.sub(stop, g.mul(step, g.cast(g.sub(last, places), FLOAT64)))
    return g.where(g.apply("less", places, g.apply("max", g.div(count, 2), 1)), rising, falling)


@lowers("linspace", pir="linspace(start, stop, num)")
def linspace(op: PaddleOp, g: Builder) -> Value:
    dtype = op.dtype(default=op.input("start").dtype)
    return g.cast(_spaced(op, g, dtype), dtype)


@lowers("logspace", pir="logspace(start, stop, num, base)")
def logspace(op: PaddleOp, g: Builder) -> Value:
    dtype = op.dtype()
    base = g.cast(op.scalar("base", dtype=dtype), FLOAT64)
    return g.cast(g.apply("pow", base, _spaced(op, g, dtype)), dtype)
