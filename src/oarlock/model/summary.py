"""What a run needs to know of a model, and the start-up cache's record of it.

With that record, loading a model only checks that its files are as they were.
"""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from oarlock import cache as disk
from oarlock._version import __version__
from oarlock.core.types import TensorType
from oarlock.errors import InputError
from oarlock.formats.snapshot import Snapshot
from oarlock.frontends.common.boundary import Lowered
from oarlock.model.tensors import TensorInfo

_SWITCH = "OARLOCK_MODEL_CACHE"
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_SHAPING_A_MODEL = ("core", "engines", "formats", "frontends", "model", "passes")


class OnnxSummary(NamedTuple):
    """What an ONNX file says of itself."""

    metadata: dict[str, str]
    description: dict[str, Any]
    tool: str
    graph_name: str
    graph_description: str
    axis_names: dict[str, tuple[str, ...]]


class ModelSummary(NamedTuple):
    format: str
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    output_types: list[TensorType]  # as lowering found them
    boundary: Lowered  # with an empty graph
    side_files: dict[str, bytes]
    onnx: OnnxSummary | None


class CacheRecord:
    """A model's place in the start-up cache. Only one whose files are all on disk has a place."""

    def __init__(self, files: Snapshot, ends: list[str] | None) -> None:
        self._files, self._ends, self._place = files, ends, files.place()
        self._contents: bytes | None = None  # a checksum of the files
        self.is_stored = False

    @property
    def has_place(self) -> bool:
        return self._name() is not None

    def recall(self) -> ModelSummary | None:
        """The summary, if the model's files are those that it was made from."""
        name = self._name()
        if name is None or (entry := disk.read("model", name)) is None:
            return None
        questions, contents, summary = pickle.loads(entry)
        if not self._files.gives(questions) or self._checksum() != contents:
            self._files.forget()
            return None
        self._contents, self.is_stored = contents, True
        return ModelSummary(*summary)

    def key(self, last_op: object) -> str | None:
        """It tells this model from every other, once it has been recalled or read."""
        if (name := self._name()) is None:
            return None
        self._contents = self._contents or self._checksum()
        return f"{name} {self._contents.hex()} {last_op!r}"

    def remember(self, summary: ModelSummary) -> None:
        if not self.is_stored and self._contents and (name := self._name()):
            entry = pickle.dumps((self._files.questions(), self._contents, tuple(summary)))
            self.is_stored = disk.write("model", name, [entry])

    def _name(self) -> str | None:
        if not _is_on() or (place := self._place) is None:
            return None
        limits = {k: v for k, v in os.environ.items() if k.startswith("OARLOCK_MAX_")}
        limits.pop(disk.LIMIT.variable, None)
        return repr((_installation(), place, self._ends, sorted(limits.items())))

    def _checksum(self) -> bytes:
        checksums = [disk.checksum(file.parts()) for file in self._files.opened()]
        self._files.release_pages()
        return disk.checksum(checksums)


def _is_on() -> bool:
    setting = os.environ.get(_SWITCH) or "1"
    if setting not in ("0", "1"):
        raise InputError(f"{_SWITCH} is 0 or 1, not {setting!r}")
    return setting == "1" and disk.LIMIT.value > 0


@cache
def _installation() -> str:
    """It changes with any code that shapes a prepared model."""
    files = [entry for part in _SHAPING_A_MODEL for entry in _sources(f"{_PACKAGE}/{part}")]
    return disk.checksum([repr((__version__, sys.version, np.__version__, files)).encode()]).hex()


def _sources(folder: str) -> Iterator[Any]:
    """Reading them would take ten times as long as asking when they were written."""
    if not os.path.isdir(folder):  # A bundled program has only its version.
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            status = entry.stat()  # Container images keep only whole seconds.
            yield entry.name, status.st_size, int(status.st_mtime)
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _sources(entry.path)
