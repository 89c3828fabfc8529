"""How many threads this process can really keep busy."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def default_threads(system: Path = Path("/")) -> int:
    """The physical cores that the affinity mask allows, capped by any container quota."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    # Two threads on one core share its vector units, so the second gains nothing.
    cores = {_siblings(system, cpu) for cpu in os.sched_getaffinity(0)}
    return max(1, min([len(cores), *_quotas(system)]))


def _siblings(system: Path, cpu: int) -> str:
    with suppress(OSError):
        return (system / f"sys/devices/system/cpu/cpu{cpu}/topology/core_cpus_list").read_text()
    return str(cpu)


def _quotas(system: Path) -> Iterator[int]:
    root = system / "sys/fs/cgroup"
    groups = {Path()}
    with suppress(OSError, ValueError):
        for line in (system / "proc/self/cgroup").read_text().splitlines():
            own = Path(line.split(":", 2)[-1].lstrip("/"))
            groups.update((own, *own.parents))
    for group in groups:
        version_1 = [root / "cpu" / group / f"cpu.cfs_{part}_us" for part in ("quota", "period")]
        for files in ([root / group / "cpu.max"], version_1):
            with suppress(OSError, ValueError):  # No such file, or a quota of "max".
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                if quota > 0:
                    yield quota // period
