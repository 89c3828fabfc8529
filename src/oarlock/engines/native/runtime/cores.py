"""How many threads this process can really keep busy."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from oarlock import cgroups


def default_threads(system: Path = Path("/")) -> int:
    """The physical cores that the affinity mask allows, capped by any container quota."""
    if not hasattr(os, "sched_getaffinity"):
        return usable_processors(system)
    # Two threads on one core share its vector units, so the second gains nothing.
    cores = {_siblings(system, cpu) for cpu in os.sched_getaffinity(0)}
    return min(len(cores), usable_processors(system))


def usable_processors(system: Path = Path("/")) -> int:
    """The most threads that can run at once."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    return max(1, min([len(os.sched_getaffinity(0)), *cgroups.cpu_quotas(system)]))


def _siblings(system: Path, cpu: int) -> str:
    with suppress(OSError):
        return (system / f"sys/devices/system/cpu/cpu{cpu}/topology/core_cpus_list").read_text()
    return str(cpu)
