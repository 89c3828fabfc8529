"""Results as files that grow while a job runs, and from which a killed job can go on."""

from __future__ import annotations

import io
import json
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from oarlock.core.types import Array
from oarlock.errors import InputError
from oarlock.pipeline.job import Result
from oarlock.pipeline.sources import Sample, Samples


def as_json(result: Result, ascii_only: bool = False, **extra: str) -> str:
    record = {"input": result.sample.label, **result.decoded}
    if result.arrays:
        record["outputs"] = {name: _as_lists(array) for name, array in result.arrays.items()}
    return json.dumps({**record, **extra}, ensure_ascii=ascii_only)


def _as_lists(array: Array) -> Any:
    return (np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array).tolist()


class ResultFile:
    """Each record names its input and its job's fingerprint, and is flushed when it is whole."""

    def __init__(self, path: Path, fingerprint: str) -> None:
        self.path, self._fingerprint = path, fingerprint
        self._kept_bytes = 0
        self._stream: BinaryIO | None = None

    def resume(self, samples: Samples) -> Samples:
        """Keep the whole records that the file has, and return the samples that it lacks."""
        done = set()
        try:
            for record in self._saved():
                if record["job"] != self._fingerprint:
                    raise InputError(f"{self.path} was written with another model or other options")
                done.add(os.path.abspath(record["input"]))
        except (ValueError, KeyError, TypeError, zipfile.BadZipFile):
            raise InputError(f"{self.path} is damaged, or `oarlock run` did not write it") from None
        left = samples.where(lambda sample: os.path.abspath(sample.label) not in done)
        if done and len(left) == len(samples):
            raise InputError(f"{self.path} holds results, but none for these inputs")
        return left

    def write(self, result: Result) -> None:
        stream = self._open()
        stream.write(self._encode(result))
        stream.flush()

    def close(self, finished: bool) -> None:
        if self._stream is not None:
            self._stream.close()

    def _open(self) -> BinaryIO:
        """Not before the first result, so that a job that cannot start destroys nothing."""
        if self._stream is None:
            self._growing.parent.mkdir(parents=True, exist_ok=True)
            self._stream = self._growing.open("ab")
            self._stream.truncate(self._kept_bytes)
        return self._stream

    @property
    def _growing(self) -> Path:
        return self.path

    def _saved(self) -> Iterator[Any]:
        raise NotImplementedError

    def _encode(self, result: Result) -> bytes:
        raise NotImplementedError


class JsonLines(ResultFile):
    def _saved(self) -> Iterator[Any]:
        if self.path.exists():
            with self.path.open("rb") as stream:
                for line in stream:
                    if line.endswith(b"\n"):
                        yield json.loads(line)
                        self._kept_bytes += len(line)

    def _encode(self, result: Result) -> bytes:
        # A file name that is not valid text becomes JSON's own escapes.
        return f"{as_json(result, job=self._fingerprint)}\n".encode(errors="backslashreplace")


class Npz(ResultFile):
    """A zip file is unreadable until it is closed, so arrays go to a journal first.

    There, each sample is a line of JSON followed by its .npy files. In the zip file, each
    member's comment says whose it is.
    """

    def __init__(self, path: Path, fingerprint: str, prefixed: bool) -> None:
        super().__init__(path, fingerprint)
        self._prefixed = prefixed
        self._extends_zip = False

    @property
    def _growing(self) -> Path:
        return self.path.with_name(f"{self.path.name}.unfinished")

    def _encode(self, result: Result) -> bytes:
        prefix = f"{result.sample.label}/" if self._prefixed else ""
        files = {}
        for name, array in result.arrays.items():
            np.save(buffer := io.BytesIO(), array)
            files[f"{prefix}{name}.npy"] = buffer.getvalue()
        head = {
            "input": result.sample.label,
            "job": self._fingerprint,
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
        if not finished or (self._stream is None and not self._kept_bytes):
            return
        scratch = self.path.with_name(f".{self.path.name}.new")
        with zipfile.ZipFile(scratch, "w") as archive:
            if self._extends_zip:
                with zipfile.ZipFile(self.path) as earlier:
                    for member in earlier.infolist():
                        archive.writestr(member, earlier.read(member))
            copied = set(archive.namelist())
            for head, files, _ in self._journal():
                for name, data in files.items():
                    member = zipfile.ZipInfo(_zip_name(name))
                    member.comment = json.dumps({k: head[k] for k in ("input", "job")}).encode()
                    if member.filename not in copied:  # killed between the next two lines
                        archive.writestr(member, data)
        scratch.replace(self.path)
        self._growing.unlink()


def _zip_name(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()


def result_file(path: Path, fingerprint: str, several: bool) -> ResultFile:
    """With `several` inputs, an array's key in a .npz file is INPUT/OUTPUT."""
    if path.suffix.lower() == ".npz":
        return Npz(path, fingerprint, prefixed=several)
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return JsonLines(path, fingerprint)
    raise InputError(f"results are saved as .jsonl or .npz, not as {path.name}")


class PictureFolder:
    """Holds a PNG file for each sample, laid out as the samples are."""

    def __init__(self, folder: Path, samples: Samples) -> None:
        sources = list(map(os.path.abspath, samples.paths))
        self._folder = folder
        self._root = os.path.commonpath([os.path.dirname(source) for source in sources])
        targets = {os.path.realpath(self._path(source)) for source in sources}
        if len(targets) < len(sources) or not targets.isdisjoint(map(os.path.realpath, sources)):
            raise InputError(f"pictures saved in {folder} would overwrite inputs or each other")

    def _path(self, source: str) -> Path:
        name = os.path.relpath(source, self._root)
        # Keeping the old suffix tells a.jpg from a.png.
        return self._folder / (name if name.endswith(".png") else f"{name}.png")

    def write(self, sample: Sample, png: bytes) -> str:
        path = self._path(sample.paths[0])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(png)
        return str(path)
