"""Ops that read or write at indices held in a tensor. Negative indices count from the end."""

from __future__ import annotations

from typing import Literal

import numpy as np

from oarlock import limits
from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import (
    INT64,
    Array,
    Shape,
    TensorType,
    check_axis,
    check_dtypes,
    differ,
    show,
)
from oarlock.errors import OperandError

Combine = Literal["set", "add", "mul", "max", "min"]
_COMBINERS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def check_indices(indices: Array, size: int, wraps: bool = True) -> Array:
    if indices.size:
        low, high = int(indices.min()), int(indices.max())
        if high >= size or low < (-size if wraps else 0):
            raise OperandError(f"index {high if high >= size else low} is out of range for {size}")
    return indices.astype(np.intp, copy=False)


def _scatter(x: Array, index: tuple[Array, ...], updates: Array, combine: Combine) -> Array:
    result = x.copy()
    if combine == "set":
        result[index] = updates
    elif len(index) == x.ndim and x.size:  # `at` is many times faster on vectors
        places = np.ravel_multi_index(index, x.shape, mode="wrap")
        _COMBINERS[combine].at(result.reshape(-1), places.ravel(), updates.ravel())
    else:
        _COMBINERS[combine].at(result, index, updates)
    return result


def _tuple_shape(x: TensorType, indices: TensorType) -> Shape:
    check_dtypes(indices, kinds="iu")
    depth = indices.shape[-1] if indices.rank else None
    if depth is None or not 0 < depth <= x.rank:
        raise OperandError(f"cannot index {x} with tuples held in {indices}")
    return indices.shape[:-1] + x.shape[depth:]


def _tuple_index(x: Array, indices: Array) -> tuple[Array, ...]:
    return tuple(check_indices(indices[..., i], x.shape[i]) for i in range(indices.shape[-1]))


def _check_elements(x: TensorType, indices: TensorType, axis: int) -> None:
    check_dtypes(indices, kinds="iu")
    axis = check_axis(axis, x.rank)
    if indices.rank != x.rank or any(
        i != axis and have is not None and want is not None and want > have
        for i, (have, want) in enumerate(zip(x.shape, indices.shape))
    ):
        raise OperandError(f"cannot index {x} along axis {axis} with {indices}")


def _element_index(x: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = check_indices(indices, x.shape[axis])
    return tuple(index)


@frozen
class Gather(Op):
    """(x, indices), as `numpy.take`. Without `wraps`, a negative index is an error."""

    axis: int
    wraps: bool = True
    moves_data = True

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        check_dtypes(indices, kinds="iu")
        axis = check_axis(self.axis, x.rank)
        return TensorType(x.dtype, x.shape[:axis] + indices.shape + x.shape[axis + 1 :])

    def compute(self, x: Array, indices: Array) -> Array:
        return x.take(check_indices(indices, x.shape[self.axis], self.wraps), self.axis)


@frozen
class GatherNd(Op):
    """(x, indices). The last axis of `indices`, of known size, holds x's leading coordinates."""

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        return TensorType(x.dtype, _tuple_shape(x, indices))

    def compute(self, x: Array, indices: Array) -> Array:
        return x[_tuple_index(x, indices)]


@frozen
class ScatterNd(Op):
    """(x, indices, updates), the reverse of GatherNd. In "set", the last write to a place wins."""

    combine: Combine = "set"

    def infer(self, x: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
        expected = _tuple_shape(x, indices)
        if updates.rank != len(expected) or any(map(differ, updates.shape, expected)):
            raise OperandError(f"expected updates of shape {show(expected)}, got {updates}")
        return TensorType(check_dtypes(x, updates), x.shape)

    def compute(self, x: Array, indices: Array, updates: Array) -> Array:
        return _scatter(x, _tuple_index(x, indices), updates, self.combine)


@frozen
class GatherElements(Op):
    """(x, indices) of one rank → for each index, x's element there along `axis`."""

    axis: int

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        _check_elements(x, indices, self.axis)
        return TensorType(x.dtype, indices.shape)

    def compute(self, x: Array, indices: Array) -> Array:
        return x[_element_index(x, indices, self.axis)]


@frozen
class ScatterElements(Op):
    """(x, indices, updates), the reverse of GatherElements."""

    axis: int
    combine: Combine = "set"

    def infer(self, x: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
        _check_elements(x, indices, self.axis)
        if updates.rank != indices.rank or any(map(differ, updates.shape, indices.shape)):
            raise OperandError(f"expected updates of shape {show(indices.shape)}, got {updates}")
        return TensorType(check_dtypes(x, updates), x.shape)

    def compute(self, x: Array, indices: Array, updates: Array) -> Array:
        return _scatter(x, _element_index(x, indices, self.axis), updates, self.combine)


@frozen
class NonZero(Op):
    """(x) → [count, rank]: the coordinates of its non-zero elements, in row-major order."""

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(INT64, (None, x.rank))

    def compute(self, x: Array) -> Array:
        size = int(np.count_nonzero(x)) * x.ndim
        limits.check_tensor(size * INT64.itemsize, f"the result of {self.name}")
        return np.argwhere(x).astype(INT64, copy=False)
