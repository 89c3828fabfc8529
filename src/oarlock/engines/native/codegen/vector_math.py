"""The core's elementwise functions on SIMD vectors, with no calls into libm."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from oarlock.core.op import Op
from oarlock.core.ops.dynamic_quantize import GELU_LIMIT, GELU_POLYNOMIAL, CoarseGelu, Rescale
from oarlock.core.ops.elementwise import Cast, Elementwise, Where
from oarlock.core.ops.integer import Saturate
from oarlock.core.ops.quantize import almost_half
from oarlock.core.types import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType
from oarlock.engines.native.base.dtypes import INT8, INT16, UINT8
from oarlock.engines.native.base.target import Capability
from oarlock.engines.native.codegen import exact_math
from oarlock.engines.native.codegen.elements import BIT, F32, I32, Element, element_of
from oarlock.engines.native.codegen.exact_math import polynomial
from oarlock.engines.native.codegen.terms import Term, call

_LN2_HIGH, _LN2_LOW = 0.693359375, -2.12194440e-4  # the first is exact in few bits
ROUNDER = 1.5 * 2**23  # adding it rounds to an integer, which then sits in the low bits
# Least-squares fit of (exp(r) - 1 - r) / r² for |r| <= ln(2) / 2, highest power first.
_EXP = (0.00833383511, 0.0418990385, 0.166668873, 0.499991392)
# Abramowitz and Stegun 7.1.26: erfc(x) = t * polynomial(t) * exp(-x²), within 1.5e-7.
_ERFC, _ERFC_RATE = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592), 0.3275911
# A fit of 2^r for |r| <= 1 / 2, within 1.1e-7 of it.
_EXP2 = (0.00134004701, 0.00967607549, 0.0555032712, 0.240221066, 0.693147207, 1.00000008)
# A fit of log2(erfc(x / √2) / 2), by which GELU is within 1.2e-7. At `_TAIL_END` it is -127.
_LOG2_TAIL = (
    2.76836507e-05, -7.20632226e-04, 7.91668319e-03, -5.31514775e-02, -0.458969667, -1.15113672,
    -0.999999352,
)  # fmt: skip
_TAIL_END = 13.9


def _two_to_the(shifted: Term) -> Term:
    """For an integer that has `ROUNDER` added to it. -127 gives 0."""
    return ((shifted.bits_as(I32) + 127) << 23).bits_as(F32)


def exp(x: Term, is_decay: bool = False) -> Term:
    """With `is_decay`, x must be <= 0 and subnormal results may be 0, which saves instructions."""
    x = x.at_least(-88) if is_decay else x.at_least(-104).at_most(89)
    shifted = x.fma(1 / math.log(2), ROUNDER)
    n = shifted - ROUNDER
    r = n.fma(-_LN2_LOW, n.fma(-_LN2_HIGH, x))
    mantissa = polynomial(r, (*_EXP, 1, 1))
    if is_decay:
        return mantissa * _two_to_the(shifted)
    if x.listing.isa.has(Capability.MASKS):
        name = "llvm.x86.avx512.mask.scalef.ps.512"
        return call(x.listing, name, F32, x.lanes, mantissa, n, mantissa, "i16 -1", "i32 4")
    # In two halves, so that results at both ends of the float range come out right.
    power = shifted.bits_as(I32) - int(np.float32(ROUNDER).view(np.int32))
    half = power >> 1
    for part in (half, power - half):
        mantissa *= ((part + 127) << 23).bits_as(F32)
    return mantissa


def log(x: Term) -> Term:
    tiny = x < 2.0**-126
    bits = tiny.select(x * 2.0**24, x).bits_as(I32)
    power = (bits - int(np.float32(math.sqrt(0.5)).view(np.int32))) >> 23
    mantissa = (bits - (power << 23)).bits_as(F32)
    s = (mantissa - 1) / (mantissa + 1)
    series = s * polynomial(s * s, (2 / 9, 2 / 7, 2 / 5, 2 / 3, 2))
    n = tiny.select(power - 24, power).to(F32)
    result = n.fma(_LN2_HIGH, n.fma(_LN2_LOW, series))
    special = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def _expm1(x: Term) -> Term:
    series = x * polynomial(x, [1 / math.factorial(n) for n in range(8, 0, -1)])
    return (x.intrinsic("fabs") < 0.5).select(series, exp(x) - 1)


def _log1p(x: Term) -> Term:
    """The quotient corrects for the rounding error of 1 + x."""
    whole = x + 1
    return (whole.equals(1) | x.equals(math.inf)).select(x, log(whole) * (x / (whole - 1)))


def sigmoid(x: Term) -> Term:
    return 1 / (exp(-x) + 1)


def tanh(x: Term) -> Term:
    size = x.intrinsic("fabs")
    series = x * polynomial(x * x, (62 / 2835, -17 / 315, 2 / 15, -1 / 3, 1))
    return (size < 0.3).select(series, (1 - 2 / (exp(size * 2) + 1)).intrinsic("copysign", x))


def _erfc(size: Term) -> Term:
    t = 1 / size.fma(_ERFC_RATE, 1)
    return t * polynomial(t, _ERFC) * exp(-size * size, is_decay=True)


def _erf(x: Term) -> Term:
    size = x.intrinsic("fabs")
    terms = [2 / math.sqrt(math.pi) / n for n in (-1320, 216, -42, 10, -3, 1)]
    far = (1 - _erfc(size)).intrinsic("copysign", x)
    return (size < 0.5).select(x * polynomial(x * x, terms), far)


def _gelu(x: Term) -> Term:
    """Computes the normal distribution's tail as a power of two, which needs no division."""
    power = polynomial(x.intrinsic("fabs").at_most(_TAIL_END), _LOG2_TAIL)
    shifted = power + ROUNDER
    mantissa = polynomial(power - (shifted - ROUNDER), _EXP2)
    tail = mantissa * _two_to_the(shifted)
    return x * (x < 0).select(tail, 1 - tail)


