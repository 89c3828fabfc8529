"""Limits on what a model may ask for. Each is far above real models, and set by a variable."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from oarlock.errors import InputError, LimitError
from oarlock.machine import cgroups

_GIB = 1 << 30


@dataclass(frozen=True, slots=True)
class Limit:
    """A ceiling, and the environment variable that moves it."""

    variable: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        text = os.environ.get(self.variable)
        if not text:
            return self.default
        if not (text.isascii() and text.isdigit()):
            raise InputError(f"{self.variable} must be a whole number of {self.unit}, not {text!r}")
        return int(text)

    def check(self, amount: int, subject: str) -> None:
        if amount > self.value:
            raise LimitError(
                f"{subject}: {amount:,} {self.unit} is past the limit of {self.value:,}. "
                f"If you trust the model, raise {self.variable}."
            )


FILE_BYTES = Limit("OARLOCK_MAX_FILE_BYTES", 64 * _GIB, "bytes")
PROGRAM_BYTES = Limit("OARLOCK_MAX_PROGRAM_BYTES", _GIB // 2, "bytes")
TENSOR_BYTES = Limit("OARLOCK_MAX_TENSOR_BYTES", 16 * _GIB, "bytes")
OPS = Limit("OARLOCK_MAX_OPS", 1_000_000, "ops")
NESTING = Limit("OARLOCK_MAX_NESTING", 32, "levels")
CACHE_BYTES = Limit("OARLOCK_MAX_CACHE_BYTES", 2 * _GIB, "bytes")
ARCHIVE_BYTES = Limit("OARLOCK_MAX_ARCHIVE_BYTES", 4 * _GIB, "bytes")
ARCHIVE_MEMBERS = Limit("OARLOCK_MAX_ARCHIVE_MEMBERS", 100_000, "members")


@cache
def memory(system: Path = Path("/")) -> Limit:
    """What one run may hold at a time: by default, all that the machine and its cgroups allow."""
    sizes = [_GIB << 20, *cgroups.memory_limits(system)]
    with suppress(AttributeError, OSError, ValueError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return Limit("OARLOCK_MAX_MEMORY_BYTES", min(size for size in sizes if size > 0), "bytes")


def check_tensor(nbytes: int, subject: str) -> None:
    TENSOR_BYTES.check(nbytes, subject)
    memory().check(nbytes, subject)
