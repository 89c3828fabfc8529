"""Elementwise functions: one ONNX op where there is one, and otherwise a decomposition."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from oarlock.core.graph import Value
from oarlock.core.ops.elementwise import Cast, Elementwise, Where
from oarlock.core.types import BOOL, FLOAT64
from oarlock.errors import UnsupportedError
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.proto import element_type
from oarlock.writers.onnx.registry import maps

_SAME_NAME = (
    "add sub mul div pow less greater neg abs floor ceil round sqrt exp log sin cos tan "
    "asin acos atan sinh cosh tanh asinh acosh atanh erf sigmoid softplus"
)
# A function's ONNX op, then the names of the attributes that hold its parameters.
DIRECT: dict[str, tuple[str, ...]] = {
    **{function: (function.capitalize(),) for function in _SAME_NAME.split()},
    "is_nan": ("IsNaN",),
    "is_inf": ("IsInf",),
    "leaky_relu": ("LeakyRelu", "alpha"),
    "elu": ("Elu", "alpha"),
    "hard_sigmoid": ("HardSigmoid", "alpha", "beta"),
}


@maps(Elementwise)
def elementwise(op: Elementwise, g: OnnxBuilder, *operands: Value) -> Value:
    parameters = [float(n) for n in op.parameters]
    if operands[0].dtype == FLOAT64 and op.function in _IN_FLOAT64:
        return _IN_FLOAT64[op.function](g, *operands, *parameters)
    if op.function in DECOMPOSITIONS:
        return DECOMPOSITIONS[op.function](g, *operands, *parameters)
    if op.function not in DIRECT:
        raise UnsupportedError(f"{op.function} has no ONNX form")
    op_type, *names = DIRECT[op.function]
    attributes: dict[str, Any] = dict(zip(names, parameters))
    return g.onnx(op_type, *operands, **attributes)


@maps(Where)
def where(op: Where, g: OnnxBuilder, condition: Value, x: Value, y: Value) -> Value:
    if x.dtype == BOOL:  # Runtimes have no kernel for it.
        otherwise = g.apply("and", g.apply("not", condition), y)
        return g.apply("or", g.apply("and", condition, x), otherwise)
    return g.onnx("Where", condition, x, y)


@maps(Cast)
def cast(op: Cast, g: OnnxBuilder, x: Value) -> Value:
    if x.dtype == op.dtype:
        return x
    if op.dtype == BOOL and x.dtype == np.float32 and g.opset >= 11:
        return g.apply("not_equal", x, 0)  # OpenVINO casts NaN to false.
    return g.onnx("Cast", x, to=element_type(op.dtype), result=op.dtype)


def _logical(op_type: str, g: OnnxBuilder, *operands: Value) -> Value:
    return g.onnx(op_type if operands[0].dtype == BOOL else f"Bitwise{op_type}", *operands)


def _not(g: OnnxBuilder, x: Value) -> Value:
    if x.dtype == BOOL:
        return g.onnx("Not", x)
    return g.sub(g.constant(~np.zeros((), x.dtype)), x)


def _extreme(op_type: str, g: OnnxBuilder, x: Value, y: Value) -> Value:
    if x.type.size is None or x.type.dims != y.type.dims or x.dtype != np.float32:
        g.require(8)
    if x.dtype == np.int64:  # ONNX Runtime 1.23's own kernel is wrong from 2³¹ up, as is its Sign.
        return g.where(g.apply("greater" if op_type == "Max" else "less", x, y), x, y)
    return g.onnx(op_type, x, y)


def _sign(g: OnnxBuilder, x: Value) -> Value:
    if x.dtype != np.int64:
        return g.onnx("Sign", x)
    return g.sub(*(g.cast(g.apply(test, x, 0), x.dtype) for test in ("greater", "less")))


def _cos_by_sin(g: OnnxBuilder, x: Value) -> Value:
    half = g.apply("sin", g.mul(x, 0.5))
    return g.sub(1, g.mul(g.mul(half, half), 2))


def _equal(g: OnnxBuilder, x: Value, y: Value) -> Value:
    if g.opset >= 11 or x.dtype != np.float32:
        return g.onnx("Equal", x, y)
    differ = g.apply("or", g.apply("less", x, y), g.apply("greater", x, y))
    for side in (x, y):
        if side.constant is None or np.isnan(side.constant).any():
            differ = g.apply("or", differ, g.apply("is_nan", side))
    return g.apply("not", differ)


def _or_equal(strict: str, g: OnnxBuilder, x: Value, y: Value) -> Value:
    if g.opset >= 12:
        return g.onnx(f"{strict.capitalize()}OrEqual", x, y)
    if x.dtype.kind != "f":  # With NaN, "not greater" is not "less or equal".
        return g.apply("not", g.apply(strict, y, x))
    return g.apply("or", g.apply(strict, x, y), g.apply("equal", x, y))


def _fmod(g: OnnxBuilder, x: Value, y: Value) -> Value:
    if x.dtype.kind == "f":
        return g.onnx("Mod", x, y, fmod=1)
    return g.sub(x, g.mul(g.div(x, y), y))  # Runtimes take an integer fmod through float64.


def _mod(g: OnnxBuilder, x: Value, y: Value) -> Value:
    if x.dtype.kind != "f":
        return g.onnx("Mod", x, y)
    rest = g.apply("fmod", x, y)
    return g.where(_opposed(g, rest, y), g.add(rest, y), rest)


def _opposed(g: OnnxBuilder, rest: Value, divisor: Value) -> Value:
    return g.apply("less", g.mul(rest, g.apply("sign", divisor)), 0)


def _floor_div(g: OnnxBuilder, x: Value, y: Value) -> Value:
    if x.dtype.kind == "u":
        return g.div(x, y)
    if x.dtype.kind == "i":
        rounded_up = _opposed(g, g.apply("fmod", x, y), y)
        return g.sub(g.div(x, y), g.cast(rounded_up, x.dtype))
    quotient = g.div(g.sub(x, g.apply("mod", x, y)), y)
    return g.where(g.apply("equal", y, 0), g.div(x, y), g.apply("round", quotient))


def _is_negative(g: OnnxBuilder, x: Value) -> Value:
    """Also true of -0."""
    return g.apply("less", g.add(x, g.div(1, x)), 0)


def _atan2(g: OnnxBuilder, y: Value, x: Value) -> Value:
    rise, run = g.apply("abs", y), g.apply("abs", x)
    # Equal sides cover 0 / 0 and inf / inf.
    slope = g.where(g.apply("equal", rise, run), g.apply("sign", rise), g.div(rise, run))
    acute = g.apply("atan", slope)
    angle = g.where(_is_negative(g, x), g.sub(math.pi, acute), acute)
    return g.where(_is_negative(g, y), g.apply("neg", angle), angle)


def _near_zero(g: OnnxBuilder, x: Value, u: Value, corrected: Value, plain: Value) -> Value:
    """Picks the form that cancels the rounding of `u`, which is about 1 + x, where x is small."""
    small = g.where(g.apply("equal", u, 1), x, corrected)
    return g.where(g.apply("less", g.apply("abs", x), 0.5), small, plain)


def _expm1(g: OnnxBuilder, x: Value) -> Value:
    u = g.apply("exp", x)
    plain = g.sub(u, 1)
    return _near_zero(g, x, u, g.mul(plain, g.div(x, g.apply("log", u))), plain)


def _log1p(g: OnnxBuilder, x: Value) -> Value:
    u = g.add(x, 1)
    plain = g.apply("log", u)
    return _near_zero(g, x, u, g.mul(plain, g.div(x, g.sub(u, 1))), plain)


def _relu(g: OnnxBuilder, x: Value) -> Value:
    return g.onnx("Relu", x) if x.dtype.kind == "f" else g.apply("max", x, 0)


def _leak(g: OnnxBuilder, x: Value, slope: Value | float) -> Value:
    return g.where(g.apply("less", x, 0), g.mul(x, slope), x)


def _prelu(g: OnnxBuilder, x: Value, slope: Value) -> Value:
    sizes, slopes = x.type.dims, slope.type.dims
    # PRelu broadcasts the slope only.
    if sizes is None or slopes is None or len(slopes) > len(sizes):
        return _leak(g, x, slope)
    if any(n == 1 and m != 1 for n, m in zip(sizes[::-1], slopes[::-1])):
        return _leak(g, x, slope)
    return g.onnx("PRelu", x, slope)


def _bound(g: OnnxBuilder, x: Value, low: float, high: float) -> Value:
    return g.apply("min", g.apply("max", x, low), high)


def _clip(g: OnnxBuilder, x: Value, low: float, high: float) -> Value:
    if g.opset < 11:
        return g.onnx("Clip", x, min=low, max=high)
    return g.onnx("Clip", x, g.constant(low, x.dtype), g.constant(high, x.dtype))


def _hard_swish(g: OnnxBuilder, x: Value) -> Value:
    if g.opset >= 14 and x.dtype != FLOAT64:
        return g.onnx("HardSwish", x)
    return g.mul(x, g.apply("hard_sigmoid", x, parameters=(1 / 6, 0.5)))


def _gelu(g: OnnxBuilder, x: Value) -> Value:
    if g.opset >= 20:
        return g.onnx("Gelu", x)
    # Runtimes know this order of steps, and fuse it.
    return g.mul(g.mul(x, g.add(g.apply("erf", g.div(x, math.sqrt(2))), 1)), 0.5)


def _gelu_tanh(g: OnnxBuilder, x: Value) -> Value:
    if g.opset >= 20 and x.dtype != FLOAT64:
        return g.onnx("Gelu", x, approximate="tanh")
    inner = g.mul(g.add(x, g.mul(g.apply("pow", x, 3), 0.044715)), math.sqrt(2 / math.pi))
    return g.mul(g.mul(x, 0.5), g.add(g.apply("tanh", inner), 1))


DECOMPOSITIONS: dict[str, Callable[..., Value]] = {
    "and": partial(_logical, "And"),
    "or": partial(_logical, "Or"),
    "xor": partial(_logical, "Xor"),
    "not": _not,
    "max": partial(_extreme, "Max"),
    "min": partial(_extreme, "Min"),
    "sign": _sign,
    "equal": _equal,
    "not_equal": lambda g, x, y: g.apply("not", g.apply("equal", x, y)),
    "less_equal": partial(_or_equal, "less"),
    "greater_equal": partial(_or_equal, "greater"),
    "fmod": _fmod,
    "mod": _mod,
    "floor_div": _floor_div,
    "atan2": _atan2,
    "expm1": _expm1,
    "log1p": _log1p,
    "relu": _relu,
    "prelu": _prelu,
    "clip": _clip,
    "hard_swish": _hard_swish,
    "gelu": _gelu,
    "gelu_tanh": _gelu_tanh,
}

# These keep the precision that a detour through a float32 kernel would lose.
_IN_FLOAT64: dict[str, Callable[..., Value]] = {
    "clip": _bound,
    "leaky_relu": _leak,
    "prelu": _leak,
    "hard_sigmoid": lambda g, x, slope, offset: _bound(g, g.add(g.mul(x, slope), offset), 0, 1),
    "cos": _cos_by_sin,
    "tan": lambda g, x: g.div(g.apply("sin", x), g.apply("cos", x)),
}
