"""Arithmetic, comparisons and logic, element by element."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import FLOAT64, check_dtypes
from oarlock.formats.onnx.tensors import element_dtype
from oarlock.frontends.common.shifts import shifted_bits
from oarlock.frontends.onnx.dtypes import cast_to
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx

_SAME_NAMES = (
    "Abs Acos Acosh Add And Asin Asinh Atan Atanh Ceil Cos Cosh Div Equal Exp Expm1 Floor Greater "
    "Less Log Log1p Mul Neg Not Or Relu Round Sigmoid Sign Sin Sinh Softplus Sqrt Sub Tan Tanh Xor"
)
_FUNCTIONS = {name: name.lower() for name in _SAME_NAMES.split()} | {
    "BitwiseAnd": "and",
    "BitwiseNot": "not",
    "BitwiseOr": "or",
    "BitwiseXor": "xor",
    "GreaterOrEqual": "greater_equal",
    "HardSwish": "hard_swish",
    "IsNaN": "is_nan",
    "LessOrEqual": "less_equal",
}


@lowers_onnx(*_FUNCTIONS)
def plain(node: NodeReader, g: Builder) -> Value:
    return g.apply(_FUNCTIONS[node.type], *node.inputs())


@lowers_onnx("Max", "Min", "Sum", "Mean")
def across_inputs(node: NodeReader, g: Builder) -> Value:
    function, operands = {"Max": "max", "Min": "min"}.get(node.type, "add"), node.inputs()
    total = reduce(partial(g.apply, function), operands)
    return g.div(total, len(operands)) if node.type == "Mean" else total


def in_floats(g: Builder, x: Value, work: Callable[[Value], Value]) -> Value:
    """For a function of reals that the standard also allows on integers."""
    return work(x) if x.dtype.kind == "f" else g.cast(work(g.cast(x, FLOAT64)), x.dtype)


@lowers_onnx("Erf")
def error_function(node: NodeReader, g: Builder) -> Value:
    return in_floats(g, node.input(), partial(g.apply, "erf"))


@lowers_onnx("Reciprocal")
def reciprocal(node: NodeReader, g: Builder) -> Value:
    return g.div(1, node.input())


@lowers_onnx("Pow")
def power(node: NodeReader, g: Builder) -> Value:
    base, exponent = node.inputs()
    if exponent.dtype.kind == "f":
        return in_floats(g, base, lambda x: g.apply("pow", x, g.cast(exponent, x.dtype)))
    return g.apply("pow", base, g.cast(exponent, base.dtype))


@lowers_onnx("Mod")
def remainder(node: NodeReader, g: Builder) -> Value:
    return g.apply(node.choice("fmod", {0: "mod", 1: "fmod"}), *node.inputs())


@lowers_onnx("IsInf")
def is_infinite(node: NodeReader, g: Builder) -> Value:
    x, positive, negative = node.input(), node.attr("detect_positive"), node.attr("detect_negative")
    if positive and negative:
        return g.apply("is_inf", x)
    return g.apply("equal", x, math.inf if positive else -math.inf if negative else math.nan)


@lowers_onnx("Where")
def where(node: NodeReader, g: Builder) -> Value:
    return g.where(*node.inputs())


@lowers_onnx("Clip")
def clip(node: NodeReader, g: Builder) -> Value:
    x = node.input()
    if node.version < 11:
        return g.apply("clip", x, parameters=(node.attr("min"), node.attr("max")))
    bounds = [bound and g.scalar(bound) for bound in (node.optional(1), node.optional(2))]
    check_dtypes(x.type, *(bound.type for bound in bounds if bound))
    defaults = zip(bounds, (-math.inf, math.inf))
    known = [default if bound is None else bound.constant for bound, default in defaults]
    if x.dtype.kind == "f" and all(number is not None for number in known):
        return g.apply("clip", x, parameters=np.array(known).tolist())
    for function, bound in zip(("max", "min"), bounds):
        x = g.apply(function, x, bound) if bound else x
    return x


@lowers_onnx("Cast", ignores=["saturate", "round_mode"])  # Both are for 8-bit floats.
def conversion(node: NodeReader, g: Builder) -> Value:
    return cast_to(g, node.input(), element_dtype(node.attr("to")))


@lowers_onnx("CastLike", ignores=["saturate", "round_mode"])
def conversion_like(node: NodeReader, g: Builder) -> Value:
    return g.cast(node.input(0), node.input(1).dtype)


@lowers_onnx("BitShift")
def shift(node: NodeReader, g: Builder) -> Value:
    is_left = node.choice("direction", {"LEFT": True, "RIGHT": False})
    return shifted_bits(g, node.input(0), node.input(1), is_left)
