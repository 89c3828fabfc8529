"""Arithmetic on two or more tensors, element by element."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import FLOAT32, FLOAT64
from oarlock.errors import ModelError, OperandError
from oarlock.frontends.common.axes import sizes
from oarlock.frontends.common.shifts import shifted_bits
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers
from oarlock.frontends.paddle.rules.unary import truncate

_FUNCTIONS = {
    "add": "add", "grad_add": "add", "sub": "sub", "subtract": "sub", "minus": "sub",
    "mul": "mul", "multiply": "mul", "div": "div", "divide": "div", "pow": "pow",
    "max": "max", "maximum": "max", "min": "min", "minimum": "min",
    "floordiv": "floor_div", "floor_divide": "floor_div", "mod": "mod", "remainder": "mod",
    "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor",
}  # fmt: skip
_LAYOUT_HINTS = ("x_data_format", "y_data_format")


def align_ranks(g: Builder, x: Value, y: Value, axis: int) -> tuple[Value, Value]:
    """Pad the operand of lower rank, so that broadcasting lays it from `axis` on."""
    if axis == -1 or x.rank == y.rank:
        return x, y
    low, high = sorted((x, y), key=lambda operand: operand.rank)
    start = axis if axis >= 0 else high.rank - low.rank + axis + 1
    spare = high.rank - start - low.rank
    if start < 0 or start >= high.rank:
        raise OperandError(f"cannot lay {low.type} over {high.type} from axis {axis}")
    if spare < 0:  # Early releases allowed trailing axes of size 1 to overhang.
        padded = g.squeeze(low, range(low.rank + spare, low.rank))
    else:
        padded = g.unsqueeze(low, range(low.rank, low.rank + spare))
    return (padded, y) if low is x else (x, padded)


def _operands(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    x, y = align_ranks(g, op.input("x"), op.input("y"), op.attr("axis", -1))
    if op.is_pir:  # PIR promotes inside the op, and declares what to.
        dtype = op.declared_dtype(x.dtype)
        return g.cast(x, dtype), g.cast(y, dtype)
    return x, y


def _as_released(op: PaddleOp, function: str) -> str:
    """The function as the file's release had it: early ones truncate integer division."""
    is_lite = op.scope.program.dialect == "lite"
    if function == "floor_div" and (is_lite or op.predates(2, 6)):
        return "div"
    if function == "mod" and op.predates(2, 0):
        return "fmod"
    return function


@lowers(
    *(f"elementwise_{n}" for n in ("add", "sub", "mul", "div", "pow", "max", "min", "mod")),
    *("elementwise_floordiv", "grad_add", "minus", "bitwise_and", "bitwise_or", "bitwise_xor"),
    pir=[
        f"{name}(x, y)"
        for name in (
            *("add", "subtract", "multiply", "divide", "elementwise_pow", "maximum", "minimum"),
            *("remainder", "floor_divide", "bitwise_and", "bitwise_or", "bitwise_xor"),
        )
    ],
    ignores=_LAYOUT_HINTS,
)
def binary(op: PaddleOp, g: Builder) -> Value:
    x, y = _operands(op, g)
    function = _FUNCTIONS[op.type.removeprefix("elementwise_")]
    if x.dtype.kind in "iu":
        function = _as_released(op, function)
    elif x.dtype.kind == "b":
        function = {"add": "or", "mul": "and", "max": "or", "min": "and"}.get(function, function)
    return g.apply(function, x, y)


@lowers(pir="trunc_divide(x, y)")
def truncated_quotient(op: PaddleOp, g: Builder) -> Value:
    quotient = g.div(*_operands(op, g))
    return truncate(g, quotient) if quotient.dtype.kind == "f" else quotient


@lowers("elementwise_fmax", "elementwise_fmin", pir=["fmax(x, y)", "fmin(x, y)"])
def extreme_past_nan(op: PaddleOp, g: Builder) -> Value:
    x, y = _operands(op, g)
    result = g.apply(op.type[-3:], x, y)
    if x.dtype.kind != "f":
        return result
    return g.where(g.apply("is_nan", x), y, g.where(g.apply("is_nan", y), x, result))


@lowers("elementwise_heaviside", pir="heaviside(x, y)")
def heaviside(op: PaddleOp, g: Builder) -> Value:
    x, y = _operands(op, g)
    return g.where(g.apply("equal", x, 0), y, g.cast(g.apply("greater", x, 0), x.dtype))


@lowers("atan2", pir="atan2(x1, x2)")
def atan2(op: PaddleOp, g: Builder) -> Value:
    y, x = op.input("x1"), op.input("x2")
    dtype = y.dtype if y.dtype.kind == "f" else FLOAT64
    return g.apply("atan2", g.cast(y, dtype), g.cast(x, dtype))


@lowers(pir="copysign(x, y)")
def copysign(op: PaddleOp, g: Builder) -> Value:
    x, y = _operands(op, g)
    if y.dtype.kind == "f":  # Only its reciprocal shows the sign of a zero.
        y = g.where(g.apply("equal", y, 0), g.div(1, y), y)
    size = g.apply("abs", x)
    return g.where(g.apply("less", y, 0), g.apply("neg", size), size)


