"""Memory for kernels to work in, and for packed weights."""

from __future__ import annotations

import ctypes
import math
import mmap
from contextlib import suppress

import numpy as np

from oarlock.core.types import FLOAT32, Array, DType

ALIGNMENT = 64

HUGE_PAGE = 2 << 20
_FIRST_SLAB_BYTES = 256 << 10  # A small model should not cost a whole huge page.
_SLAB_BYTES = 8 << 20
_SMALL_CONSTANT_BYTES = 16 << 10


def address_of(array: Array) -> int:
    """The data pointer, read from NumPy's C struct. `array.ctypes.data` takes six times as long."""
    return ctypes.c_ssize_t.from_address(id(array) + object.__basicsize__).value


def empty(shape: tuple[int, ...], dtype: DType) -> Array:
    """Every array that a kernel writes comes from here or `mapped`, so tests can guard it."""
    return np.empty(shape, dtype)


def copy_of(array: Array) -> Array:
    copy = empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def owned(constant: Array) -> Array:
    """Out of any mapped file. A small one starts a cache line, since epilogues load it so often."""
    if constant.nbytes > _SMALL_CONSTANT_BYTES or constant.size < 2 or constant.dtype != FLOAT32:
        return np.require(constant, requirements="O")
    room = np.empty(constant.nbytes + ALIGNMENT, np.uint8)
    start = -address_of(room) % ALIGNMENT
    copy = room[start : start + constant.nbytes].view(FLOAT32).reshape(constant.shape)
    copy[...] = constant
    return copy


def mapped(nbytes: int) -> Array:
    """An anonymous mapping: zeros that cost nothing until touched, unmapped when dropped."""
    private = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}
    slack = HUGE_PAGE if nbytes >= HUGE_PAGE else 1
    try:
        mapping = mmap.mmap(-1, nbytes + slack, **private)
    except OSError as error:
        raise MemoryError(f"cannot map {nbytes:,} bytes") from error
    memory = np.frombuffer(mapping, np.uint8)
    start = -address_of(memory) % slack
    if nbytes >= HUGE_PAGE:
        with suppress(AttributeError, OSError):
            mapping.madvise(mmap.MADV_HUGEPAGE)
    return memory[start : start + nbytes]


class WeightStore:
    """A bump allocator for one model's packed weights.

    They lie back to back in huge pages, so prefetching past one weight reaches the next. The memory
    is unmapped when the last array from it is dropped.
    """

    def __init__(self) -> None:
        self._rest: Array = np.empty(0, np.uint8)
        self._slab_bytes = _FIRST_SLAB_BYTES

    def zeros(self, shape: tuple[int, ...], dtype: DType) -> Array:
        nbytes = math.prod(shape) * dtype.itemsize
        taken = nbytes + -nbytes % ALIGNMENT
        if taken > len(self._rest):
            self._rest = mapped(max(taken, self._slab_bytes))
            self._slab_bytes = _SLAB_BYTES
        memory, self._rest = self._rest[:nbytes], self._rest[taken:]
        return memory.view(dtype).reshape(shape)

    def copy_of(self, array: Array) -> Array:
        kept = self.zeros(array.shape, array.dtype)
        kept[...] = array
        return kept
