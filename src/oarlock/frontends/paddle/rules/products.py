"""Matmul, and the other products of vectors and matrices."""

from __future__ import annotations

from functools import reduce

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.reduction import ArgReduce
from oarlock.core.types import INT64, check_axis
from oarlock.errors import ModelError, OperandError
from oarlock.frontends.common.axes import along, as_matrix, sizes, swap_last, with_rank
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.linalg import numpy_matmul
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers

# oneDNN's int8 scales count only beside int8 operands, which these rules refuse.
_INT8_SCALES = ("scale_x", "scale_y", "scale_out", "force_fp32_output")
_ANY_AXIS = 9  # how `cross` says that it was given none


def product(g: Builder, x: Value, y: Value, flip_x: bool = False, flip_y: bool = False) -> Value:
    """NumPy's matmul. The flags transpose an operand, unless it is a vector."""
    if not x.rank or not y.rank or x.dtype.itemsize == 1:
        raise OperandError(f"cannot multiply {x.type} by {y.type}")
    left = swap_last(g, x) if flip_x and x.rank > 1 else x
    right = swap_last(g, y) if flip_y and y.rank > 1 else y
    return numpy_matmul(g, left, right)


def _scaled(g: Builder, x: Value, factor: float) -> Value:
    return x if factor == 1 else g.mul(x, factor)


@lowers(
    *("matmul", "matmul_v2", "bmm", "mv"),
    pir=["matmul(x, y)", "bmm(x, y)", "mv(x, y)"],
    ignores=_INT8_SCALES,
)
def matmul(op: PaddleOp, g: Builder) -> Value:
    x, y = op.input("x"), op.input("y", "vec")
    op.choice("head_number", {1: None}, 1)
    flips = [op.attr((f"transpose_{side}", f"trans_{side}"), False) for side in "xy"]
    if op.type == "matmul" and not op.is_pir:  # The first version transposes vectors too.
        x = g.unsqueeze(x, [0]) if flips[0] and x.rank == 1 else x
        y = g.unsqueeze(y, [1]) if flips[1] and y.rank == 1 else y
    z = _scaled(g, product(g, x, y, *flips), op.attr("alpha", 1))
    return op.as_written(z)


@lowers("mul", ignores=_INT8_SCALES)
def flattened_matmul(op: PaddleOp, g: Builder) -> Value:
    x, y = op.input("x"), op.input("y")
    kept, summed = op.attr("x_num_col_dims", 1), op.attr("y_num_col_dims", 1)
    if not 0 < kept < x.rank:
        raise OperandError(f"x_num_col_dims = {kept} does not suit {x.type}")
    rows = x if kept == x.rank - 1 else g.reshape(x, [0] * kept + [-1])
    z = product(g, rows, as_matrix(g, y, summed))
    if y.rank - summed > 1:
        z = g.reshape(z, [*[0] * kept, sizes(g, y, range(summed, y.rank))])
    return z


@lowers(pir="linear_v2(input, weight, bias)")
def linear(op: PaddleOp, g: Builder) -> Value:
    y = product(g, op.input("input"), op.input("weight"), False, op.attr("transpose_weight", False))
    bias = op.optional("bias")
    return g.add(y, bias) if bias else y


@lowers("addmm", pir=["addmm(input, x, y)", "baddbmm(input, x, y)"])
def addmm(op: PaddleOp, g: Builder) -> Value:
    z = _scaled(g, product(g, op.input("x"), op.input("y")), op.attr("alpha", 1))
    return g.add(z, _scaled(g, op.input("input"), op.attr("beta", 1)))


@lowers("multi_dot", pir="multi_dot(x)")
def multi_dot(op: PaddleOp, g: Builder) -> Value:
    if not op.inputs("x"):
        raise ModelError("input x is missing")
    return op.as_written(reduce(lambda x, y: product(g, x, y), op.inputs("x")))


@lowers("dot", pir="dot(x, y)")
def dot(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    y, declared = g.reduce("sum", g.mul(x, op.input("y")), [-1]), op.declared()
    rank = len(op.declared_dims("x") or x.shape)
    keeps_axis = len(declared.dims) == rank if declared and declared.dims else op.predates(2, 5)
    return g.unsqueeze(y, [-1]) if keeps_axis else y


@lowers("kron", pir="kron(x, y)")
def kron(op: PaddleOp, g: Builder) -> Value:
    rank = max(op.input("x").rank, op.input("y").rank)
    x, y = (with_rank(g, op.input(name), rank) for name in "xy")
    pairs = g.mul(g.unsqueeze(x, range(1, 2 * rank, 2)), g.unsqueeze(y, range(0, 2 * rank, 2)))
    return g.reshape(pairs, g.mul(g.shape(x), g.shape(y)), zero_copies=False)


@lowers("cross", pir="cross(x, y)")
def cross(op: PaddleOp, g: Builder) -> Value:
    x, y, axis = op.input("x"), op.input("y"), op.attr(("dim", "axis"), _ANY_AXIS)
    if axis == _ANY_AXIS:
        is_three = g.cast(g.apply("equal", g.shape(x), 3), INT64)
        chosen = g.emit(ArgReduce("max", 0, keepdims=True), is_three)
    else:
        chosen = g.ints([check_axis(axis, x.rank)])
    x = require(g, x, g.apply("equal", g.gather(g.shape(x), chosen), 3), "expected an axis of 3")

    def turned(z: Value, order: list[int]) -> Value:
        return along(g, z, chosen, lambda rows, at: g.gather(rows, g.ints(order), at))

    forward = g.mul(turned(x, [1, 2, 0]), turned(y, [2, 0, 1]))
    return g.sub(forward, g.mul(turned(x, [2, 0, 1]), turned(y, [1, 2, 0])))
