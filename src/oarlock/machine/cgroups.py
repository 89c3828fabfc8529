"""The control groups whose limits bind this process, as set by Docker, systemd or Slurm."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_USUAL_MOUNT = "/sys/fs/cgroup"
_VERSION_2 = ""  # Its one hierarchy is listed with no controller's name.


def memory_limits(system: Path = Path("/")) -> Iterator[int]:
    """In bytes, from each group that has one. `system` is the folder that holds proc and sys."""
    for group in _groups("memory", system):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(ValueError):  # No such file, or a limit of "max".
                yield int(_read(group / name))
        # Version 1 also tells the lowest limit of the ancestors that a container cannot see.
        stat = _read(group / "memory.stat")
        yield from map(int, re.findall(r"^hierarchical_memory_limit (\d+)", stat, re.MULTILINE))


def cpu_quotas(system: Path = Path("/")) -> Iterator[int]:
    """In whole processors, from each group that has one."""
    for group in _groups("cpu", system):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(ValueError):  # No such file, or a quota of "max".
                quota, period = map(int, " ".join(_read(group / name) for name in names).split())
                if quota > 0:
                    yield quota // period


def _groups(controller: str, system: Path) -> set[Path]:
    """The folders of the process's own groups, and of every ancestor that it can see."""
    memberships = {}
    for line in _read(system / "proc/self/cgroup").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        memberships.update(dict.fromkeys(controllers.split(","), group))
    folders: set[Path] = set()
    for hierarchy in (controller, _VERSION_2):
        own = PurePosixPath("/", memberships.get(hierarchy, ""))
        for top, mount in _mounts(hierarchy, system):
            mounted = system / mount.lstrip("/")
            if own.is_relative_to(top) and ".." not in own.parts:
                below = own.relative_to(top)
                folders.update(mounted / group for group in (below, *below.parents))
    return folders


def _mounts(hierarchy: str, system: Path) -> Iterator[tuple[str, str]]:
    """The group at the top of each mount of a hierarchy, and where it is mounted."""
    yield "/", f"{_USUAL_MOUNT}/{hierarchy}"
    for line in _read(system / "proc/self/mountinfo").splitlines():
        fields = line.split(" ")
        with suppress(ValueError):
            top, mount = map(_unescaped, fields[3:5])
            kind, _, options = fields[-3:]
            hierarchies = {"cgroup": options.split(","), "cgroup2": [_VERSION_2]}
            if hierarchy in hierarchies.get(kind, []):
                yield top, mount


def _unescaped(field: str) -> str:
    """The kernel writes a space or a backslash in a mount's path as an octal escape."""
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), field)


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
