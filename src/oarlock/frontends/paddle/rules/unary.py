"""Mathematical functions of one tensor, casts and copies."""

from __future__ import annotations

import math
from collections.abc import Callable

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import FLOAT32
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers
from oarlock.frontends.paddle.rules.complex_numbers import magnitude

_IN_CORE = (
    "sqrt", "exp", "expm1", "log", "log1p", "erf", "sin", "cos", "tan", "asin", "acos", "atan",
    "sinh", "cosh", "asinh", "acosh", "atanh",
)  # fmt: skip
_COMPOSED: dict[str, Callable[[Builder, Value], Value]] = {
    "rsqrt": lambda g, x: g.div(1, g.apply("sqrt", x)),
    "reciprocal": lambda g, x: g.div(1, x),
    "log2": lambda g, x: g.div(g.apply("log", x), math.log(2)),
    "log10": lambda g, x: g.div(g.apply("log", x), math.log(10)),
}


def _unary(*names: str) -> list[str]:
    return [f"{name}(x)" for name in names]


def as_float(op: PaddleOp, g: Builder, x: Value) -> Value:
    """Later releases take integers too, and give floats."""
    if x.dtype.kind in "fc":
        return x
    declared = op.declared_dtype(FLOAT32)
    return g.cast(x, declared if declared.kind == "f" else FLOAT32)


@lowers(*_IN_CORE, *_COMPOSED, pir=_unary(*_IN_CORE, *_COMPOSED))
def real_function(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    x = as_float(op, g, x)
    return _COMPOSED[op.type](g, x) if op.type in _COMPOSED else g.apply(op.type, x)


@lowers("abs", "sign", "square", "bitwise_not", pir=_unary("abs", "sign", "square", "bitwise_not"))
def exact_function(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    if op.type == "square":
        return g.mul(x, x)
    if op.type == "abs" and x.dtype.kind == "c":
        return magnitude(g, x)
    return g.apply(op.type.removeprefix("bitwise_"), x)


def truncate(g: Builder, x: Value) -> Value:
    return g.where(g.apply("less", x, 0), g.apply("ceil", x), g.apply("floor", x))


@lowers("floor", "ceil", "trunc", pir=_unary("floor", "ceil", "trunc"))
def whole_part(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    if x.dtype.kind in "iu":
        return x
    return truncate(g, x) if op.type == "trunc" else g.apply(op.type, x)


@lowers("round", pir="round(x)")
def round_off(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    decimals = op.attr("decimals", 0)
    if x.dtype.kind in "iu" and decimals >= 0:
        return x
    if not -30 <= decimals <= 30:
        raise op.unsupported("decimals", decimals)
    there, back = ("mul", "div") if decimals > 0 else ("div", "mul")
    scaled = g.apply(there, x, 10.0 ** abs(decimals)) if decimals else x
    if op.predates(3, 1):  # Halves went away from zero.
        whole = truncate(g, scaled)
        rounded = g.add(whole, truncate(g, g.mul(g.sub(scaled, whole), 2)))
        rounded = g.where(g.apply("is_inf", scaled), scaled, rounded)
    else:
        rounded = g.apply("round", scaled)
    return g.apply(back, rounded, 10.0 ** abs(decimals)) if decimals else rounded


@lowers("logit", pir="logit(x)")
def logit(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    if margin := op.attr("eps", 1e-6):
        x = g.apply("clip", x, parameters=(margin, 1 - margin))
    return g.apply("log", g.div(x, g.sub(1, x)))


@lowers(
    *("isnan", "isinf", "isfinite", "isnan_v2", "isinf_v2", "isfinite_v2"),
    pir=_unary("isnan", "isinf", "isfinite"),
)
def classify(op: PaddleOp, g: Builder) -> Value:
    x, test = op.input("x"), op.type.removesuffix("_v2")
    if x.dtype.kind in "biu":
        found = g.full(g.shape(x), test == "isfinite", bool)
    elif test == "isfinite":
        found = g.apply("less", g.apply("abs", x), math.inf)
    else:
        found = g.apply(test.replace("is", "is_"), x)
    if op.is_pir or op.type.endswith("_v2"):
        return found
    return op.as_written(g.reduce("all" if test == "isfinite" else "any", found))


@lowers("cast", pir="cast(x)", ignores=["in_dtype"], any_rank=True)
def cast(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    return g.cast(x, op.dtype(("out_dtype", "dtype")))


@lowers(
    *("assign", "share_data", "memcpy", "memcpy_d2h"),
    pir=_unary("assign", "share_data", "memcpy", "memcpy_d2h"),
    ignores=["dst_place_type"],
    any_rank=True,
)
def copy(op: PaddleOp, g: Builder) -> LodValue:
    return op.tensor("x")


@lowers(pir="assign_out_(x, output)", ignores=["output"], any_rank=True)
def copy_into(op: PaddleOp, g: Builder) -> LodValue:
    x = op.tensor("x")
    op.scope.write(op.operation.inputs["1"][0], x)
    return x


@lowers(
    "print",
    pir="print(in)",
    ignores=[
        *("first_n", "message", "summarize", "print_phase", "is_forward"),
        *(f"print_tensor_{part}" for part in ("name", "type", "shape", "layout", "lod")),
    ],
    any_rank=True,
)
def pass_silently(op: PaddleOp, g: Builder) -> LodValue:
    return op.tensor("in")
