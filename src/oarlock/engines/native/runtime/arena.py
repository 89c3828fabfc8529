"""The memory that a run works in."""

from __future__ import annotations

import math
import weakref

import numpy as np

from oarlock.core.types import Array, DType
from oarlock.engines.native.base import memory
from oarlock.engines.native.base.dtypes import UINT8

_SPARE_BYTES = 32 << 20  # an arena this small is never worth giving back
_RUNS_BEFORE_SHRINKING = 4  # runs that may leave most of an arena unused before it goes
_RECYCLED_BYTES = 128 << 10  # smaller arrays cost the allocator no page faults
_MAX_RECYCLED = 64


class _Block:
    """Memory that is lent to one array at a time, and is free again when that is collected."""

    def __init__(self, nbytes: int) -> None:
        room = memory.empty((nbytes + memory.ALIGNMENT,), UINT8)
        self._bytes = room[-memory.address_of(room) % memory.ALIGNMENT :].data
        self._borrower: weakref.ref[Array] | None = None
        self.was_used = False

    def can_lend(self, nbytes: int) -> bool:
        is_free = self._borrower is None or self._borrower() is None
        return is_free and nbytes <= len(self._bytes) <= 2 * nbytes

    def lend(self, shape: tuple[int, ...], dtype: DType) -> Array:
        # This array's base is no array, so every view of it keeps it alive.
        whole = np.frombuffer(self._bytes, dtype, math.prod(shape))
        self._borrower, self.was_used = weakref.ref(whole), True
        return whole.reshape(shape)


class Arena:
    """One run's workspace, and a pool for the tensors between its stages. Later runs reuse it."""

    def __init__(self) -> None:
        self._memory: Array | None = None
        self._address = self._size = self._peak = self._slack_runs = 0
        self._blocks: list[_Block] = []

    def reserve(self, nbytes: int) -> int:
        """The address of that many bytes. Their contents last until the next call."""
        if nbytes > self._peak:
            self._peak = nbytes
        if nbytes > self._size:
            self._memory, self._size = None, 0
            self._memory = memory.mapped(nbytes + nbytes // 2)
            self._address, self._size = memory.address_of(self._memory), len(self._memory)
        return self._address

    def lend(self, shape: tuple[int, ...], dtype: DType) -> Array:
        """An array to pass to a later stage. Its memory is used again once nothing refers to it."""
        nbytes = math.prod(shape) * dtype.itemsize
        if nbytes < _RECYCLED_BYTES:
            return memory.empty(shape, dtype)
        for block in self._blocks:
            if block.can_lend(nbytes):
                return block.lend(shape, dtype)
        if len(self._blocks) == _MAX_RECYCLED:
            return memory.empty(shape, dtype)
        self._blocks.append(_Block(nbytes + nbytes // 4))
        return self._blocks[-1].lend(shape, dtype)

    def end_run(self) -> None:
        if self._blocks:
            self._blocks = [block for block in self._blocks if block.was_used]
            for block in self._blocks:
                block.was_used = False
        oversized = self._size > _SPARE_BYTES + 8 * self._peak
        self._slack_runs = self._slack_runs + 1 if oversized else 0
        self._peak = 0
        if self._slack_runs >= _RUNS_BEFORE_SHRINKING:
            self._memory, self._size = None, 0
