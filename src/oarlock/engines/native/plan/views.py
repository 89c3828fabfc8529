"""A tensor as a plan sees it: a buffer, an offset and strides. Layout is only strides."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from oarlock.core.types import Array, DType
from oarlock.engines.native.codegen.code import ABSOLUTE, ARENA
from oarlock.engines.native.plan.sizes import peek

Sizes = tuple[int, ...]


class Buffer:
    """Memory at `start` bytes from the base in `slot`. The arena's are placed after planning."""

    __slots__ = ("nbytes", "shift", "slot", "start")

    def __init__(self, nbytes: int, slot: int = ARENA, start: int = 0) -> None:
        self.nbytes, self.slot, self.start = nbytes, slot, start
        self.shift = 0  # bytes for each task, when only one task's part is held


class Constant(Buffer):
    __slots__ = ("array",)

    def __init__(self, array: Array) -> None:
        super().__init__(array.nbytes, ABSOLUTE, address_of(array))
        self.array = array


class Table(Constant):
    """A small array that `make` works out from sizes. A replayed plan makes its own."""

    __slots__ = ("arguments", "make")

    def __init__(self, make: Callable[..., Constant], *arguments: Any) -> None:
        super().__init__(make(*map(peek, arguments)).array)
        self.make, self.arguments = make, arguments


class Formal(Buffer):
    """Holds traced sizes, in an array of objects. Only a planner can read it, not a kernel."""

    __slots__ = ("array",)

    def __init__(self, array: Array) -> None:
        self.array = array


class View:
    """Offset and strides count elements."""

    __slots__ = ("buffer", "dtype", "offset", "shape", "strides")

    def __init__(
        self, buffer: Buffer, dtype: DType, shape: Sizes, strides: Sizes, offset: int = 0
    ) -> None:
        self.buffer, self.dtype, self.offset = buffer, dtype, offset
        self.shape, self.strides = shape, strides

    @staticmethod
    def of(array: Array, buffer: Buffer | None = None) -> View:
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return View(buffer or Constant(array), array.dtype, array.shape, strides)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def restrided(self, shape: Sequence[int], strides: Sequence[int], skip: int = 0) -> View:
        return View(self.buffer, self.dtype, tuple(shape), tuple(strides), self.offset + skip)

    def transposed(self, order: Sequence[int]) -> View:
        shape, strides = self.shape, self.strides
        return self.restrided([shape[i] for i in order], [strides[i] for i in order])

    def broadcast(self, shape: Sizes) -> View:
        kept = [
            s if n == m else 0 for s, n, m in zip(self.strides[::-1], self.shape[::-1], shape[::-1])
        ]
        return self.restrided(shape, [0] * (len(shape) - len(kept)) + kept[::-1])

    def narrowed(self, axis: int, start: int, count: int, step: int = 1) -> View:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * step
        return self.restrided(shape, strides, start * self.strides[axis])

    def unsqueezed(self, axis: int) -> View:
        shape, strides = self.shape, self.strides
        return self.restrided(
            (*shape[:axis], 1, *shape[axis:]), (*strides[:axis], 0, *strides[axis:])
        )

    def split(self, axis: int, outer: int, inner: int) -> View:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis : axis + 1] = outer, inner
        strides.insert(axis, strides[axis] * inner)
        return self.restrided(shape, strides)

    def order(self) -> list[int]:
        """The axes, from the outermost in memory to the innermost."""
        strides = self.strides
        return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))

    def is_solid(self) -> bool:
        """Whether no axis is broadcast."""
        return all(stride != 0 or size == 1 for stride, size in zip(self.strides, self.shape))

    def layout(self) -> list[int]:
        """The order to give a new tensor that is worked out from this one."""
        if not self.is_solid():
            return list(range(len(self.shape)))
        return sorted(self.order(), key=lambda axis: self.shape[axis] != 1)

    def reshaped(self, shape: Sizes) -> View | None:
        """The same elements in another shape, if strides can say so."""
        strides = [0] * len(shape)
        for old, new in matching_axes(self.shape, shape):
            for outer, inner in pairwise(old):
                if self.strides[outer] != self.strides[inner] * self.shape[inner]:
                    return None
            stride = self.strides[old[-1]]
            for axis in reversed(new):
                strides[axis] = stride
                stride *= shape[axis]
        return self.restrided(shape, strides)

    def is_packed(self, order: Sequence[int]) -> bool:
        """Whether it lies without gaps, with its axes in this order."""
        packed = packed_strides(self.shape, order)
        return all(a == b or n == 1 for a, b, n in zip(self.strides, packed, self.shape))


def address_of(array: Array) -> int:
    """NumPy's C interface puts it first in the object. Asking in Python takes six times as long."""
    return ctypes.c_ssize_t.from_address(id(array) + object.__basicsize__).value


def packed_strides(shape: Sizes, order: Sequence[int]) -> Sizes:
    strides, stride = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = stride
        stride *= shape[axis]
    return tuple(strides)


def channels_last(rank: int) -> Sizes:
    return (0, *range(2, rank), 1)


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def matching_axes(old: Sizes, new: Sizes) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of axes that hold the same elements in two shapes, less those of size 1."""
    olds = (axis for axis, size in enumerate(old) if size != 1)
    news = (axis for axis, size in enumerate(new) if size != 1)
    runs = []
    for first_old, first_new in zip(olds, news):
        run, have, want = ([first_old], [first_new]), old[first_old], new[first_new]
        while have != want:
            if have < want:
                run[0].append(next(olds))
                have *= old[run[0][-1]]
            else:
                run[1].append(next(news))
                want *= new[run[1][-1]]
        runs.append(run)
    return runs


def collapse(views: Sequence[View], count: int, rank: int = 1) -> list[View]:
    """Merge the first `count` axes, shared by all views, into as few as strides allow.

    Axes of size 1 are put in front to leave at least `rank`.
    """
    axes: list[int] = []  # the innermost axis of each merged run
    sizes: list[int] = []
    for axis, size in enumerate(views[0].shape[:count]):
        if size == 1:
            continue
        if axes and all(v.strides[axes[-1]] == v.strides[axis] * size for v in views):
            axes[-1], sizes[-1] = axis, sizes[-1] * size
        else:
            axes.append(axis)
            sizes.append(size)
    if count and not axes:
        axes, sizes = [count - 1], [1]
    missing = rank - len(axes)
    return [
        view.restrided(
            (*(1,) * missing, *sizes, *view.shape[count:]),
            (*(0,) * missing, *[view.strides[axis] for axis in axes], *view.strides[count:]),
        )
        for view in views
    ]
