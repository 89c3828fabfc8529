"""System calls that only macOS or Windows has, through ctypes."""

from __future__ import annotations

import ctypes
import sys

_PROCESSOR_CORES = 0  # Windows' RelationProcessorCore


def sysctl(name: str) -> int:
    """A number from macOS, or 0 if it has none of that name."""
    value, length = ctypes.c_int64(0), ctypes.c_size_t(8)
    system = ctypes.CDLL(None)
    system.sysctlbyname(name.encode(), ctypes.byref(value), ctypes.byref(length), None, 0)
    return value.value


def windows_core_records() -> bytes:
    """A SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX for each physical core."""
    if sys.platform != "win32":
        return b""
    room = ctypes.create_string_buffer(1 << 18)
    length = ctypes.c_uint32(len(room))
    ask = ctypes.windll.kernel32.GetLogicalProcessorInformationEx
    return room.raw[: length.value] if ask(_PROCESSOR_CORES, room, ctypes.byref(length)) else b""
