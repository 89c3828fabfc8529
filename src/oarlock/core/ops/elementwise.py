"""Ops that work on each element alone, with NumPy's broadcasting."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import BOOL, Array, DType, Shape, TensorType, broadcast, check_dtypes
from oarlock.errors import OperandError

_ERF_STEPS = 256


@cache
def _erf_table() -> Array:
    return np.array([math.erf(i / _ERF_STEPS) for i in range(6 * _ERF_STEPS + 1)])


def erf(x: Array) -> Array:
    """NumPy has no erf: this is a Taylor series around the nearest point of a table."""
    size = np.minimum(np.abs(x), 6).astype(np.float64)
    nearest = np.rint(np.nan_to_num(size) * _ERF_STEPS)
    a = nearest / _ERF_STEPS
    d = size - a
    series = d * (1 + d * (-a + d * ((2 * a * a - 1) / 3 + d * a * (3 - 2 * a * a) / 6)))
    total = _erf_table()[nearest.astype(np.intp)] + 2 / math.sqrt(math.pi) * np.exp(-a * a) * series
    return np.asarray(np.copysign(total, x), x.dtype)


def _dividing(function: Callable[[Array, Array], Any]) -> Callable[[Array, Array], Any]:
    def checked(x: Array, y: Array) -> Any:
        if x.dtype.kind in "iu" and x.size and not y.all():
            raise OperandError("integer division by zero")
        return function(x, y)

    return checked


def _divide(x: Array, y: Array) -> Any:
    return (x - np.fmod(x, y)) // y if x.dtype.kind in "iu" else x / y


def _power(x: Array, y: Array) -> Any:
    if x.dtype.kind == "i" and (y < 0).any():
        return np.where(y < 0, np.where(np.abs(x) == 1, x ** (y & 1), 0), x ** np.abs(y))
    return np.power(x, y)


def _gelu_tanh(x: Array) -> Any:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


class Function(NamedTuple):
    arity: int
    kinds: str  # NumPy's letters for the dtypes that it takes
    meaning: Callable[..., Any]  # called with the operands, then the parameters
    gives_bool: bool = False


_REAL, _NUMBER, _ANY = "iuf", "iufc", "biufc"

FUNCTIONS: dict[str, Function] = {
    "add": Function(2, _NUMBER, np.add),
    "sub": Function(2, _NUMBER, np.subtract),
    "mul": Function(2, _NUMBER, np.multiply),
    "div": Function(2, _NUMBER, _dividing(_divide)),  # integers truncate
    "floor_div": Function(2, _REAL, _dividing(np.floor_divide)),
    "mod": Function(2, _REAL, _dividing(np.mod)),  # the divisor's sign
    "fmod": Function(2, _REAL, _dividing(np.fmod)),  # the dividend's sign
    "pow": Function(2, _REAL, _power),
    "max": Function(2, _REAL, np.maximum),  # NaN wins
    "min": Function(2, _REAL, np.minimum),
    "atan2": Function(2, "f", np.arctan2),
    "equal": Function(2, _ANY, np.equal, True),
    "not_equal": Function(2, _ANY, np.not_equal, True),
    "less": Function(2, _REAL, np.less, True),
    "less_equal": Function(2, _REAL, np.less_equal, True),
    "greater": Function(2, _REAL, np.greater, True),
    "greater_equal": Function(2, _REAL, np.greater_equal, True),
    "and": Function(2, "biu", np.bitwise_and),  # logical on bool, bitwise on integers
    "or": Function(2, "biu", np.bitwise_or),
    "xor": Function(2, "biu", np.bitwise_xor),
    "not": Function(1, "biu", np.invert),
    "is_nan": Function(1, "f", np.isnan, True),
    "is_inf": Function(1, "f", np.isinf, True),
    "neg": Function(1, _NUMBER, np.negative),
    "abs": Function(1, _REAL, np.abs),
    "sign": Function(1, _REAL, np.sign),
    "floor": Function(1, "f", np.floor),
    "ceil": Function(1, "f", np.ceil),
    "round": Function(1, "f", np.rint),  # ties to even
    "sqrt": Function(1, "f", np.sqrt),
    "exp": Function(1, "f", np.exp),
    "expm1": Function(1, "f", np.expm1),
    "log": Function(1, "f", np.log),
    "log1p": Function(1, "f", np.log1p),
    "sin": Function(1, "f", np.sin),
    "cos": Function(1, "f", np.cos),
    "tan": Function(1, "f", np.tan),
    "asin": Function(1, "f", np.arcsin),
    "acos": Function(1, "f", np.arccos),
    "atan": Function(1, "f", np.arctan),
    "sinh": Function(1, "f", np.sinh),
    "cosh": Function(1, "f", np.cosh),
    "tanh": Function(1, "f", np.tanh),
    "asinh": Function(1, "f", np.arcsinh),
    "acosh": Function(1, "f", np.arccosh),
    "atanh": Function(1, "f", np.arctanh),
    "erf": Function(1, "f", erf),
    "sigmoid": Function(1, "f", lambda x: 1 / (1 + np.exp(-x))),
    "softplus": Function(1, "f", lambda x: np.logaddexp(x, x.dtype.type(0))),
    "relu": Function(1, _REAL, lambda x: np.maximum(x, x.dtype.type(0))),
    "leaky_relu": Function(1, "f", lambda x, slope: np.where(x < 0, x * slope, x)),
    "prelu": Function(2, "f", lambda x, slope: np.where(x < 0, x * slope, x)),
    "elu": Function(1, "f", lambda x, alpha: np.where(x < 0, np.expm1(x) * alpha, x)),
    "clip": Function(1, "f", lambda x, low, high: np.minimum(np.maximum(x, low), high)),
    "hard_sigmoid": Function(1, "f", lambda x, slope, offset: np.clip(x * slope + offset, 0, 1)),
    "hard_swish": Function(1, "f", lambda x: x * np.clip(x + 3, 0, 6) / 6),
    "gelu": Function(1, "f", lambda x: 0.5 * x * (1 + erf(x * math.sqrt(0.5)))),
    "gelu_tanh": Function(1, "f", _gelu_tanh),
}


def _broadcast_dims(operands: tuple[TensorType, ...]) -> Shape | None:
    shapes = [operand.dims for operand in operands if operand.dims is not None]
    return broadcast(*shapes) if len(shapes) == len(operands) else None


@frozen
class Elementwise(Op):
    """One of `FUNCTIONS`, on operands of one dtype."""

    function: str
    parameters: tuple[float, ...] = ()

    @property
    def name(self) -> str:
        return self.function

    def infer(self, *operands: TensorType) -> TensorType:
        function = FUNCTIONS[self.function]
        if len(operands) != function.arity:
            raise OperandError(f"expected {function.arity} operands, got {len(operands)}")
        dtype = check_dtypes(*operands, kinds=function.kinds)
        return TensorType(BOOL if function.gives_bool else dtype, _broadcast_dims(operands))

    def compute(self, *operands: Array) -> Any:
        function, dtype = FUNCTIONS[self.function], operands[0].dtype
        result = function.meaning(*operands, *map(dtype.type, self.parameters))
        # NumPy 1 widens 0-D results that met a Python number.
        return result if function.gives_bool else np.asarray(result, dtype)


@frozen
class Where(Op):
    def infer(self, condition: TensorType, x: TensorType, y: TensorType) -> TensorType:
        check_dtypes(condition, kinds="b")
        return TensorType(check_dtypes(x, y), _broadcast_dims((condition, x, y)))

    def compute(self, condition: Array, x: Array, y: Array) -> Array:
        return np.where(condition, x, y)


@frozen
class Cast(Op):
    """Floats truncate toward zero; complex numbers give their real part."""

    dtype: DType

    def infer(self, x: TensorType) -> TensorType:
        keeps = x.partial is not None and self.dtype.kind == "i" and self.dtype.itemsize >= 4
        partial = x.partial.astype(self.dtype) if keeps and x.partial is not None else None
        return TensorType(self.dtype, x.dims, partial=partial)

    def compute(self, x: Array) -> Array:
        drops_imaginary = x.dtype.kind == "c" and self.dtype.kind in "iuf"
        return (x.real if drops_imaginary else x).astype(self.dtype)
