"""Remember the files that a model was read from, so that it can be read again anywhere."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from oarlock.formats.files import File, Folder, MappedFile, MemoryFolder
from oarlock.formats.locate import ModelFiles


class Snapshot:
    """Collects every file that is opened through `watched`."""

    def __init__(self, files: ModelFiles) -> None:
        self._beside = _WatchedFolder(files.folder)
        params = files.params
        self._params = _WatchedFolder(params) if isinstance(params, Folder) else params
        self.watched = replace(files, folder=self._beside, params=self._params)

    def contents(self) -> dict[str, Any]:
        """The files as plain data for `restore`. Users keep this in pickles: never change it."""
        params: bytes | dict[str, bytes] | None = None
        if self._params is not None:
            params = (
                bytes(self._params.data)
                if isinstance(self._params, File)
                else self._params.contents()
            )
        return {
            "name": self.watched.name,
            "program": bytes(self.watched.program.data),
            "beside": self._beside.contents(),
            "params": params,
        }

    def check_unchanged(self) -> None:
        for mapping in self._mappings():
            mapping.check_unchanged()

    def release_pages(self) -> None:
        for mapping in self._mappings():
            mapping.release_pages()

    def paths(self) -> tuple[Path, ...]:
        """The paths of those files that are on disk."""
        files = [*self._opened(), self.watched.archive]
        return tuple(file.path for file in files if file and file.path)

    def _mappings(self) -> set[MappedFile]:
        return {file.data.obj for file in self._opened() if isinstance(file.data.obj, MappedFile)}

    def _opened(self) -> list[File]:
        files = [self.watched.program, *self._beside.opened.values()]
        if self._params is not None:
            files += (
                [self._params] if isinstance(self._params, File) else self._params.opened.values()
            )
        return files


def restore(contents: Mapping[str, Any]) -> ModelFiles:
    def folder(files: Mapping[str, bytes]) -> Folder:
        return MemoryFolder("the pickle", {name: memoryview(data) for name, data in files.items()})

    name, params = contents["name"], contents["params"]
    if isinstance(params, bytes):
        params = File("the pickled weights", memoryview(params))
    elif params is not None:
        params = folder(params)
    program = File("the pickled program", memoryview(contents["program"]))
    itself = {name: contents["program"]} if name else {}
    return ModelFiles(program, name, folder(contents["beside"] | itself), params)


class _WatchedFolder(Folder):
    def __init__(self, folder: Folder) -> None:
        self.label = folder.label
        self.opened: dict[str, File] = {}
        self._folder = folder

    def files(self) -> list[str]:
        return self._folder.files()

    def folders(self) -> list[Folder]:
        return self._folder.folders()

    def has(self, name: str) -> bool:
        return self._folder.has(name)

    def head(self, name: str) -> bytes:
        return self._folder.head(name)

    def links_out(self, name: str, program: str) -> bool:
        return self._folder.links_out(name, program)

    def open(self, name: str) -> File:
        if name not in self.opened:  # One file may hold many tensors.
            self.opened[name] = self._folder.open(name)
        return self.opened[name]

    def contents(self) -> dict[str, bytes]:
        return {name: bytes(file.data) for name, file in self.opened.items()}
