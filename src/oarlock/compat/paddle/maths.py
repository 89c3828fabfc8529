"""What scripts compute before and after a model: Paddle's functions, on NumPy arrays.

Each takes Paddle's arguments and gives Paddle's dtypes. `tensor.py` puts them on tensors.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from oarlock.compat.paddle.dtypes import INT64, as_dtype, as_float, from_python, promoted
from oarlock.core.types import Array
from oarlock.errors import InputError

Function = Callable[..., Any]
_F = TypeVar("_F", bound=Function)

MATHS: dict[str, Function] = {}


def _offer(function: _F) -> _F:
    MATHS[function.__name__.lstrip("_")] = function
    return function


def integers(given: Any) -> list[int]:
    """Sizes and axes come as a number, a list, a tensor, a list of tensors or several arguments."""
    if isinstance(given, list | tuple):
        return [number for part in given for number in integers(part)]
    return [int(number) for number in np.ravel(given)]


def _integer(given: Any) -> int:
    (number,) = integers(given)
    return number


def _axes(axis: Any) -> tuple[int, ...] | None:
    return None if axis is None else tuple(integers(axis)) or None


def _on_one(function: Function, floats: bool = False) -> Function:
    if floats:
        return lambda x: function(as_float(x))
    return lambda x: function(x).astype(x.dtype, copy=False)


def _on_two(function: Function, ranks_matter: bool = True) -> Function:
    return lambda x, y: function(*promoted(x, y, ranks_matter))


def _reduction(function: Function) -> Function:
    def reduce(x: Array, axis: Any = None, keepdim: bool = False) -> Any:
        return function(x, _axes(axis), keepdims=keepdim).astype(x.dtype)

    return reduce


def _position(function: Function) -> Function:
    def find(x: Array, axis: Any = None, keepdim: bool = False, dtype: Any = "int64") -> Any:
        along = None if axis is None else _integer(axis)
        return function(x, along, keepdims=keepdim).astype(as_dtype(dtype))

    return find


def _from_numpy(names: str, adapt: Callable[[Function], Function]) -> None:
    """An entry is a name that both use, or Paddle's and NumPy's joined by a colon."""
    for entry in names.split():
        MATHS[entry.partition(":")[0]] = adapt(getattr(np, entry.rpartition(":")[2]))


_from_numpy("abs ceil floor neg:negative round sign square bitwise_not:invert", _on_one)
_from_numpy("cos exp log sin sqrt tanh", lambda function: _on_one(function, floats=True))
_from_numpy("isfinite isinf isnan logical_not", lambda function: lambda x: function(x))
_from_numpy("add subtract multiply mod pow:power bitwise_and bitwise_or bitwise_xor", _on_two)
_from_numpy("equal not_equal less_than:less less_equal greater_than:greater greater_equal", _on_two)
_from_numpy("logical_and logical_or", _on_two)
_from_numpy("floor_divide maximum minimum", lambda function: _on_two(function, ranks_matter=False))
_from_numpy("max mean min prod", _reduction)
_from_numpy("all any", lambda function: lambda x, *a, **k: _reduction(function)(x != 0, *a, **k))
_from_numpy("argmax argmin", _position)


@_offer
def divide(x: Any, y: Any) -> Any:
    if not (isinstance(x, np.ndarray) and isinstance(y, np.ndarray)):
        # A plain number need not fit the integers that it divides.
        x, y = (as_float(side) if isinstance(side, np.ndarray) else side for side in (x, y))
    return np.divide(*map(as_float, promoted(x, y)))


@_offer
def matmul(x: Array, y: Array, transpose_x: bool = False, transpose_y: bool = False) -> Any:
    x = x.swapaxes(-1, -2) if transpose_x and x.ndim > 1 else x
    y = y.swapaxes(-1, -2) if transpose_y and y.ndim > 1 else y
    return np.matmul(*_alike([x, y]))


@_offer
def clip(x: Array, min: Any = None, max: Any = None) -> Array:
    for bound, limit in ((min, np.maximum), (max, np.minimum)):
        if bound is not None:
            x = limit(*promoted(x, np.asarray(bound).item()))
    return x


@_offer
def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-as_float(x)))


@_offer
def softmax(x: Array, axis: int = -1, dtype: Any = None) -> Any:
    x = as_float(cast(x, dtype))
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


@_offer
def _sum(x: Array, axis: Any = None, dtype: Any = None, keepdim: bool = False) -> Any:
    usual = INT64 if x.dtype.name in ("bool", "int32") else x.dtype
    return x.sum(_axes(axis), as_dtype(dtype, usual), keepdims=keepdim)


@_offer
def cumsum(x: Array, axis: int | None = None, dtype: Any = None) -> Array:
    return np.cumsum(x, axis, as_dtype(dtype, x.dtype if x.dtype.kind == "f" else INT64))


@_offer
def argsort(x: Array, axis: int = -1, descending: bool = False, stable: bool = False) -> Any:
    """Equal values keep their order, in either direction."""
    if not descending or not x.ndim:
        return np.argsort(x, axis, "stable").astype(INT64).reshape(x.shape)
    backwards = np.argsort(np.flip(x, axis), axis, "stable").astype(INT64)
    return np.flip(x.shape[axis] - 1 - backwards, axis)


@_offer
def sort(x: Array, axis: int = -1, descending: bool = False, stable: bool = False) -> Array:
    return np.take_along_axis(x, argsort(x, axis, descending), axis)


class TopKResult(NamedTuple):
    values: Any
    indices: Any


@_offer
def topk(
    x: Array, k: Any, axis: int | None = None, largest: bool = True, sorted: bool = True
) -> TopKResult:
    axis = -1 if axis is None else axis
    if not 0 <= _integer(k) <= x.shape[axis]:
        raise InputError(f"paddle.topk cannot take {k} of {x.shape[axis]} values")
    indices = argsort(x, axis, descending=largest).take(np.arange(_integer(k)), axis)
    return TopKResult(np.take_along_axis(x, indices, axis), indices)


@_offer
def nonzero(x: Array, as_tuple: bool = False) -> Any:
    places = np.argwhere(x).astype(INT64)
    return tuple(places.T) if as_tuple else places


@_offer
def where(condition: Array, x: Any = None, y: Any = None) -> Any:
    if x is None and y is None:
        return nonzero(condition, as_tuple=True)
    x, y = (side if isinstance(side, np.ndarray) else from_python(side) for side in (x, y))
    return np.where(condition, *promoted(x, y, ranks_matter=False))


@_offer
def cast(x: Array, dtype: Any) -> Array:
    return x.astype(as_dtype(dtype, x.dtype))


@_offer
def reshape(x: Array, shape: Any, *more: int) -> Array:
    """A size of 0 is the operand's own."""
    return x.reshape([size or x.shape[axis] for axis, size in enumerate(integers((shape, more)))])


