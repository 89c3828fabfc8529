"""Results as arrays in a .npz file."""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from oarlock.pipeline.inputs.paths import writing
from oarlock.pipeline.outputs.identity import Identity
from oarlock.pipeline.outputs.result_files.base import ResultFile
from oarlock.pipeline.runners.job import Result


class Npz(ResultFile):
    """A zip file is unreadable until it is closed, so arrays go to a journal first.

    There, each sample is a line of JSON followed by its .npy files. In the zip file, each
    member's comment says whose it is.
    """

    def __init__(self, path: Path, identity: Identity, prefixed: bool) -> None:
        super().__init__(path, identity)
        self._prefixed = prefixed
        self._extends_zip = False

    @property
    def _growing(self) -> Path:
        return self.path.with_name(f"{self.path.name}.unfinished")

    def _encode(self, result: Result) -> bytes:
        prefix = f"{result.sample.source}/" if self._prefixed else ""
        if result.sample.page is not None:
            prefix += f"{result.sample.page}/"
        files = {}
        for name, array in result.arrays.items():
            np.save(buffer := io.BytesIO(), array)
            files[f"{prefix}{name}.npy"] = buffer.getvalue()
        head = {
            **result.sample.record(),
            **self._provenance(result.sample),
            "sizes": {name: len(data) for name, data in files.items()},
            "extends": self._extends_zip,
        }
        return b"".join([json.dumps(head).encode(), b"\n", *files.values()])

    def _journal(self) -> Iterator[tuple[Any, dict[str, bytes], int]]:
        """Each whole record's head, its files, and where it ends."""
        if not self._growing.exists():
            return
        with self._growing.open("rb") as stream:
            while (line := stream.readline()).endswith(b"\n"):
                head = json.loads(line)
                files = {name: stream.read(size) for name, size in head["sizes"].items()}
                if sum(map(len, files.values())) < sum(head["sizes"].values()):
                    return
                yield head, files, stream.tell()

    def _saved(self) -> Iterator[Any]:
        # A zip file beside the journal may be left from a job that this one is replacing.
        self._extends_zip = self.path.exists()
        for head, _, end in self._journal():
            self._kept_bytes = end
            self._extends_zip &= head["extends"]
            yield head
        if self._extends_zip:
            with zipfile.ZipFile(self.path) as archive:
                yield from (json.loads(member.comment) for member in archive.infolist())

    def close(self, finished: bool) -> None:
        super().close(finished)
        if not finished or (self._stream is None and not self._kept_bytes and not self._stale):
            return
        scratch = self.path.with_name(f".{self.path.name}.new")
        try:
            with writing(self.path), zipfile.ZipFile(scratch, "w") as archive:
                self._fill(archive)
            scratch.replace(self.path)
        finally:
            with suppress(OSError):  # the journal stays, so a full disk loses nothing
                scratch.unlink()
        self._growing.unlink(missing_ok=True)

    def _fill(self, archive: zipfile.ZipFile) -> None:
        copied = set()
        for name, owner, data in self._arrays():
            if self._is_stale(owner):
                continue
            # A job that began with one file, and has been given more, renames that one's arrays.
            prefix = _member(f"{owner['input']}/").filename
            member = _member(name)
            if self._prefixed and not member.filename.startswith(prefix):
                member = _member(prefix + name)
            whose = {
                key: owner[key] for key in ("input", "page", "checksum", "job") if key in owner
            }
            member.comment = json.dumps(whose).encode()
            # A job that was killed as it ended has left its arrays in both places.
            if member.filename not in copied:
                copied.add(member.filename)
                archive.writestr(member, data)

    def _arrays(self) -> Iterator[tuple[str, Any, bytes]]:
        """Each array's name, the head of its record, and its .npy file."""
        if self._extends_zip:
            with zipfile.ZipFile(self.path) as earlier:
                for member in earlier.infolist():
                    yield member.filename, json.loads(member.comment), earlier.read(member)
        for head, files, _ in self._journal():
            for name, data in files.items():
                yield name, head, data


def _member(name: str) -> zipfile.ZipInfo:
    return zipfile.ZipInfo(name.encode(errors="backslashreplace").decode())
