"""`paddle.Tensor` over NumPy, and the functions of `paddle` that take and give it."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from oarlock.compat.absent import Partial, inference_only
from oarlock.compat.paddle.creation import CREATION
from oarlock.compat.paddle.dtypes import BY_NAME, as_dtype, from_python
from oarlock.compat.paddle.maths import MATHS, Function, TopKResult
from oarlock.compat.paddle.runtime import CPUPlace, check_place
from oarlock.core.types import Array, DType


class Tensor(Partial):
    __array_priority__ = 100  # so that `array + tensor` is a tensor
    __hash__ = object.__hash__
    place = CPUPlace()
    stop_gradient = True

    def __init__(self, array: Array) -> None:
        self._array = np.asarray(array)

    @property
    def shape(self) -> list[int]:
        return list(self._array.shape)

    @property
    def dtype(self) -> DType:
        return self._array.dtype

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def size(self) -> int:
        return self._array.size

    @property
    def T(self) -> Tensor:
        return Tensor(self._array.T)

    def dim(self) -> int:
        return self.ndim

    def numpy(self) -> Array:
        return self._array.copy()

    def tolist(self) -> Any:
        return self._array.tolist()

    def item(self, *place: int) -> Any:
        return self._array.item(*place)

    def cpu(self) -> Tensor:
        return self

    detach = cpu

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype)

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        return operator.index(self.item())

    def __getitem__(self, key: Any) -> Tensor:
        view, picks = _indexed(self._array, key)
        return Tensor(view[picks])

    def __setitem__(self, key: Any, value: Any) -> None:
        view, picks = _indexed(self._array, key)
        view[picks] = np.asarray(value)

    def __format__(self, spec: str) -> str:
        return super().__format__(spec) if self.ndim else format(self.item(), spec)

    def __repr__(self) -> str:
        values = np.array2string(self._array, separator=", ", prefix=" " * 7)
        about = f"shape={self.shape}, dtype={self.dtype}, place={self.place}, stop_gradient=True"
        return f"Tensor({about},\n       {values})"


def _indexed(array: Array, key: Any) -> tuple[Array, tuple[Any, ...]]:
    """Splits an index into a view and its advanced indices. Paddle applies integers first."""
    basic: list[Any] = []
    picks: list[Any] = []
    for part in key if isinstance(key, tuple) else (key,):
        if part is None or part is Ellipsis or isinstance(part, slice):
            basic.append(part)
            picks.append(part if part is Ellipsis else slice(None))
            continue
        index = np.asarray(part)
        if index.dtype == bool or index.ndim:
            basic += [slice(None)] * (index.ndim if index.dtype == bool else 1)
            picks.append(index if index.size or index.dtype == bool else index.astype(int))
        else:
            basic.append(operator.index(part))
    # With an ellipsis, even a single element is a view.
    ending = () if any(part is Ellipsis for part in basic) else (...,)
    return array[(*basic, *ending)], (*picks, *ending)


def to_tensor(
    data: Any, dtype: Any = None, place: Any = None, stop_gradient: bool = True
) -> Tensor:
    if not stop_gradient:
        raise inference_only("a tensor with gradients")
    check_place(place)
    first = data
    while isinstance(first, list | tuple) and first:
        first = first[0]
    has_dtype = isinstance(first, Tensor) or hasattr(data, "__array__")
    array = np.asarray(_unwrapped(data)) if has_dtype or dtype is not None else from_python(data)
    return Tensor(array.astype(as_dtype(array.dtype.name if dtype is None else dtype)))


def is_tensor(x: Any) -> bool:
    return isinstance(x, Tensor)


def on_tensors(function: Function, name: str) -> Function:
    """A function on arrays, made to take and give tensors."""

    def apply(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        keywords = {key: _unwrapped(value) for key, value in kwargs.items()}
        with np.errstate(all="ignore"):
            return _wrapped(function(*map(_unwrapped, args), **keywords))

    apply.__name__ = apply.__qualname__ = name
    return apply


def _unwrapped(given: Any) -> Any:
    if isinstance(given, list | tuple):
        return list(map(_unwrapped, given))
    return given._array if isinstance(given, Tensor) else given


def _wrapped(result: Any) -> Any:
    if isinstance(result, TopKResult):
        return TopKResult(*map(Tensor, result))
    if isinstance(result, list | tuple):
        return type(result)(map(Tensor, result))
    return Tensor(result)


def _operator(function: Function, reflected: bool = False) -> Function:
    def apply(tensor: Tensor, other: Any) -> Any:
        if not isinstance(other, Tensor | np.ndarray | np.generic | Real):
            return NotImplemented
        return function(other, tensor) if reflected else function(tensor, other)

    return apply


FUNCTIONS = {name: on_tensors(function, name) for name, function in (MATHS | CREATION).items()}

_METHODS = {name: name for name in MATHS.keys() - {"concat", "stack"}}
_METHODS |= {"astype": "cast", "__neg__": "neg", "__abs__": "abs", "__invert__": "bitwise_not"}
_ARITHMETIC = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "mod": "mod",
    "floordiv": "floor_divide", "pow": "pow", "matmul": "matmul", "and": "bitwise_and",
    "or": "bitwise_or", "xor": "bitwise_xor",
}  # fmt: skip
_COMPARISONS = {
    "eq": "equal", "ne": "not_equal", "lt": "less_than", "le": "less_equal", "gt": "greater_than",
    "ge": "greater_equal",
}  # fmt: skip
for _method, _name in _METHODS.items():
    setattr(Tensor, _method, FUNCTIONS[_name])
for _method, _name in (_ARITHMETIC | _COMPARISONS).items():
    setattr(Tensor, f"__{_method}__", _operator(FUNCTIONS[_name]))
for _method, _name in _ARITHMETIC.items():
    setattr(Tensor, f"__r{_method}__", _operator(FUNCTIONS[_name], reflected=True))

OFFERED = {
    **FUNCTIONS,
    **BY_NAME,
    "dtype": np.dtype,
    "Tensor": Tensor,
    "is_tensor": is_tensor,
    "to_tensor": to_tensor,
}
