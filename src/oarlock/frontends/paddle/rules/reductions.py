"""Sums, extremes and norms over axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.reduction import Reduction
from oarlock.core.types import BOOL, FLOAT64, INT32, INT64, check_axis
from oarlock.errors import ModelError
from oarlock.frontends.common.axes import along, drop_axes, element, length, with_rank
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers

_KINDS: dict[str, Reduction] = {
    "sum": "sum", "mean": "mean", "prod": "prod", "max": "max", "min": "min",
    "amax": "max", "amin": "min", "all": "all", "any": "any",
}  # fmt: skip


def _axes(op: PaddleOp, g: Builder, x: Value) -> Value:
    axes = op.ints("axis_tensor", "axis_tensor_list", "dim", "axis", default=[])
    everything = op.attr("reduce_all", False) or axes.shape == (0,) or x.rank == 0
    return g.ints(range(x.rank)) if everything else axes


def _static_axes(op: PaddleOp, g: Builder, x: Value) -> list[int]:
    axes = _axes(op, g, x).constant
    if axes is None:
        raise op.unsupported("axis", "a tensor")
    return list(axes.tolist())


def _keeps_dims(op: PaddleOp) -> bool:
    return bool(op.attr("keep_dim", False))


def _as_reduced(op: PaddleOp, g: Builder, kind: Reduction, x: Value) -> Value:
    """x in the dtype that the op works in."""
    asked = op.dtype(("out_dtype", "dtype"), default=x.dtype)
    if kind in ("all", "any"):
        return g.cast(x, BOOL)
    if kind == "sum" and asked == x.dtype and x.dtype.kind != "f":
        return g.cast(x, op.declared_dtype(INT64 if x.dtype == BOOL else x.dtype))
    if kind == "mean" and x.dtype.kind in "biu":
        return g.cast(x, FLOAT64)
    return g.cast(x, INT32 if asked == BOOL else asked)


@lowers(
    *(f"reduce_{name}" for name in _KINDS),
    "mean",
    pir=[f"{name}(x, axis)" for name in _KINDS],
    ignores=["in_dtype"],
)
def reduction(op: PaddleOp, g: Builder) -> Value:
    given, kind = op.input("x"), _KINDS[op.type.removeprefix("reduce_")]
    x, axes, keeps = _as_reduced(op, g, kind, given), _axes(op, g, given), _keeps_dims(op)
    if axes.constant is None:
        for index in range(length(axes)):
            x = along(g, x, element(g, axes, index), lambda y, a: g.reduce(kind, y, [a], True))
        y = x if keeps else drop_axes(g, x, axes)
    else:
        counted = {check_axis(axis, x.rank) for axis in axes.constant.tolist()}
        y = g.reduce(kind, x, sorted(counted), keeps)
    if given.dtype.kind in "biu" and kind not in ("sum", "all", "any"):
        y = g.cast(y, op.declared_dtype(given.dtype))
    return op.as_written(y)


@lowers(pir="reduce_as(x, target)")
def reduce_as(op: PaddleOp, g: Builder) -> Value:
    x, target = op.input("x"), op.input("target")
    x = g.reduce("sum", g.cast(x, op.declared_dtype(x.dtype)), range(x.rank - target.rank))
    # Grouping each axis as (the target's size, the rest) sums just those of size 1 in the target.
    pairs = [g.shape(target), g.div(g.shape(x), g.shape(target))]
    grouped = g.reshape(x, g.concat([g.unsqueeze(column, [1]) for column in pairs], 1))
    return g.reduce("sum", grouped, range(1, grouped.rank, 2))


@lowers("logsumexp", pir="logsumexp(x)")
def logsumexp(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    axes = _static_axes(op, g, x)
    peak = g.reduce("max", x, axes, keepdims=True)
    peak = g.where(g.apply("is_inf", peak), 0, peak)
    total = g.reduce("sum", g.apply("exp", g.sub(x, peak)), axes, keepdims=True)
    y = g.add(g.apply("log", total), peak)
    return y if _keeps_dims(op) else op.as_written(g.squeeze(y, axes))


def vector_norm(
    g: Builder, x: Value, order: float, axes: Sequence[int] | None, keepdims: bool = False
) -> Value:
    if order == 2:
        return g.apply("sqrt", g.reduce("sum", g.mul(x, x), axes, keepdims))
    if order == 0:
        return g.reduce("sum", g.cast(g.apply("not_equal", x, 0), x.dtype), axes, keepdims)
    size = g.apply("abs", x)
    if math.isinf(order):
        return g.reduce("max" if order > 0 else "min", size, axes, keepdims)
    if order == 1:
        return g.reduce("sum", size, axes, keepdims)
    return g.apply("pow", g.reduce("sum", g.apply("pow", size, order), axes, keepdims), 1 / order)


@lowers("p_norm", pir="p_norm(x)", ignores=["epsilon"])  # Only the gradient uses epsilon.
def p_norm(op: PaddleOp, g: Builder) -> Value:
    x, axis = op.input("x"), op.attr("axis", -1)
    axes = None if op.attr("asvector", False) or not x.rank else [axis]
    return op.as_written(vector_norm(g, x, op.attr("porder", 2), axes, _keeps_dims(op)))


@lowers("frobenius_norm", pir="frobenius_norm(x, axis)", ignores=["in_dtype", "out_dtype"])
def frobenius_norm(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    return op.as_written(vector_norm(g, x, 2, _static_axes(op, g, x), _keeps_dims(op)))


@lowers("dist", pir="dist(x, y)")
def dist(op: PaddleOp, g: Builder) -> Value:
    return op.as_written(vector_norm(g, g.sub(op.input("x"), op.input("y")), op.attr("p", 2), None))


@lowers("l1_norm", "squared_l2_norm", pir=["l1_norm(x)", "squared_l2_norm(x)"])
def total_norm(op: PaddleOp, g: Builder) -> Value:
    x, declared = op.input("x"), op.declared()
    total = g.reduce("sum", g.apply("abs", x) if op.type == "l1_norm" else g.mul(x, x))
    return total if declared and declared.dims == () else with_rank(g, total, 1)


@lowers("norm", pir="norm(x)", outputs=["Out", "Norm"], ignores=["is_test"])
def normalize(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    x = op.input("x")
    squares = g.reduce("sum", g.mul(x, x), [op.attr("axis", 1)], keepdims=True)
    norm = g.apply("sqrt", g.add(squares, op.attr("epsilon", 1e-10)))
    return g.div(x, norm), norm


@lowers("clip_by_norm", pir="clip_by_norm(x)")
def clip_by_norm(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    return _capped(g, x, vector_norm(g, x, 2, None), op.attr("max_norm"))


@lowers("renorm", pir="renorm(x)")
def renorm(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    others = [axis for axis in range(x.rank) if axis != check_axis(op.attr("axis"), x.rank)]
    return _capped(g, x, vector_norm(g, x, op.attr("p"), others, True), op.attr("max_norm"))


def _capped(g: Builder, x: Value, norm: Value, limit: float) -> Value:
    return g.mul(x, g.where(g.apply("greater", norm, limit), g.div(limit, norm), 1))


@lowers("cos_sim", outputs=["Out", "XNorm", "YNorm"])
def cosine_similarity(op: PaddleOp, g: Builder) -> tuple[Value, ...]:
    x, y = (g.reshape(op.input(name), [0, -1]) for name in ("x", "y"))
    x_norm, y_norm = (vector_norm(g, rows, 2, [1], keepdims=True) for rows in (x, y))
    cosine = g.div(g.reduce("sum", g.mul(x, y), [1], keepdims=True), g.mul(x_norm, y_norm))
    return cosine, x_norm, y_norm


@lowers("partial_sum", "partial_concat", pir=["partial_sum(x)", "partial_concat(x)"])
def combine_columns(op: PaddleOp, g: Builder) -> Value:
    start, count = op.attr("start_index", 0), op.attr("length", -1)
    parts = [g.narrow(x, 1, start) if start else x for x in op.inputs("x")]
    if not parts:
        raise ModelError("input x is missing")
    parts = [g.narrow(x, 1, 0, count) if count >= 0 else x for x in parts]
    return reduce(g.add, parts) if op.type == "partial_sum" else g.concat(parts, 1)