def _coarse_gelu(x: Term) -> Term:
    held = x.at_least(-GELU_LIMIT).at_most(GELU_LIMIT)
    return x * held.fma(polynomial(held * held, GELU_POLYNOMIAL), 0.5)


def _rescaled(sums: Term, step: Term, zero: Term, totals: Term, filter_steps: Term) -> Term:
    return (-zero).fma(totals, sums.to(F32)) * step * filter_steps


def _gelu_tanh(x: Term) -> Term:
    rate = 2 * math.sqrt(2 / math.pi)
    return x * sigmoid(x * (x * x).fma(0.044715 * rate, rate))


def _nan_wins(x: Term, y: Term, result: Term) -> Term:
    return y.differs(y).select(y, result) if x.is_float else result


def maximum(x: Term, y: Term) -> Term:
    return _nan_wins(x, y, x.at_least(y))


def minimum(x: Term, y: Term) -> Term:
    return _nan_wins(x, y, x.at_most(y))


def _hard_sigmoid(x: Term, slope: float, offset: float) -> Term:
    return x.fma(slope, offset).at_least(0).at_most(1)


def _leaky(x: Term, slope: Term | float) -> Term:
    return (x < 0).select(x * slope, x)


Emitter = Callable[..., Term]

_ON_DOUBLES: dict[str, Emitter] = {
    "div": Term.__truediv__,
    "is_nan": lambda x: x.differs(x),
    "is_inf": lambda x: x.intrinsic("fabs").equals(math.inf),
    "floor": lambda x: x.intrinsic("floor"),
    "ceil": lambda x: x.intrinsic("ceil"),
    "round": lambda x: x.intrinsic("rint"),
    "sqrt": lambda x: x.intrinsic("sqrt"),
}
_ON_FLOATS: dict[str, Emitter] = _ON_DOUBLES | {
    "pow": exact_math.power,
    "fmod": exact_math.float_remainder,
    "mod": exact_math.float_modulo,
    "sin": exact_math.sine,
    "cos": lambda x: exact_math.sine(x, more_turns=0.25),
    "exp": exp,
    "expm1": _expm1,
    "log": log,
    "log1p": _log1p,
    "softplus": lambda x: x.at_least(0) + _log1p(exp(-x.intrinsic("fabs"))),
    "elu": lambda x, alpha: (x < 0).select(_expm1(x) * alpha, x),
    "tanh": tanh,
    "erf": _erf,
    "sigmoid": sigmoid,
    "leaky_relu": _leaky,
    "prelu": _leaky,
    "clip": lambda x, low, high: x.at_least(low).at_most(high),
    "hard_sigmoid": _hard_sigmoid,
    "hard_swish": lambda x: x * _hard_sigmoid(x, 1 / 6, 0.5),
    "gelu": _gelu,
    "gelu_tanh": _gelu_tanh,
}
_ON_NUMBERS: dict[str, Emitter] = {
    "add": Term.__add__,
    "sub": Term.__sub__,
    "mul": Term.__mul__,
    "max": maximum,
    "min": minimum,
    "neg": Term.__neg__,
    "abs": lambda x: x.intrinsic("fabs") if x.is_float else x.at_least(-x),
    "sign": lambda x: (x > 0).select(1, (x < 0).select(-1, x)),
    "relu": lambda x: x.at_least(0),
    "less": Term.__lt__,
    "less_equal": Term.__le__,
    "greater": Term.__gt__,
    "greater_equal": Term.__ge__,
}
_ON_ALL: dict[str, Emitter] = {
    "equal": Term.equals,
    "not_equal": Term.differs,
    "and": Term.__and__,
    "or": Term.__or__,
    "xor": Term.__xor__,
    "not": Term.__invert__,
}
INTEGER_DIVISIONS: dict[str, Emitter] = {
    "div": exact_math.quotient,
    "floor_div": exact_math.floored_quotient,
    "fmod": exact_math.remainder,
    "mod": exact_math.modulo,
}
FLOAT_FUNCTIONS = _ON_ALL | _ON_NUMBERS | _ON_FLOATS
_OF_INT8_LAYERS: dict[type[Op], Emitter] = {Rescale: _rescaled, CoarseGelu: _coarse_gelu}
_BY_DTYPE = {
    FLOAT32: FLOAT_FUNCTIONS,
    FLOAT64: _ON_ALL | _ON_NUMBERS | _ON_DOUBLES,
    INT32: _ON_ALL | _ON_NUMBERS | INTEGER_DIVISIONS,
    INT64: _ON_ALL | _ON_NUMBERS | INTEGER_DIVISIONS,
    INT16: _ON_ALL,
    INT8: _ON_ALL,
    UINT8: _ON_ALL,
    BOOL: _ON_ALL,
}


