"""Ops that combine or rank the elements along axes."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import (
    INT64,
    Array,
    DType,
    Shape,
    TensorType,
    check_axes,
    check_axis,
    check_dtypes,
    differ,
)
from oarlock.errors import OperandError

Reduction = Literal["sum", "mean", "prod", "max", "min", "all", "any"]
_KINDS = {"mean": "fc", "max": "iuf", "min": "iuf", "all": "b", "any": "b"}


def _reduced(shape: Shape, axes: tuple[int, ...], keepdims: bool) -> Shape:
    if keepdims:
        return tuple(1 if i in axes else n for i, n in enumerate(shape))
    return tuple(n for i, n in enumerate(shape) if i not in axes)


def extremes(dtype: DType) -> tuple[float, float]:
    """The lowest and the highest value of a dtype."""
    return (
        (-math.inf, math.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )


def _check_filled(x: TensorType, axes: tuple[int, ...]) -> None:
    if any(x.shape[axis] == 0 for axis in axes):
        raise OperandError(f"{x} has no elements to choose from on axes {list(axes)}")


@frozen
class Reduce(Op):
    """No `axes` means that nothing is reduced."""

    kind: Reduction
    axes: tuple[int, ...]
    keepdims: bool = False
    takes_empty: bool = False  # an empty max gives the dtype's lowest value, and min its highest

    @property
    def name(self) -> str:
        return f"reduce_{self.kind}"

    def infer(self, x: TensorType) -> TensorType:
        axes = check_axes(self.axes, x.rank)
        if self.kind in ("max", "min") and not self.takes_empty:
            _check_filled(x, axes)
        dtype = check_dtypes(x, kinds=_KINDS.get(self.kind, "iufc"))
        return TensorType(dtype, _reduced(x.shape, axes, self.keepdims))

    def compute(self, x: Array) -> Any:
        if self.takes_empty:
            neutral = extremes(x.dtype)[self.kind == "min"]
            return getattr(x, self.kind)(self.axes, keepdims=self.keepdims, initial=neutral)
        if self.kind not in ("sum", "mean", "prod"):
            return getattr(x, self.kind)(self.axes, keepdims=self.keepdims)
        wide = np.float64 if x.dtype.kind == "f" else x.dtype
        combine = x.prod if self.kind == "prod" else x.sum
        total = combine(self.axes, dtype=wide, keepdims=self.keepdims)
        if self.kind == "mean":
            total = total / math.prod(x.shape[axis] for axis in self.axes)
        return np.asarray(total).astype(x.dtype)


@frozen
class ArgReduce(Op):
    """The int64 index of the first largest or smallest element."""

    kind: Literal["max", "min"]
    axis: int
    keepdims: bool = False

    @property
    def name(self) -> str:
        return f"arg_{self.kind}"

    def infer(self, x: TensorType) -> TensorType:
        check_dtypes(x, kinds="iuf")
        axes = (check_axis(self.axis, x.rank),)
        _check_filled(x, axes)
        return TensorType(INT64, _reduced(x.shape, axes, self.keepdims))

    def compute(self, x: Array) -> Array:
        find = np.argmax if self.kind == "max" else np.argmin
        return np.asarray(find(x, self.axis, keepdims=self.keepdims), INT64)


@frozen
class TopK(Op):
    """(x, k) → (values, int64 indices), best first. Ties keep their order; NaN is largest."""

    axis: int
    largest: bool = True

    def infer(self, x: TensorType, k: TensorType) -> tuple[TensorType, TensorType]:
        axis = check_axis(self.axis, x.rank)
        if differ(k.size, 1):
            raise OperandError(f"k is one integer, got {k}")
        (count,), size = k.ints() or (None,), x.shape[axis]
        if count is not None and (count < 0 or (size is not None and count > size)):
            raise OperandError(f"cannot take {count} elements from axis {axis} of {x}")
        dims = (*x.shape[:axis], count, *x.shape[axis + 1 :])
        return TensorType(check_dtypes(x, kinds="iuf"), dims), TensorType(INT64, dims)

    def compute(self, x: Array, k: Array) -> tuple[Array, Array]:
        rows = np.moveaxis(x, self.axis, -1)
        if self.largest:
            order = rows.shape[-1] - 1 - np.argsort(rows[..., ::-1], kind="stable")[..., ::-1]
        else:
            order = np.argsort(rows, kind="stable")
        indices = np.moveaxis(order[..., : k.item()], -1, self.axis).astype(INT64)
        return np.take_along_axis(x, indices, self.axis), indices


@frozen
class CumSum(Op):
    axis: int

    def infer(self, x: TensorType) -> TensorType:
        check_axis(self.axis, x.rank)
        return TensorType(check_dtypes(x, kinds="iufc"), x.shape)

    def compute(self, x: Array) -> Array:
        return np.cumsum(x, self.axis, x.dtype)


@frozen
class Softmax(Op):
    axis: int
    log: bool = False

    def infer(self, x: TensorType) -> TensorType:
        check_axis(self.axis, x.rank)
        return TensorType(check_dtypes(x, kinds="f"), x.shape)

    def compute(self, x: Array) -> Any:
        shifted = x - x.max(self.axis, keepdims=True, initial=-np.inf)
        powers = np.exp(shifted)
        total = powers.sum(self.axis, keepdims=True)
        return shifted - np.log(total) if self.log else powers / total


@frozen
class LayerNorm(Op):
    """(x) → zero mean and unit variance over `axis` and all later axes. Scale and bias follow."""

    axis: int
    epsilon: float

    def infer(self, x: TensorType) -> TensorType:
        check_axis(self.axis, x.rank)
        return TensorType(check_dtypes(x, kinds="f"), x.shape)

    def compute(self, x: Array) -> Any:
        mean = Reduce("mean", tuple(range(self.axis % x.ndim, x.ndim)), keepdims=True).compute
        centered = x - mean(x)
        return centered / np.sqrt(mean(centered * centered) + x.dtype.type(self.epsilon))
