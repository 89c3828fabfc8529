"""The cache folder, which holds kernels and prepared models.

It is disposable, so any failure only costs doing the work again. An entry is written whole and then
renamed, and it holds a checksum and its own key.
"""

from __future__ import annotations

import mmap
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args

import xxhash

from oarlock import limits

EntryKind = Literal["kernel", "model"]

LIMIT = limits.CACHE_BYTES
ALIGNMENT = 64  # of an entry's contents
_CHECKSUM_BYTES = 16
_MAP_FROM_BYTES = 1 << 20
_SLACK = 16  # A process prunes when it has written this fraction of the limit.
_unpruned = sys.maxsize  # bytes; so its first write prunes


def checksum(parts: Iterable[Any]) -> bytes:
    """Of bytes-like parts, end to end. It finds changes, at the speed of memory."""
    digest = xxhash.xxh3_128()
    for part in parts:
        digest.update(part)
    return digest.digest()


def read(kind: EntryKind, key: str) -> memoryview | None:
    """The entry's contents, unless it is missing or damaged. A large one is mapped."""
    if not (folder := _folder(kind)):
        return None
    path, label = folder / _file_name(kind, key), _label(key)
    try:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            if not _is_private(status):
                return None
            # Windows would let nobody replace a mapped entry.
            if status.st_size >= _MAP_FROM_BYTES and os.name != "nt":
                entry = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            else:
                entry = memoryview(mmap.mmap(-1, status.st_size, access=mmap.ACCESS_COPY))
                file.readinto(entry)
    except (OSError, ValueError):
        return None
    rest = entry[_CHECKSUM_BYTES:].toreadonly()
    if rest[: len(label)] != label or entry[:_CHECKSUM_BYTES] != checksum([rest]):
        return None
    with suppress(OSError):
        os.utime(path)  # The entries that were used last are kept.
    return rest[len(label) :]


def write(kind: EntryKind, key: str, parts: Sequence[Any]) -> bool:
    """Stores bytes-like parts end to end. Returns whether there was room and permission."""
    import shutil
    import tempfile

    global _unpruned
    parts, limit = [_label(key), *parts], LIMIT.value
    size = _CHECKSUM_BYTES + sum(memoryview(part).nbytes for part in parts)
    room = limit - limit // _SLACK - size
    if room < 0 or not (folder := _folder(kind)):
        return False
    try:
        _unpruned += size
        if _unpruned > limit // _SLACK:
            _prune(folder.parent, room)
            _unpruned = 0
        if size > shutil.disk_usage(folder).free // 4:  # The user's own files come first.
            return False
        handle, draft = tempfile.mkstemp(f".{kind}", "draft-", folder)
        try:
            with open(handle, "wb") as file:
                file.writelines([checksum(parts), *parts])
            os.replace(draft, folder / _file_name(kind, key))
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError:
        return False
    return True


def _folder(kind: EntryKind) -> Path | None:
    """The folder of such entries, unless someone else could have put code there."""
    if not LIMIT.value:
        return None
    root = os.environ.get("OARLOCK_CACHE_DIR")
    if not root:
        import platformdirs

        root = platformdirs.user_cache_dir("oarlock", appauthor=False)
    folder = Path(root, f"{kind}s")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder if _is_private(folder.stat()) else None
    except OSError:
        return None


def _is_private(status: os.stat_result) -> bool:
    if not hasattr(os, "getuid"):  # Windows keeps each user's cache folder to that user.
        return True
    return status.st_uid == os.getuid() and not status.st_mode & 0o022


def _file_name(kind: EntryKind, key: str) -> str:
    return f"{checksum([_label(key)]).hex()}.{kind}"


def _label(key: str) -> bytes:
    """The key as an entry holds it, padded so that the contents are aligned."""
    text = ascii(key).encode()
    return text + bytes(-(_CHECKSUM_BYTES + len(text)) % ALIGNMENT)


def _prune(root: Path, room: int) -> None:
    """Keeps the newest entries that fit into `room` bytes."""
    entries = []
    for kind in get_args(EntryKind):
        for path in root.glob(f"{kind}s/*.{kind}"):
            with suppress(OSError):  # Another process is pruning too.
                entries.append((path.stat(), path))
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        room -= status.st_size
        if room < 0:
            with suppress(OSError):
                path.unlink()
