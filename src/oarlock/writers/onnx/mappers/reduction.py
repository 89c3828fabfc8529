"""Ops that combine or rank the elements along axes."""

from __future__ import annotations

import numpy as np

from oarlock.core.graph import Value
from oarlock.core.ops.reduction import ArgReduce, CumSum, LayerNorm, Reduce, Softmax, TopK
from oarlock.core.ops.slicing import END
from oarlock.core.types import BOOL, FLOAT32, FLOAT64, INT32, INT64, check_axes, check_axis
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.registry import maps


@maps(Reduce)
def reduce(op: Reduce, g: OnnxBuilder, x: Value) -> Value:
    axes = sorted(check_axes(op.axes, x.rank))
    if not axes:
        return x
    if op.kind == "all":
        return g.apply("not", g.reduce("any", g.apply("not", x), axes, op.keepdims))
    if op.kind == "any":
        return g.cast(g.reduce("sum", g.cast(x, INT32), axes, op.keepdims), BOOL)
    is_global_pool = op.keepdims and x.rank == 4 and axes == [2, 3] and 0 not in x.shape
    if op.kind == "mean" and is_global_pool and x.dtype != FLOAT64:
        return g.onnx("GlobalAveragePool", x)  # It lets a runtime keep its layout for convs.
    op_type = f"Reduce{op.kind.capitalize()}"
    if g.opset < (13 if op.kind == "sum" else 18):
        return g.onnx(op_type, x, axes=axes, keepdims=op.keepdims)
    return g.onnx(op_type, x, g.ints(axes), keepdims=op.keepdims)


@maps(ArgReduce)
def arg_reduce(op: ArgReduce, g: OnnxBuilder, x: Value) -> Value:
    axis = check_axis(op.axis, x.rank)
    if x.dtype == INT64:  # Not every runtime has that kernel, and float64 would round.
        _, found = g.emit_all(TopK(axis, op.kind == "max"), x, g.ints([1]))
        return found if op.keepdims else g.squeeze(found, [axis])
    return g.onnx(f"Arg{op.kind.capitalize()}", x, axis=axis, keepdims=op.keepdims)


@maps(TopK)
def top_k(op: TopK, g: OnnxBuilder, x: Value, k: Value) -> list[Value]:
    if k.constant is not None and not k.constant.any():  # The checker refuses that.
        nothing = g.narrow(x, op.axis, 0, 0)
        return [nothing, g.cast(nothing, INT64)]
    axis, count = check_axis(op.axis, x.rank), None if k.constant is None else k.constant.item()
    sorts_all = count is not None and count == x.shape[axis]
    if g.opset >= 11 or x.dtype != FLOAT32 or not (op.largest or sorts_all):
        return g.onnx_all("TopK", x, g.ints(k), results=2, axis=op.axis, largest=op.largest)
    # Earlier opsets find only the largest floats, and before 10 their number is an attribute.
    if not op.largest:  # Negating would put NaN first.
        values, places = g.emit_all(TopK(axis), _reversed(g, x, axis), k)
        last = g.scalar(g.sub(g.dim(x, axis), 1))
        return [_reversed(g, y, axis) for y in (values, g.sub(last, places))]
    if g.opset < 10 and count:
        return g.onnx_all("TopK", x, results=2, axis=axis, k=count)
    return g.onnx_all("TopK", x, g.ints(k), results=2, axis=axis)


def _reversed(g: OnnxBuilder, x: Value, axis: int) -> Value:
    return g.slice(x, [axis], [-1], [-END], [-1])


@maps(CumSum, since=11)
def cum_sum(op: CumSum, g: OnnxBuilder, x: Value) -> Value:
    return g.onnx("CumSum", x, g.constant(op.axis, INT64))


@maps(Softmax)
def softmax(op: Softmax, g: OnnxBuilder, x: Value) -> Value:
    op_type, axis = "LogSoftmax" if op.log else "Softmax", check_axis(op.axis, x.rank)
    if g.opset >= 13:
        return g.onnx(op_type, x, axis=axis)
    # Earlier opsets take the axis together with all those after it.
    moved = g.move_axis(x, axis, -1)
    return g.move_axis(g.onnx(op_type, moved, axis=x.rank - 1, dims=moved.shape), -1, axis)


@maps(LayerNorm)
def layer_norm(op: LayerNorm, g: OnnxBuilder, x: Value) -> Value:
    axis = check_axis(op.axis, x.rank)
    sizes = [n for n in x.shape[axis:] if n]
    if g.opset >= 17 and len(sizes) == x.rank - axis and x.dtype != FLOAT64:
        ones = g.constant(np.ones(sizes), x.dtype)
        return g.onnx("LayerNormalization", x, ones, axis=axis, epsilon=float(op.epsilon))
    axes, wide = range(axis, x.rank), x if x.dtype == FLOAT64 else g.cast(x, FLOAT32)
    centered = g.sub(wide, g.reduce("mean", wide, axes, keepdims=True))
    variance = g.reduce("mean", g.apply("pow", centered, 2), axes, keepdims=True)
    return g.cast(g.div(centered, g.apply("sqrt", g.add(variance, op.epsilon))), x.dtype)
