"""Read a tar archive, plain or compressed, as a folder in memory. Nothing is written to disk."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import tarfile
import zlib
from pathlib import PurePosixPath
from typing import Any

from oarlock import limits
from oarlock.errors import ModelError
from oarlock.formats.files import File, MemoryFolder, is_hidden, stays_inside

_CHUNK_BYTES = 1 << 20
_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}
_FAULTS = (
    tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError, OverflowError,
    IndexError, RecursionError,
)  # fmt: skip


def open_archive(file: File) -> MemoryFolder:
    try:
        is_plain = file.head[257:262] == b"ustar"
        return MemoryFolder(file.label, _members(file.data if is_plain else _expand(file), file))
    except _FAULTS as error:
        raise ModelError(f"{file.label} is a damaged or incomplete archive: {error}") from None


def _expand(file: File) -> memoryview:
    expanded = bytearray()
    with _DECOMPRESSORS[file.head[:2]](_Stream(file.data)) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            limits.ARCHIVE_BYTES.check(len(expanded) + len(chunk), f"{file.label}, unpacked")
            expanded += chunk
    return memoryview(expanded).toreadonly()


def _members(data: memoryview, file: File) -> dict[str, memoryview]:
    contents = {}
    with tarfile.open(fileobj=_Stream(data), mode="r:", encoding="utf-8") as archive:
        for count, member in enumerate(archive, 1):
            limits.ARCHIVE_MEMBERS.check(count, file.label)
            if not stays_inside(member.name):
                raise ModelError(f"{file.label}: the member {member.name!r} leads out of it")
            if member.size < 0 or member.offset_data + member.size > len(data):
                raise EOFError(f"{member.name!r} is cut short")
            path = PurePosixPath(member.name)
            # Links are never followed.
            if member.isreg() and not member.issparse() and not any(map(is_hidden, path.parts)):
                contents[str(path)] = data[member.offset_data : member.offset_data + member.size]
    return contents


class _Stream(io.BytesIO):
    """A file object over a buffer, without the copy that BytesIO would make."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._position = 0

    def read(self, size: int | None = -1, /) -> bytes:
        end = None if size is None or size < 0 else self._position + size
        chunk = bytes(self._data[self._position : end])
        self._position += len(chunk)
        return chunk

    def seek(self, offset: int, whence: int = 0, /) -> int:
        self._position = max(0, (0, self._position, len(self._data))[whence] + offset)
        return self._position

    def tell(self) -> int:
        return self._position