def can_emit(op: Op, dtypes: Sequence[DType]) -> bool:
    match op:
        case Elementwise(function):
            return function in _BY_DTYPE.get(dtypes[0], ())
        case Cast(dtype):
            return dtype in _BY_DTYPE and dtypes[0] in _BY_DTYPE
        case Saturate(dtype):
            return dtypes[0] == FLOAT32 and dtype in _BY_DTYPE
        case Where():
            return dtypes[1] in _BY_DTYPE
    return type(op) in _OF_INT8_LAYERS


def computed_as(dtype: DType) -> Element:
    """The type in registers. A bool is a bit there, and a byte in memory."""
    return BIT if dtype == BOOL else element_of(dtype)


def emit(op: Op, operands: Sequence[Term], exact: bool) -> Term:
    """Unless `exact`, LLVM may contract a multiply and an add into an FMA."""
    if exact and op == Elementwise("mul"):
        return operands[0].rounded_product(operands[1])
    if isinstance(op, Elementwise):
        divides = op.function in INTEGER_DIVISIONS and not operands[0].is_float
        return (INTEGER_DIVISIONS if divides else FLOAT_FUNCTIONS)[op.function](
            *operands, *op.parameters
        )
    if type(op) in _OF_INT8_LAYERS:
        return _OF_INT8_LAYERS[type(op)](*operands)
    if isinstance(op, Cast):
        return operands[0].to(computed_as(op.dtype))
    if isinstance(op, Saturate):
        return saturated(op, operands[0]).to(element_of(op.dtype))
    return operands[0].select(*operands[1:])


def saturated(op: Saturate, x: Term) -> Term:
    """Clamp, round and add the zero point. Only the low 16 bits of the int32 result are valid."""
    held = x.at_least(op.low).at_most(op.high)
    if op.ties_to_even:
        held = held.intrinsic("rint")
    else:
        half = held.like(float(almost_half(FLOAT32)))
        held = held.binary("fadd", half if op.low >= 0 else half.intrinsic("copysign", held))
    # Processors convert NaN to 0 or to the lowest int32, whose low bits are 0 too.
    return held.to(I32) + op.zero_point
