"""A tensor as a plan sees it: a buffer, an offset and strides. Strides express every layout."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from oarlock.core.types import Array, DType
from oarlock.engines.native.base.memory import address_of
from oarlock.engines.native.base.sizes import Size, Sizes, Traced, product, softly_unequal
from oarlock.engines.native.base.slots import ABSOLUTE, ARENA


class Buffer:
    """Memory at `start` bytes from the base in `slot`. Arena buffers get their `start` last."""

    __slots__ = ("nbytes", "shift", "slot", "start")

    def __init__(self, nbytes: Size, slot: int = ARENA, start: Size = 0) -> None:
        self.nbytes, self.slot, self.start = nbytes, slot, start
        self.shift: Size = (
            0  # added for each piece of a step, if scratch holds just one task's part
        )


class Constant(Buffer):
    """An array that kernels only read. A plan adds its address to `start`."""

    __slots__ = ("array",)

    def __init__(self, array: Array) -> None:
        super().__init__(array.nbytes, ABSOLUTE)
        self.array = array


class SymbolicBuffer(Buffer):
    """Holds traced sizes in an object array. The planner can read it, but no kernel can."""

    __slots__ = ("array",)

    def __init__(self, array: Array) -> None:
        self.array = array


class View:
    """Offset and strides count elements. `dtype` is the storage type."""

    __slots__ = ("buffer", "dtype", "offset", "shape", "strides")

    def __init__(
        self, buffer: Buffer, dtype: DType, shape: Sizes, strides: Sizes, offset: Size = 0
    ) -> None:
        self.buffer, self.dtype, self.offset = buffer, dtype, offset
        self.shape, self.strides = shape, strides

    @staticmethod
    def of(array: Array, buffer: Buffer | None = None) -> View:
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return View(buffer or Constant(array), array.dtype, array.shape, strides)

    @staticmethod
    def over(array: Array) -> View:
        """A writable view for a direct kernel call, valid while the caller holds the array."""
        return View.of(array, Buffer(array.nbytes, ABSOLUTE, address_of(array)))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return product(self.shape)

    def restrided(self, shape: Sequence[Size], strides: Sequence[Size], skip: Size = 0) -> View:
        return View(self.buffer, self.dtype, tuple(shape), tuple(strides), self.offset + skip)

    def transposed(self, order: Sequence[int]) -> View:
        shape, strides = self.shape, self.strides
        return self.restrided([shape[i] for i in order], [strides[i] for i in order])

    def broadcast(self, shape: Sizes) -> View:
        strides: list[Size] = [0] * len(shape)
        for axis in range(-min(self.rank, len(shape)), 0):
            size, wanted = self.shape[axis], shape[axis]
            # Stride 0 suits a fixed 1 whatever a traced size is, so that needs no guard.
            is_spread = type(size) is int and size == 1 and type(wanted) is Traced
            if not is_spread and size == wanted:
                strides[axis] = self.strides[axis]
        return self.restrided(shape, strides)

    def narrowed(self, axis: int, start: Size, count: Size, step: Size = 1) -> View:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * step
        return self.restrided(shape, strides, start * self.strides[axis])

    def unsqueezed(self, axis: int) -> View:
        shape, strides = self.shape, self.strides
        return self.restrided(
            (*shape[:axis], 1, *shape[axis:]), (*strides[:axis], 0, *strides[axis:])
        )

    def split(self, axis: int, outer: Size, inner: Size) -> View:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis : axis + 1] = outer, inner
        strides.insert(axis, strides[axis] * inner)
        return self.restrided(shape, strides)

    def distance(self, axis: int) -> Size:
        """The absolute stride of an axis."""
        stride = self.strides[axis]
        return stride if stride >= 0 else -stride

    def order(self) -> list[int]:
        """The axes, from the outermost in memory to the innermost."""
        return sorted(range(self.rank), key=self.distance, reverse=True)

    def is_solid(self) -> bool:
        """Whether no axis is broadcast."""
        return all(stride != 0 or size == 1 for stride, size in zip(self.strides, self.shape))

    def layout(self) -> list[int]:
        """The axis order for a new tensor that is computed from this one."""
        if not self.is_solid():
            return list(range(len(self.shape)))
        return sorted(self.order(), key=lambda axis: softly_unequal(self.shape[axis], 1))

    def reshaped(self, shape: Sizes) -> View | None:
        """The same elements in another shape, or None if that needs a copy."""
        strides: list[Size] = [0] * len(shape)
        for old, new in matching_axes(self.shape, shape):
            for outer, inner in pairwise(old):
                if self.strides[outer] != self.strides[inner] * self.shape[inner]:
                    return None
            stride = self.strides[old[-1]]
            for axis in reversed(new):
                strides[axis] = stride
                stride *= shape[axis]
        return self.restrided(shape, strides)

    def is_packed(self, order: Sequence[int] = ()) -> bool:
        """Whether it is contiguous with its axes in `order`, which is row-major by default."""
        packed = packed_strides(self.shape, order or range(self.rank))
        return all(a == b or n == 1 for a, b, n in zip(self.strides, packed, self.shape))


def packed_strides(shape: Sizes, order: Sequence[int]) -> Sizes:
    strides: list[Size] = [0] * len(shape)
    stride: Size = 1
    for axis in reversed(order):
        strides[axis] = stride
        stride *= shape[axis]
    return tuple(strides)


def nhwc_order(rank: int) -> tuple[int, ...]:
    """The axis order that stores an NCHW tensor as NHWC, at any rank."""
    return (0, *range(2, rank), 1)


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def matching_axes(old: Sizes, new: Sizes) -> list[tuple[list[int], list[int]]]:
    """Pairs up the axes of a reshape: the shortest groups of equal size. Size 1 is left out."""
    olds = (axis for axis, size in enumerate(old) if softly_unequal(size, 1))
    news = (axis for axis, size in enumerate(new) if softly_unequal(size, 1))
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
    sizes: list[Size] = []
    for axis, size in enumerate(views[0].shape[:count]):
        if not softly_unequal(size, 1):
            continue
        if axes and not any(
            softly_unequal(v.strides[axes[-1]], v.strides[axis] * size) for v in views
        ):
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
