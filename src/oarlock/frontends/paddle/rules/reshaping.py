"""Ops that read a tensor's shape, or give its elements another."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import INT32, check_axis, product
from oarlock.errors import ModelError, OperandError
from oarlock.frontends.common.axes import as_matrix, element, insert_axis, length, sizes
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


@lowers("shape", pir=["shape(input)", "shape64(input)"], any_rank=True)
def shape(op: PaddleOp, g: Builder) -> Value:
    dims = g.shape(op.input("input"))
    return dims if op.type == "shape64" else g.cast(dims, INT32)


@lowers("size", pir="numel(input)", any_rank=True)
def size(op: PaddleOp, g: Builder) -> Value:
    return op.as_written(g.reduce("prod", g.shape(op.input("input"))))


@lowers("reshape", "reshape2", pir="reshape(x, shape)", ignores=["inplace"], any_rank=True)
def reshape(op: PaddleOp, g: Builder) -> Value:
    return g.reshape(op.input("x"), op.ints("shape_tensor", "shape"))


@lowers("transpose", "transpose2", pir="transpose(x)", ignores=["data_format"])
def transpose(op: PaddleOp, g: Builder) -> Value:
    x, order = op.input("x"), op.attr(("axis", "perm"))
    return g.transpose(x, order) if x.rank else x


@lowers("flatten", "flatten2")
def flatten_to_matrix(op: PaddleOp, g: Builder) -> Value:
    return as_matrix(g, op.input("x"), op.attr("axis", 1))


@lowers("flatten_contiguous_range", pir="flatten(x)")
def flatten(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    first, last = (check_axis(op.attr(n, 1), max(x.rank, 1)) for n in ("start_axis", "stop_axis"))
    if first > last:
        raise ModelError(f"start_axis {first} is after stop_axis {last}")
    if first == last and x.rank:
        return x
    rest = [sizes(g, x, range(last + 1, x.rank))] if last + 1 < x.rank else []
    # ONNX Runtime cannot solve for -1 beside an empty batch.
    return g.reshape(x, [*[0] * first, product(x.shape[first : last + 1]) or -1, *rest])


@lowers("unsqueeze", "unsqueeze2", pir="unsqueeze(x, axes)", ignores=["inplace"])
def unsqueeze(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    axes = op.ints("axes_tensor_list", "axes_tensor", "axes")
    if axes.constant is None:
        for index in range(length(axes)):
            x = insert_axis(g, x, element(g, axes, index))
        return x
    # Each axis counts in the shape that the ones before it left.
    is_new = [False] * x.rank
    for axis in axes.constant.tolist():
        is_new.insert(check_axis(axis, len(is_new) + 1), True)
    added = [axis for axis, new in enumerate(is_new) if new]
    return g.unsqueeze(x, added)


@lowers("stack", pir="stack(x)")
def stack(op: PaddleOp, g: Builder) -> Value:
    parts, axis = op.inputs("x"), op.attr("axis", 0)
    if not parts:
        raise OperandError("there is nothing to stack")
    return g.concat([g.unsqueeze(part, [axis]) for part in parts], axis)
