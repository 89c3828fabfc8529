"""Remember the files that a model was read from, so that it can be read again anywhere."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from oarlock.errors import OarlockError
from oarlock.formats.files import File, Folder, MappedFile, MemoryFolder
from oarlock.formats.locate import ModelFiles

Questions = dict[tuple[str, ...], Any]  # answers, by a folder's method and its arguments


class Snapshot:
    """Collects every file that is opened through `watched`."""

    def __init__(self, files: ModelFiles) -> None:
        self._beside = _WatchedFolder(files.folder)
        params = files.params
        self._params = _WatchedFolder(params) if isinstance(params, Folder) else params
        self.watched = replace(files, folder=self._beside, params=self._params)

    def contents(self, of: Callable[[File], Any] = lambda file: bytes(file.data)) -> dict[str, Any]:
        """The files as plain data for `restore`. Users keep this in pickles: never change it."""
        params = None
        if self._params is not None:
            params = (
                of(self._params) if isinstance(self._params, File) else self._params.contents(of)
            )
        return {
            "name": self.watched.name,
            "program": of(self.watched.program),
            "beside": self._beside.contents(of),
            "params": params,
        }

    def place(self) -> tuple[str, ...] | None:
        """Where the model was found, or None if any of it was given as bytes."""
        files = self.watched
        paths = [(files.archive or files.program).path]
        if isinstance(self._params, File):
            paths.append(self._params.path)
        elif self._params is not None:
            paths.append(Path(self._params.label).absolute())
        return (files.name, *map(str, paths)) if all(paths) else None

    def questions(self) -> list[Questions]:
        """All that reading has asked of the folders, with the answers."""
        return [folder.answers.copy() for folder in self._folders()]

    def gives(self, questions: list[Questions]) -> bool:
        """Whether the folders answer as they did. It opens the files that were opened then."""
        folders = self._folders()
        try:
            return len(folders) == len(questions) and all(
                folder.ask(*question) == answer
                for folder, answers in zip(folders, questions)
                for question, answer in answers.items()
            )
        except OarlockError:  # Reading the model will say what is wrong.
            return False

    def forget(self) -> None:
        """Drops what `gives` asked, which a changed model may have no use for."""
        for folder in self._folders():
            folder.answers, folder.opened = {}, {}

    def _folders(self) -> list[_WatchedFolder]:
        return [x for x in (self._beside, self._params) if isinstance(x, _WatchedFolder)]

    def check_unchanged(self) -> None:
        for mapping in self._mappings():
            mapping.check_unchanged()

    def release_pages(self) -> None:
        for mapping in self._mappings():
            mapping.release_pages()

    def paths(self) -> tuple[Path, ...]:
        """The paths of those files that are on disk."""
        files = [*self.opened(), self.watched.archive]
        return tuple(file.path for file in files if file and file.path)

    def _mappings(self) -> set[MappedFile]:
        return {file.data.obj for file in self.opened() if isinstance(file.data.obj, MappedFile)}

    def opened(self) -> list[File]:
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
    """It asks the folder each thing once, so that a later reading sees the same model."""

    def __init__(self, folder: Folder) -> None:
        self.label = folder.label
        self.opened: dict[str, File] = {}
        self.answers: Questions = {}
        self._folder = folder

    def ask(self, method: str, *arguments: str) -> Any:
        if (question := (method, *arguments)) not in self.answers:
            answer = getattr(self._folder, method)(*arguments)
            if isinstance(answer, File):  # Its size stands for it. One file may hold many tensors.
                self.opened[arguments[0]], answer = answer, len(answer.data)
            self.answers[question] = answer
        return self.answers[question]

    def files(self) -> list[str]:
        return list(self.ask("files"))

    def folders(self) -> list[Folder]:
        return self._folder.folders()

    def has(self, name: str) -> bool:
        return bool(self.ask("has", name))

    def head(self, name: str) -> bytes:
        return bytes(self.ask("head", name))

    def links_out(self, name: str, program: str) -> bool:
        return bool(self.ask("links_out", name, program))

    def open(self, name: str) -> File:
        self.ask("open", name)
        return self.opened[name]

    def contents(self, of: Callable[[File], Any]) -> dict[str, Any]:
        return {name: of(file) for name, file in self.opened.items()}
