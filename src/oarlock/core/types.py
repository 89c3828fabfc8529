"""What is known about a tensor: all of it at run time, some of it at load time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock.errors import OperandError

Array = NDArray[Any]
DType = np.dtype[Any]
Dim = int | None  # None is a dynamic size
Shape = tuple[Dim, ...]

BOOL: DType = np.dtype("bool")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")
# A way to store float32 values, of which NumPy sees only the bits. No op computes in it.
BFLOAT16: DType = np.dtype([("bfloat16", "u2")])

# Stands for an unknown element in `TensorType.partial`. It survives a cast to int32.
UNKNOWN = -(2**31) + 7
MAX_RANK = 32


class TensorType:
    """A dtype, dims as far as they are known, and the contents if those are known too.

    `dims` is None when even the rank is unknown. `partial` holds a short integer tensor, such as
    a shape, of which only some elements are known. With `is_list` this is a list of tensors,
    and the rest describes each of them.
    """

    __slots__ = ("constant", "dims", "dtype", "is_list", "partial")

    def __init__(
        self,
        dtype: DType,
        dims: Shape | None,
        constant: Array | None = None,
        partial: Array | None = None,
        is_list: bool = False,
    ) -> None:
        self.dtype = dtype
        self.dims = dims
        self.constant = constant
        self.partial = partial
        self.is_list = is_list

    @staticmethod
    def of(array: Array) -> TensorType:
        return TensorType(array.dtype, array.shape, array)

    @property
    def shape(self) -> Shape:
        if self.dims is None:
            raise OperandError("the rank of an operand is not known before the run")
        return self.dims

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return None if self.dims is None else product(self.dims)

    def ints(self) -> Shape | None:
        """The elements of a short integer tensor, or None if their number is unknown."""
        if self.dtype.kind not in "iu":
            raise OperandError(f"expected integers, got {self}")
        if self.constant is not None:
            return tuple(self.constant.ravel().tolist())
        if self.partial is not None:
            return tuple(None if n == UNKNOWN else n for n in self.partial.ravel().tolist())
        size = self.size
        if size is not None and size > 2 * MAX_RANK:
            raise OperandError(f"expected at most one or two integers for each axis, got {self}")
        return None if size is None else (None,) * size

    def __repr__(self) -> str:
        text = f"{self.dtype}{show(self.dims)}"
        return f"list of {text}" if self.is_list else text


def show(dims: Sequence[Dim] | None) -> str:
    if dims is None:
        return "[...]"
    return "[" + ", ".join("?" if n is None else str(n) for n in dims) + "]"


def product(dims: Iterable[Dim]) -> Dim:
    total = 1
    for n in dims:
        if n is None:
            return None
        total *= n
    return total


def differ(a: Dim, b: Dim) -> bool:
    """Whether two sizes are known to be unequal."""
    return a is not None and b is not None and a != b


def check_axis(axis: int, rank: int) -> int:
    """`axis` counted from the front."""
    if not -rank <= axis < rank:
        raise OperandError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def check_axes(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    if rank > MAX_RANK:
        raise OperandError(f"a tensor may have {MAX_RANK} axes at most, not {rank}")
    counted = tuple(check_axis(axis, rank) for axis in axes)
    if len(set(counted)) != len(counted):
        raise OperandError(f"axes {list(axes)} name an axis twice")
    return counted


def check_dtypes(*operands: TensorType, kinds: str = "biufc") -> DType:
    """The one dtype of all `operands`, which must be of one of NumPy's `kinds`."""
    dtype = operands[0].dtype
    for operand in operands:
        if operand.dtype != dtype:
            raise OperandError(f"expected operands of one dtype, got {list(operands)}")
    if dtype.kind not in kinds:
        raise OperandError(f"cannot work on {dtype} operands")
    return dtype


def broadcast(*shapes: Shape) -> Shape:
    """NumPy's broadcasting, with unknown sizes."""
    result = shapes[0]
    for shape in shapes[1:]:
        if shape is result or not shape:
            continue
        rank = max(len(result), len(shape))
        merged: list[Dim] = []
        for a, b in zip((1,) * (rank - len(result)) + result, (1,) * (rank - len(shape)) + shape):
            if type(a) is int and a == 1:  # Asking no more lets a plan's traced size be anything.
                merged.append(b)
            elif (type(b) is int and b == 1) or a == b or b == 1:
                merged.append(a)
            elif a == 1 or a is None:
                merged.append(b)
            elif b is None:
                merged.append(a)
            else:
                raise OperandError(f"shapes {' and '.join(map(show, shapes))} do not broadcast")
        result = tuple(merged)
    return result


def join(a: TensorType, b: TensorType) -> TensorType:
    """The most specific type that covers both `a` and `b`."""
    if a.dtype != b.dtype or a.is_list != b.is_list:
        raise OperandError(f"expected one type, got {a} and {b}")
    if a.dims is None or b.dims is None or len(a.dims) != len(b.dims):
        return TensorType(a.dtype, None, is_list=a.is_list)
    dims = tuple(m if m == n else None for m, n in zip(a.dims, b.dims))
    return TensorType(a.dtype, dims, is_list=a.is_list)
