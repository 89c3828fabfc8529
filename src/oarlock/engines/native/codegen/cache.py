"""The kernel cache: object code on disk.

It is disposable, so any failure only costs a recompile.
"""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from oarlock import limits

_SUFFIX = ".kernel"
_DIGEST_BYTES = hashlib.sha256().digest_size
_PRUNE_EVERY = 256  # writes by this process, starting with the first
_writes = 0


def _folder() -> Path | None:
    """The cache's folder, unless someone else could have put code there."""
    root = os.environ.get("OARLOCK_CACHE_DIR")
    if not root:
        import platformdirs

        root = platformdirs.user_cache_dir("oarlock", appauthor=False)
    folder = Path(root, "kernels")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder if _is_private(folder.stat()) else None
    except OSError:
        return None


def _is_private(status: os.stat_result) -> bool:
    if not hasattr(os, "getuid"):  # Windows keeps each user's cache folder to that user.
        return True
    return status.st_uid == os.getuid() and not status.st_mode & 0o022


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def read(key: str) -> bytes | None:
    if folder := _folder():
        with suppress(OSError), open(folder / (key + _SUFFIX), "rb") as entry:
            digest, code = entry.read(_DIGEST_BYTES), entry.read()
            if digest == _digest(key, code) and _is_private(os.fstat(entry.fileno())):
                return code
    return None


def write(key: str, code: bytes) -> None:
    import tempfile

    global _writes
    if not (folder := _folder()):
        return
    with suppress(OSError):
        handle, draft = tempfile.mkstemp(_SUFFIX, "draft-", folder)
        try:
            with open(handle, "wb") as entry:
                entry.write(_digest(key, code) + code)
            os.replace(draft, folder / (key + _SUFFIX))
        finally:
            Path(draft).unlink(missing_ok=True)
        if _writes % _PRUNE_EVERY == 0:
            _prune(folder)
        _writes += 1


def _prune(folder: Path) -> None:
    """Keep the newest entries that fit the limit."""
    entries = [(path.stat(), path) for path in folder.glob("*" + _SUFFIX)]
    room = limits.CACHE_BYTES.value
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        room -= status.st_size
        if room < 0:
            path.unlink(missing_ok=True)
