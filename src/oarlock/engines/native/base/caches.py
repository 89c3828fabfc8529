"""Asks the operating system for the sizes of a core's data caches."""

from __future__ import annotations

import ctypes
import struct
import sys
from contextlib import suppress
from pathlib import Path

from oarlock.engines.native.base.target import Caches
from oarlock.machine.queries import sysctl

USUAL_CACHES = Caches(first=32 << 10, second=512 << 10)


def own_caches() -> Caches:
    sizes: dict[int, int] = {}
    with suppress(OSError, ValueError, ZeroDivisionError):
        if sys.platform == "win32":
            sizes = _on_windows()
        elif sys.platform == "darwin":
            sizes = _on_macos()
        else:
            sizes = on_linux(Path("/sys/devices/system/cpu/cpu0"))
    return Caches(sizes.get(1) or USUAL_CACHES.first, sizes.get(2) or USUAL_CACHES.second)


def on_linux(processor: Path) -> dict[int, int]:
    """Bytes by level. A cache that several cores share is divided among them."""

    def members(mask: Path) -> int:
        return int(mask.read_text().replace(",", ""), 16).bit_count()

    sizes = {}
    threads = members(processor / "topology/thread_siblings")
    for entry in processor.glob("cache/index*"):
        if (entry / "type").read_text().strip() != "Instruction":
            nbytes = int((entry / "size").read_text().strip().removesuffix("K")) << 10
            cores = max(members(entry / "shared_cpu_map") // threads, 1)
            sizes[int((entry / "level").read_text())] = nbytes // cores
    return sizes


def _on_macos() -> dict[int, int]:
    cluster = sysctl("hw.perflevel0.l2cachesize") // max(sysctl("hw.perflevel0.cpusperl2"), 1)
    return {1: sysctl("hw.l1dcachesize"), 2: cluster or sysctl("hw.l2cachesize")}


if sys.platform == "win32":
    # A SYSTEM_LOGICAL_PROCESSOR_INFORMATION: relationship, then a cache's level, size and type.
    _RELATION = struct.Struct("<8xI4xB3xII4x")
    _IS_CACHE, _FOR_INSTRUCTIONS = 2, 1

    def _on_windows() -> dict[int, int]:
        room = ctypes.create_string_buffer(1024 * _RELATION.size)
        length = ctypes.c_uint32(len(room))
        ctypes.windll.kernel32.GetLogicalProcessorInformation(room, ctypes.byref(length))
        return {
            level: nbytes
            for relation, level, nbytes, kind in _RELATION.iter_unpack(room.raw)
            if relation == _IS_CACHE and kind != _FOR_INSTRUCTIONS
        }
