"""Ops that cut, join and pad along axes."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import (
    Array,
    Dim,
    Shape,
    TensorType,
    broadcast,
    check_axes,
    check_axis,
    check_dtypes,
    differ,
    show,
)
from oarlock.errors import OperandError

END = 2**63 - 1  # as a slice bound, past the end of any axis; -END is before its start
_BEYOND_ANY_SIZE = 2**56


def _counted(operand: TensorType, count: int) -> Shape:
    values = operand.ints()
    if values is not None and len(values) != count:
        raise OperandError(f"expected {count} integers, got {show(values)}")
    return values or (None,) * count


def slice_span(size: Any, start: int, end: int, step: int) -> tuple[Any, Any]:
    """The first index and the count of a Python slice, by arithmetic that a plan can trace."""
    lowest, highest = (0, size) if step > 0 else (-1, size - 1)

    def clamped(bound: int) -> Any:
        if abs(bound) >= _BEYOND_ANY_SIZE:
            return highest if bound > 0 else lowest
        return max(bound + size, lowest) if bound < 0 else min(bound, highest)

    first, last = clamped(start), clamped(end)
    distance = last - first if step > 0 else first - last
    return first, (distance - 1) // abs(step) + 1 if distance > 0 else 0


def _sliced_shape(x: TensorType, axes: tuple[int, ...], *bounds: TensorType) -> Shape:
    dims = list(x.shape)
    columns = [_counted(bound, len(axes)) for bound in bounds]
    for axis, start, end, step in zip(check_axes(axes, len(dims)), *columns):
        if step == 0:
            raise OperandError("a slice cannot have step 0")
        size = dims[axis]
        if size is None or start is None or end is None or step is None:
            dims[axis] = None
        else:
            dims[axis] = slice_span(size, start, end, step)[1]
    return tuple(dims)


def slice_index(rank: int, axes: tuple[int, ...], *bounds: Array) -> tuple[Any, ...]:
    index: list[Any] = [slice(None)] * rank
    for axis, *bound in zip(axes, *(column.ravel().tolist() for column in bounds)):
        index[axis] = slice(*bound)
    return (*index, ...)


@frozen
class Slice(Op):
    """(x, starts, ends, steps), one of each for each of `axes`. Bounds clamp as Python's do."""

    axes: tuple[int, ...]
    moves_data = True

    def infer(self, x: TensorType, *bounds: TensorType) -> TensorType:
        return TensorType(x.dtype, _sliced_shape(x, self.axes, *bounds))

    def compute(self, x: Array, *bounds: Array) -> Array:
        return np.asarray(x[slice_index(x.ndim, self.axes, *bounds)])


@frozen
class SetSlice(Op):
    """(x, update, starts, ends, steps) → x with `update` broadcast into that slice."""

    axes: tuple[int, ...]

    def infer(self, x: TensorType, update: TensorType, *bounds: TensorType) -> TensorType:
        target = _sliced_shape(x, self.axes, *bounds)
        if update.rank > x.rank or any(map(differ, broadcast(target, update.shape), target)):
            raise OperandError(f"cannot write {update} into a slice of shape {show(target)}")
        return TensorType(check_dtypes(x, update), x.shape)

    def compute(self, x: Array, update: Array, *bounds: Array) -> Array:
        result = x.copy()
        result[slice_index(x.ndim, self.axes, *bounds)] = update
        return result


@frozen
class Concat(Op):
    axis: int
    moves_data = True

    def infer(self, *parts: TensorType) -> TensorType:
        if not parts:
            raise OperandError("there is nothing to join")
        dims = list(parts[0].shape)
        axis = check_axis(self.axis, len(dims))
        for part in parts[1:]:
            shape = part.shape
            if len(shape) != len(dims) or any(
                i != axis and differ(a, b) for i, (a, b) in enumerate(zip(dims, shape))
            ):
                raise OperandError(f"cannot join {list(parts)} on axis {axis}")
            so_far, more = dims[axis], shape[axis]
            dims = [b if a is None else a for a, b in zip(dims, shape)]
            dims[axis] = None if so_far is None or more is None else so_far + more
        return TensorType(check_dtypes(*parts), tuple(dims))

    def compute(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)


@frozen
class Pad(Op):
    """(x, pads, fill). `pads` holds every axis's amount before, then every axis's amount after.

    A negative amount crops. `fill` has one element, and only the constant mode uses it.
    """

    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant"

    def infer(self, x: TensorType, pads: TensorType, fill: TensorType) -> TensorType:
        if differ(fill.size, 1):
            raise OperandError(f"expected one value to pad with, got {fill}")
        amounts = _counted(pads, 2 * x.rank)
        dims: list[Dim] = []
        for size, before, after in zip(x.shape, amounts, amounts[x.rank :]):
            if size is None or before is None or after is None:
                dims.append(None)
                continue
            widest = max(before, after)
            lacks_source = widest > 0 and size <= (widest if self.mode == "reflect" else 0)
            if size + before + after < 0 or (lacks_source and self.mode != "constant"):
                raise OperandError(f"cannot pad {x} by {show(amounts)} in {self.mode} mode")
            dims.append(size + before + after)
        return TensorType(check_dtypes(x, fill), tuple(dims))

    def compute(self, x: Array, pads: Array, fill: Array) -> Array:
        if not x.ndim:
            return x
        amounts = pads.reshape(2, -1).T.astype(np.int64)
        options: dict[str, Any] = {"mode": self.mode}
        if self.mode == "constant":
            options["constant_values"] = fill.reshape(())
        grown: Array = np.pad(x, np.maximum(amounts, 0), **options)
        crops = np.maximum(-amounts, 0).tolist()
        return grown[tuple(slice(a, n - b) for n, (a, b) in zip(grown.shape, crops))]
