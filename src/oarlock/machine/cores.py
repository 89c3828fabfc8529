"""How many threads this process can really keep busy."""

from __future__ import annotations

import os
import platform
import struct
from contextlib import suppress
from pathlib import Path

from oarlock.machine import cgroups, queries

_CORE_RECORD = struct.Struct("<4xIxB")


def default_threads(system: Path = Path("/")) -> int:
    """One for each physical core, since two threads on a core share its vector units.

    On Linux those are the cores that the affinity mask allows, capped by any container quota.
    On macOS and Windows they are the performance cores.
    """
    if not hasattr(os, "sched_getaffinity"):
        return _performance_cores() or usable_processors(system)
    cores = {_siblings(system, cpu) for cpu in os.sched_getaffinity(0)}
    return min(len(cores), usable_processors(system))


def usable_processors(system: Path = Path("/")) -> int:
    """The most threads that can run at once."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    return max(1, min([len(os.sched_getaffinity(0)), *cgroups.cpu_quotas(system)]))


def _performance_cores() -> int:
    if platform.system() == "Darwin":
        return queries.sysctl("hw.perflevel0.physicalcpu") or queries.sysctl("hw.physicalcpu")
    records, start, classes = queries.windows_core_records(), 0, []
    while start < len(records):
        size, efficiency_class = _CORE_RECORD.unpack_from(records, start)
        classes.append(efficiency_class)
        start += size
    return classes.count(max(classes, default=0))  # the highest class is the fastest


def _siblings(system: Path, cpu: int) -> str:
    with suppress(OSError):
        return (system / f"sys/devices/system/cpu/cpu{cpu}/topology/core_cpus_list").read_text()
    return str(cpu)