@_offer
def flatten(x: Array, start_axis: int = 0, stop_axis: int = -1) -> Array:
    sizes = x.shape or (1,)
    start, stop = range(len(sizes))[start_axis], range(len(sizes))[stop_axis] + 1
    return x.reshape(*sizes[:start], int(np.prod(sizes[start:stop])), *sizes[stop:])


@_offer
def squeeze(x: Array, axis: Any = None) -> Array:
    """An axis of another size than 1 stays."""
    return x.squeeze(tuple(n for n in _axes(axis) or range(x.ndim) if x.shape[n] == 1))


@_offer
def unsqueeze(x: Array, axis: Any) -> Array:
    for place in integers(axis):
        x = np.expand_dims(x, place)
    return x


@_offer
def transpose(x: Array, perm: Any, other_axis: int | None = None) -> Array:
    return x.transpose(integers(perm)) if other_axis is None else x.swapaxes(perm, other_axis)


@_offer
def flip(x: Array, axis: Any) -> Array:
    return np.flip(x, tuple(integers(axis))).copy()


@_offer
def tile(x: Array, repeat_times: Any) -> Array:
    return np.tile(x, integers(repeat_times))


@_offer
def expand(x: Array, shape: Any) -> Array:
    """A size of -1 is the operand's own."""
    sizes = integers(shape)
    sizes = [x.shape[n - len(sizes)] if size == -1 else size for n, size in enumerate(sizes)]
    return np.broadcast_to(x, sizes).copy()


def _alike(parts: Sequence[Array]) -> Sequence[Array]:
    if len(dtypes := {part.dtype.name for part in parts}) > 1:
        raise InputError(f"expected tensors of one dtype, not {' and '.join(sorted(dtypes))}")
    return parts


@_offer
def concat(x: Sequence[Array], axis: Any = 0) -> Array:
    return np.concatenate(_alike(x), _integer(axis))


@_offer
def stack(x: Sequence[Array], axis: int = 0) -> Array:
    return np.stack(_alike(x), axis)


@_offer
def split(x: Array, num_or_sections: Any, axis: Any = 0) -> list[Array]:
    along = _integer(axis)
    if isinstance(num_or_sections, int):
        return np.split(x.copy(), num_or_sections, along)
    sizes = integers(num_or_sections)
    sizes = [x.shape[along] - sum(sizes) - 1 if size == -1 else size for size in sizes]
    if sum(sizes) != x.shape[along] or min(sizes) < 0:
        raise InputError(f"paddle.split cannot cut {x.shape[along]} into {num_or_sections}")
    return np.split(x.copy(), np.cumsum(sizes)[:-1], along)


@_offer
def unbind(input: Array, axis: int = 0) -> list[Array]:
    return list(np.moveaxis(input, axis, 0))


@_offer
def gather(x: Array, index: Array, axis: Any = None) -> Any:
    return x.take(index.ravel() if index.ndim else index, 0 if axis is None else _integer(axis))


MATHS["index_select"] = gather


@_offer
def gather_nd(x: Array, index: Array) -> Any:
    return x[tuple(np.moveaxis(index, -1, 0))].copy()


@_offer
def take_along_axis(arr: Array, indices: Array, axis: int) -> Array:
    return np.take_along_axis(arr, indices, axis)


@_offer
def masked_select(x: Array, mask: Array) -> Any:
    x, mask = np.broadcast_arrays(x, mask)
    return x[mask.astype(bool)]


@_offer
def unique(x: Array) -> Array:
    return np.unique(x)


@_offer
def allclose(x: Array, y: Array, rtol: float = 1e-5, atol: float = 1e-8) -> bool:
    return np.allclose(x, y, rtol, atol)


@_offer
def equal_all(x: Array, y: Array) -> bool:
    return np.array_equal(x, y)


@_offer
def numel(x: Array) -> Array:
    return np.array(x.size, INT64)


@_offer
def clone(x: Array) -> Array:
    return x.copy()
