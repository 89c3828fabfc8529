"""Ops on lists of tensors."""

from __future__ import annotations

import numpy as np

from oarlock import limits
from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.ops.tensor_list import TensorList
from oarlock.core.types import (
    INT64,
    Array,
    DType,
    Shape,
    TensorType,
    check_axis,
    check_dtypes,
    join,
)
from oarlock.errors import OperandError


def _member(items: TensorType) -> TensorType:
    if not items.is_list:
        raise OperandError(f"expected a tensor array, got {items}")
    return TensorType(items.dtype, items.dims)


def _check_index(index: TensorType) -> None:
    if check_dtypes(index) != INT64 or index.rank:
        raise OperandError(f"an index into a tensor array is one int64, got {index}")


@frozen
class EmptyList(Op):
    """() → a list with no members yet, for tensors of this dtype and these dims."""

    dtype: DType
    dims: Shape | None

    def infer(self) -> TensorType:
        return TensorType(self.dtype, self.dims, is_list=True)

    def compute(self) -> TensorList:
        return TensorList([], 0)


@frozen
class ListLength(Op):
    """(list) → its length, as a 0-D int64."""

    def infer(self, items: TensorType) -> TensorType:
        _member(items)
        return TensorType(INT64, ())

    def compute(self, items: TensorList) -> Array:
        return np.array(len(items), INT64)


@frozen
class ListGet(Op):
    """(list, 0-D index) → that member."""

    def infer(self, items: TensorType, index: TensorType) -> TensorType:
        _check_index(index)
        return _member(items)

    def compute(self, items: TensorList, index: Array) -> Array:
        return items.member(int(index))


@frozen
class ListSet(Op):
    """(list, x[, 0-D index]) → the list with x there, grown as far as needed; or x at its end."""

    def infer(
        self, items: TensorType, x: TensorType, index: TensorType | None = None
    ) -> TensorType:
        if index is not None:
            _check_index(index)
        member = join(_member(items), x)
        return TensorType(member.dtype, member.dims, is_list=True)

    def compute(self, items: TensorList, x: Array, index: Array | None = None) -> TensorList:
        place = len(items) if index is None else int(index)
        return items.with_member(place, x)


@frozen
class ListJoin(Op):
    """(list) → its members joined along `axis`, which with `stack` is a new one."""

    axis: int
    stack: bool = False

    def infer(self, items: TensorType) -> TensorType:
        if _member(items).dims is None:
            return TensorType(items.dtype, None)
        axis = check_axis(self.axis, items.rank + self.stack)
        after = items.shape[axis if self.stack else axis + 1 :]
        return TensorType(items.dtype, (*items.shape[:axis], None, *after))

    def compute(self, items: TensorList) -> Array:
        if not items:
            raise OperandError("the tensor array is empty, so there is nothing to join")
        limits.memory().check(2 * items.nbytes, "a tensor array and its joined copy")
        parts = [items.member(index) for index in range(len(items))]
        try:
            return np.stack(parts, self.axis) if self.stack else np.concatenate(parts, self.axis)
        except ValueError:
            shapes = sorted({part.shape for part in parts})
            raise OperandError(f"cannot join shapes {shapes} on axis {self.axis}") from None
