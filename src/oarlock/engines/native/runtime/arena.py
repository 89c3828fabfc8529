"""The memory that runs work in, and the memory that weights are packed into."""

from __future__ import annotations

import mmap
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from oarlock.core.types import FLOAT32, Array
from oarlock.engines.native.plan.memory import ALIGNMENT
from oarlock.engines.native.plan.views import address_of

_HUGE_PAGE = 2 << 20
_SPARE_BYTES = 32 << 20  # an arena this small is never worth giving back
_PATIENCE = 4  # runs that may leave most of an arena unused before it goes


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = FLOAT32) -> Array:
    nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(nbytes + ALIGNMENT, np.uint8)
    start = -address_of(raw) % ALIGNMENT
    return raw[start : start + nbytes].view(dtype).reshape(shape)


class Arena:
    """Serves one call at a time. It is mapped, so that what it lets go returns to the system."""

    def __init__(self) -> None:
        self._memory: Array | None = None
        self._address = self._size = self._peak = self._slack_runs = 0

    def reserve(self, nbytes: int) -> int:
        """The address of that many bytes. Their contents last until the next call."""
        if nbytes > self._peak:
            self._peak = nbytes
        if nbytes > self._size:
            self._memory, self._size = None, 0
            # Pages cost nothing until they are touched, so room to grow is free.
            self._map(nbytes + nbytes // 2)
        return self._address

    def _map(self, nbytes: int) -> None:
        private = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}
        try:
            mapping = mmap.mmap(-1, nbytes + _HUGE_PAGE, **private)
        except OSError as error:
            raise MemoryError(f"cannot map {nbytes:,} bytes") from error
        if nbytes > _HUGE_PAGE:
            with suppress(AttributeError, OSError):
                mapping.madvise(mmap.MADV_HUGEPAGE)
        self._memory = np.frombuffer(mapping, np.uint8)
        start = address_of(self._memory)
        self._address, self._size = start + -start % _HUGE_PAGE, nbytes

    def end_run(self) -> None:
        oversized = self._size > _SPARE_BYTES + 8 * self._peak
        self._slack_runs = self._slack_runs + 1 if oversized else 0
        self._peak = 0
        if self._slack_runs >= _PATIENCE:
            self._memory, self._size = None, 0
