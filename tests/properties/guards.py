"""Memory between pages that may not be touched, so that a kernel's overrun is a crash."""

import ctypes
import math
import mmap
import os

import numpy as np

from oarlock.engines.native import recording
from oarlock.engines.native.base import memory
from oarlock.engines.native.base.sizes import pin
from oarlock.engines.native.base.slots import ABSOLUTE, ARENA
from oarlock.engines.native.base.views import Constant
from oarlock.engines.native.runtime.arena import Arena

HAS_GUARDS = os.name == "posix"
_NO_ACCESS = 0


def guarded_bytes(count, at_end):
    """Bytes that end, or else start, at a guard page. They read as NaNs until written."""
    room = -(-count // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, room + 2 * mmap.PAGESIZE), np.uint8)
    pages[:] = 0xFF
    for offset in (0, mmap.PAGESIZE + room):
        page = ctypes.c_void_p(pages.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(page, ctypes.c_size_t(mmap.PAGESIZE), _NO_ACCESS) == 0
    start = mmap.PAGESIZE + (room - count if at_end else 0)
    return pages[start : start + count]


def guarded_copy(array, at_end):
    copy = guarded_bytes(array.nbytes, at_end).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def guard_native_engine(monkeypatch, at_end, separate):
    """Guard weights, outputs, work buffers and the arena or, if `separate`, each buffer in it."""
    keep_constant, place_buffers = Constant.__init__, recording.place_buffers
    kept = []

    def empty(shape, dtype):
        return guarded_bytes(math.prod(shape) * dtype.itemsize, at_end).view(dtype).reshape(shape)

    def keep_guarded(constant, array):
        keep_constant(constant, guarded_copy(array, at_end) if array.flags.c_contiguous else array)

    def reserve(arena, nbytes):
        arena.guarded = guarded_bytes(nbytes, at_end)
        return arena.guarded.ctypes.data

    def place_separately(steps):
        sizes = place_buffers(steps)
        for buffer in {buffer for step in steps for buffer in step.pitches}:
            if buffer.slot == ARENA:
                kept.append(guarded_bytes(pin(buffer.nbytes, "a guard"), at_end))
                buffer.slot, buffer.start = ABSOLUTE, kept[-1].ctypes.data
        return sizes

    monkeypatch.setattr(memory, "empty", empty)
    monkeypatch.setattr(Constant, "__init__", keep_guarded)
    monkeypatch.setattr(Arena, "reserve", reserve)
    if separate:
        monkeypatch.setattr(recording, "place_buffers", place_separately)