@lowers(pir=["bitwise_left_shift(x, y)", "bitwise_right_shift(x, y)"])
def shift(op: PaddleOp, g: Builder) -> Value:
    is_left, keeps_sign = op.type == "bitwise_left_shift", op.attr("is_arithmetic", True)
    return shifted_bits(g, op.input("x"), op.input("y"), is_left, keeps_sign)


@lowers("scale", pir="scale(x, scale)", any_rank=True)
def scale(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    factor = op.scalar("scale_tensor", "scale", dtype=x.dtype, default=1)
    bias = op.scalar("bias", dtype=x.dtype, default=0)
    steps = [("mul", factor, 1), ("add", bias, 0)]
    for function, operand, neutral in steps if op.attr("bias_after_scale", True) else steps[::-1]:
        if operand.constant is None or operand.constant != neutral:
            x = g.apply(function, x, operand)
    return x


@lowers("pow", pir="pow(x)")
def power(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    x = g.cast(x, op.declared_dtype(x.dtype)) if op.is_pir else x
    exponent = op.scalar("factor_tensor", "factor", "y", dtype=x.dtype, default=1)
    if exponent.constant is not None and exponent.constant.item() in (1, 2, 3):
        return reduce(g.mul, [x] * int(exponent.constant))
    return g.apply("pow", x, exponent)


@lowers("clip", pir="clip(x, min, max)")
def clip(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    x = g.cast(x, op.declared_dtype(x.dtype)) if op.is_pir else x
    low, high = (_bound(op, g, name, x) for name in ("min", "max"))
    if low.constant is None or high.constant is None or x.dtype.kind != "f":
        return g.apply("min", g.apply("max", x, low), high)
    return g.apply("clip", x, parameters=(low.constant.item(), high.constant.item()))


def _bound(op: PaddleOp, g: Builder, name: str, x: Value) -> Value:
    given = op.optional(name)
    if x.dtype.kind == "f" or (given and given.constant is None):
        return op.scalar(name, dtype=x.dtype)
    # An open bound is the dtype's limit rounded to a float, which may lie just outside the dtype.
    limits = np.iinfo(x.dtype)
    return g.constant(int(min(max(op.number(name), limits.min), limits.max)), x.dtype)


@lowers("sum", pir="add_n(x)")
def add_all(op: PaddleOp, g: Builder) -> Value:
    terms = op.inputs("x")
    if not terms:
        raise ModelError("input x is missing")
    return reduce(g.add, terms)


@lowers("lerp", pir="lerp(x, y, weight)")
def lerp(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    return g.add(x, g.mul(op.input("weight"), g.sub(op.input("y"), x)))


@lowers("where", pir="where(condition, x, y)")
def where(op: PaddleOp, g: Builder) -> Value:
    return g.where(op.input("condition"), *_operands(op, g))


@lowers(pir="masked_fill(x, mask, value)")
def masked_fill(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    return g.where(op.input("mask"), g.cast(op.input("value"), x.dtype), x)


@lowers(
    "isclose", "allclose", pir=[f"{n}(input, other, rtol, atol)" for n in ("isclose", "allclose")]
)
def closeness(op: PaddleOp, g: Builder) -> Value:
    x, y = op.input("input"), op.input("other")
    if x.dtype not in (FLOAT32, FLOAT64):
        x, y = g.cast(x, FLOAT64), g.cast(y, FLOAT64)
    relative, absolute = (_tolerance(op, g, name, x) for name in ("rtol", "atol"))
    gap, size = g.apply("abs", g.sub(x, y)), g.apply("abs", y)
    near = g.apply("less_equal", gap, g.add(g.mul(size, relative), absolute))
    close = g.apply(
        "or", g.apply("and", near, g.apply("less", gap, math.inf)), g.apply("equal", x, y)
    )
    if op.attr("equal_nan", False):
        close = g.apply("or", close, g.apply("and", g.apply("is_nan", x), g.apply("is_nan", y)))
    return close if op.type == "isclose" else op.as_written(g.reduce("all", close))


def _tolerance(op: PaddleOp, g: Builder, name: str, x: Value) -> Value:
    if op.optional(name):
        return op.scalar(name, dtype=x.dtype)
    return g.constant(float(op.attr(name)), x.dtype)  # The attribute is text.


@lowers("equal_all", pir="equal_all(x, y)")
def equal_all(op: PaddleOp, g: Builder) -> Value:
    x, y = op.input("x"), op.input("y")
    if x.rank != y.rank:
        return op.as_written(g.constant(False))
    axes = range(x.rank)
    same_shape = g.reduce("all", g.apply("equal", g.shape(x), g.shape(y)))
    if x.rank:  # Comparing only what both have keeps unequal shapes from being an error.
        common = g.apply("min", sizes(g, x, axes), sizes(g, y, axes))
        x, y = (g.slice(operand, axes, [0] * len(axes), common) for operand in (x, y))
    return op.as_written(g.apply("and", same_shape, g.reduce("all", g.apply("equal", x, y))))
