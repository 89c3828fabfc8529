"""Files and folders, on disk or in memory, behind one small interface."""

from __future__ import annotations

import mmap
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from oarlock import limits
from oarlock.errors import ModelError

HEAD_BYTES = 512
# Each mapping holds a file descriptor, and a model may have thousands of small weight files.
_MAP_FROM_BYTES = 4 << 20
_PART_BYTES = 256 << 20
# Windows lets nobody delete, replace or shorten a file while it is mapped.
_MAPPING_LOCKS = os.name == "nt"


@dataclass(frozen=True, slots=True)
class File:
    """A file's read-only content, and what to call it in a message."""

    label: str
    data: memoryview
    path: Path | None = None  # absolute, if it is on disk

    @property
    def head(self) -> bytes:
        return bytes(self.data[:HEAD_BYTES])

    def parts(self) -> Iterator[memoryview]:
        """Its content in order. A large mapped file is never all in memory."""
        for start in range(0, len(self.data), _PART_BYTES):
            yield self.data[start : start + _PART_BYTES]
            if len(self.data) > _PART_BYTES and isinstance(self.data.obj, MappedFile):
                self.data.obj.release_pages()


class MappedFile(mmap.mmap):
    """A memory-mapped file that notices changes: reading past a truncation kills the process."""

    path: str
    status: os.stat_result

    def check_unchanged(self) -> None:
        try:
            now = os.stat(self.path)
        except OSError:  # A file that is deleted or replaced lives on for its mappings.
            now = self.status
        rewritten = os.path.samestat(now, self.status) and now.st_mtime != self.status.st_mtime
        if rewritten or self.size() != len(self):
            raise ModelError(f"{self.path} has changed since the model was loaded. Load it again.")

    def release_pages(self) -> None:
        if hasattr(mmap, "MADV_DONTNEED"):
            self.madvise(mmap.MADV_DONTNEED)


class Folder(ABC):
    """A place to look for a model's files. No name leads out of it."""

    label: str

    @abstractmethod
    def files(self) -> list[str]: ...

    @abstractmethod
    def folders(self) -> list[Folder]: ...

    @abstractmethod
    def has(self, name: str) -> bool: ...

    @abstractmethod
    def open(self, name: str) -> File: ...

    def head(self, name: str) -> bytes:
        return self.open(name).head

    def links_out(self, name: str, program: str) -> bool:
        """Whether links lead from `name` to a file that is neither in here nor beside `program`."""
        return False


class DiskFolder(Folder):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.label = str(path)

    def files(self) -> list[str]:
        return [entry.name for entry in self._entries() if os.path.isfile(entry)]

    def folders(self) -> list[Folder]:
        return [DiskFolder(Path(entry)) for entry in self._entries() if os.path.isdir(entry)]

    def has(self, name: str) -> bool:
        return stays_inside(name) and os.path.isfile(self._path_of(name))

    def open(self, name: str) -> File:
        return open_file(self._path_of(name))

    def head(self, name: str) -> bytes:
        try:
            with self._path_of(name).open("rb") as stream:
                return stream.read(HEAD_BYTES)
        except OSError:
            return b""

    def links_out(self, name: str, program: str) -> bool:
        # In the Hugging Face cache, the program and its data both link into one other folder.
        homes = [self.path.resolve()]
        if self.has(program):
            homes.append(self._path_of(program).resolve().parent)
        return not any(map(self._path_of(name).resolve().is_relative_to, homes))

    def _path_of(self, name: str) -> Path:
        if not stays_inside(name):
            raise ModelError(f"the name {name!r} leads out of {self.label}")
        return self.path / encodable_path(name)

    def _entries(self) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(self.path) as entries:
                visible = [entry for entry in entries if not is_hidden(entry.name)]
        except OSError as error:
            raise ModelError(f"cannot list {self.label}: {error.strerror}") from None
        return sorted(visible, key=lambda entry: entry.name)


class MemoryFolder(Folder):
    """Contents by relative path, with "/" between the parts."""

    def __init__(self, label: str, contents: dict[str, memoryview]) -> None:
        self.label = label
        self._contents = contents

    def files(self) -> list[str]:
        return sorted(name for name in self._contents if "/" not in name)

    def folders(self) -> list[Folder]:
        children: dict[str, dict[str, memoryview]] = {}
        for name, data in self._contents.items():
            child, _, rest = name.partition("/")
            if rest:
                children.setdefault(child, {})[rest] = data
        return [MemoryFolder(f"{self.label}/{name}", children[name]) for name in sorted(children)]

    def has(self, name: str) -> bool:
        return name in self._contents

    def open(self, name: str) -> File:
        return File(f"{self.label}/{name}", self._contents[name])


def open_file(path: Path) -> File:
    if not os.path.isfile(path):  # also keeps pipes and devices from blocking a read
        raise ModelError(f"{path} is not a file" if os.path.exists(path) else f"{path} is missing")
    try:
        with path.open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            limits.FILE_BYTES.check(size, str(path))
            if size < _MAP_FROM_BYTES or _MAPPING_LOCKS:
                return File(str(path), memoryview(stream.read(size)), path.absolute())
            mapping = MappedFile(stream.fileno(), 0, access=mmap.ACCESS_READ)
            mapping.path, mapping.status = os.path.realpath(path), os.fstat(stream.fileno())
            return File(str(path), memoryview(mapping), path.absolute())
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None


def encodable_path(text: str) -> Path:
    """The path, taken as UTF-8 where the locale cannot spell it."""
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        return Path(os.fsdecode(text.encode("utf-8", "surrogatepass")))
    return Path(text)


def stays_inside(name: str) -> bool:
    # Windows rules know both separators and drives, so they are the stricter test everywhere.
    path = PureWindowsPath(name)
    return bool(name) and "\0" not in name and not path.anchor and ".." not in path.parts


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"
