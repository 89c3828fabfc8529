"""The memory that runs work in, and the memory that weights are packed into."""

from __future__ import annotations

import math
import mmap
import sys
import threading
from contextlib import suppress

import numpy as np

from oarlock.core.types import FLOAT32, Array, DType
from oarlock.engines.native.plan.memory import ALIGNMENT
from oarlock.engines.native.plan.sizes import round_up
from oarlock.engines.native.plan.views import address_of

_HUGE_PAGE = 2 << 20
_SLAB_BYTES = 8 << 20
_SPARE_BYTES = 32 << 20  # an arena this small is never worth giving back
_PATIENCE = 4  # runs that may leave most of an arena unused before it goes
_RECYCLED_BYTES = 128 << 10  # smaller arrays cost the allocator no page faults
_MOST_RECYCLED = 64


def _mapped(nbytes: int) -> Array:
    """Zeros that cost nothing until they are touched, and go back to the system when dropped."""
    private = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}
    try:
        mapping = mmap.mmap(-1, nbytes + _HUGE_PAGE, **private)
    except OSError as error:
        raise MemoryError(f"cannot map {nbytes:,} bytes") from error
    memory = np.frombuffer(mapping, np.uint8)
    start = -address_of(memory) % _HUGE_PAGE
    if nbytes >= _HUGE_PAGE:
        with suppress(AttributeError, OSError):
            mapping.madvise(mmap.MADV_HUGEPAGE)
    return memory[start : start + nbytes]


class _Slab(threading.local):
    rest: Array = np.empty(0, np.uint8)


_slab = _Slab()


def aligned_zeros(shape: tuple[int, ...]) -> Array:
    """For weights. They follow each other in huge pages, so a prefetch runs into the next."""
    nbytes = math.prod(shape) * FLOAT32.itemsize
    taken = round_up(nbytes, ALIGNMENT)
    if taken > len(_slab.rest):
        _slab.rest = _mapped(max(taken, _SLAB_BYTES))
    memory, _slab.rest = _slab.rest[:nbytes], _slab.rest[taken:]
    return memory.view(FLOAT32).reshape(shape)


class Arena:
    """Serves one call at a time."""

    def __init__(self) -> None:
        self._memory: Array | None = None
        self._address = self._size = self._peak = self._slack_runs = 0
        self._recycled: list[Array] = []
        self._reused: set[int] = set()  # those that this run has taken

    def reserve(self, nbytes: int) -> int:
        """The address of that many bytes. Their contents last until the next call."""
        if nbytes > self._peak:
            self._peak = nbytes
        if nbytes > self._size:
            self._memory, self._size = None, 0
            self._memory = _mapped(nbytes + nbytes // 2)
            self._address, self._size = address_of(self._memory), len(self._memory)
        return self._address

    def lend(self, shape: tuple[int, ...], dtype: DType) -> Array:
        """An array to pass to a later stage. Its memory is used again once nothing refers to it."""
        nbytes, pool = math.prod(shape) * dtype.itemsize, self._recycled
        if nbytes < _RECYCLED_BYTES:
            return np.empty(shape, dtype)
        for index in range(len(pool)):
            # Two references are the pool's and the argument's; a view would be a third.
            is_free = sys.getrefcount(pool[index]) == 2
            if is_free and nbytes + ALIGNMENT <= len(pool[index]) <= 2 * nbytes:
                break
        else:
            if len(pool) == _MOST_RECYCLED:
                return np.empty(shape, dtype)
            index = len(pool)
            pool.append(np.empty(nbytes + nbytes // 4, np.uint8))
        self._reused.add(index)
        return np.ndarray(shape, dtype, pool[index], -address_of(pool[index]) % ALIGNMENT)

    def end_run(self) -> None:
        if self._recycled:
            self._recycled = [self._recycled[index] for index in self._reused]
            self._reused.clear()
        oversized = self._size > _SPARE_BYTES + 8 * self._peak
        self._slack_runs = self._slack_runs + 1 if oversized else 0
        self._peak = 0
        if self._slack_runs >= _PATIENCE:
            self._memory, self._size = None, 0
