"""Results as files that grow while a job runs, and from which a killed job can go on."""

from __future__ import annotations

import io
import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from oarlock.errors import InputError
from oarlock.formats.files import encodable_path
from oarlock.pipeline.folders import PictureFolders, pictures_of
from oarlock.pipeline.identity import Identity, is_bare_hash
from oarlock.pipeline.job import Job, Result
from oarlock.pipeline.paths import as_text, path_key, writing
from oarlock.pipeline.sources import Sample, Samples


def as_json(result: Result, ascii_only: bool = False, **extra: str) -> str:
    return json.dumps(result.record() | extra, ensure_ascii=ascii_only)


class ResultFile:
    """Each record names its input and its job's identity, and is flushed when it is whole."""

    def __init__(self, path: Path, identity: Identity) -> None:
        self.path, self._identity = path, identity
        self.omits_engine = False  # whether all the records that were kept do
        self._kept_bytes = 0
        self._kept_pages: dict[str, set[int]] = {}  # by document
        self._stream: BinaryIO | None = None

    def resume(self, samples: Samples, folders: PictureFolders) -> Samples:
        """Keep the whole records that the file has, and return the samples that it lacks.

        Those include every document, since only opening it tells whether it has more pages.
        """
        done, jobs = set(), set()
        cwds: dict[str | None, Path] = {}
        try:
            for record in self._saved():
                if record.get("cwd") not in cwds:
                    cwds[record.get("cwd")] = self._cwd_of(record)
                cwd = cwds[record.get("cwd")]
                difference = self._identity.difference(record["job"])
                difference = difference or folders.difference(record, cwd)
                if difference:
                    raise InputError(
                        f"{self.path} was written with another model or other options: "
                        f"{difference}. To start afresh, leave out --resume."
                    )
                folders.keep(record, cwd)
                key = path_key(os.path.join(cwd, record["input"]))
                if "page" in record:
                    self._kept_pages.setdefault(key, set()).add(record["page"])
                else:
                    done.add(key)
                jobs.add(record["job"])
        except (ValueError, KeyError, TypeError, AttributeError, zipfile.BadZipFile):
            raise InputError(f"{self.path} is damaged, or `oarlock run` did not write it") from None
        left = samples.where(lambda sample: path_key(sample.source) not in done)
        if jobs and len(left) == len(samples) and not any(map(self._pages_of, samples)):
            raise InputError(f"{self.path} holds results, but none for these inputs")
        self.omits_engine = bool(jobs) and all(map(is_bare_hash, jobs))
        return left

    def has(self, page: Sample) -> bool:
        return page.page in self._pages_of(page)

    def _pages_of(self, sample: Sample) -> set[int]:
        return self._kept_pages.get(path_key(sample.source), set())

    def _cwd_of(self, record: Any) -> Path:
        """The folder at which the record's relative paths start."""
        here = Path()
        if not (pictures := pictures_of(record)):
            return here
        stated = self.path.resolve().parent / encodable_path(record.get("cwd", os.curdir))
        files = [encodable_path(record["input"]), *pictures]
        # This file may have been moved, and Oarlock 0.1 stated no folder. A tie goes to the first.
        choices = (stated.resolve(), here) if "cwd" in record else (here, stated)
        return max(choices, key=lambda cwd: sum(os.path.exists(cwd / file) for file in files))

    @cached_property
    def _cwd(self) -> str:
        """As seen from this file's folder, so that the two can be moved together."""
        try:
            cwd = os.path.relpath(Path.cwd().resolve(), self.path.resolve().parent)
        except ValueError:  # on another drive
            cwd = os.getcwd()
        return as_text(Path(cwd).as_posix())

    def write(self, result: Result) -> None:
        record = self._encode(result)
        with writing(self._growing):
            stream = self._open()
            stream.write(record)
            stream.flush()

    def close(self, finished: bool) -> None:
        if self._stream is not None:
            with writing(self._growing):
                self._stream.close()

    def _open(self) -> BinaryIO:
        """Not before the first result, so that a job that cannot start destroys nothing."""
        if self._stream is None:
            self._growing.parent.mkdir(parents=True, exist_ok=True)
            self._stream = self._growing.open("ab")
            if os.fstat(self._stream.fileno()).st_size > self._kept_bytes:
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
                        if line.strip():
                            yield json.loads(line)
                        self._kept_bytes += len(line)

    def _encode(self, result: Result) -> bytes:
        extra = {"cwd": self._cwd} if result.pictures else {}
        line = as_json(result, False, **extra, job=self._identity.text)
        # A file name that is not valid text becomes JSON's own escapes.
        return f"{line}\n".encode(errors="backslashreplace")


class PlainText(JsonLines):
    """The text alone, with a form feed between pages.

    Text cannot say whose it is, so a job resumes from the records that are kept beside it.
    """

    def __init__(self, path: Path, identity: Identity, headed: bool) -> None:
        super().__init__(path.with_name(f"{path.name}.jsonl"), identity)
        self._text_path, self._headed = path, headed
        self._text: BinaryIO | None = None

    def resume(self, samples: Samples, folders: PictureFolders) -> Samples:
        if self._text_path.exists() and not self.path.exists():
            raise InputError(f"{self._text_path} cannot be resumed without {self.path}")
        return super().resume(samples, folders)

    def write(self, result: Result) -> None:
        super().write(result)
        if not self._kept_bytes:  # a resumed job writes all the text as it ends, in order
            self._add_text(result.record())

    def close(self, finished: bool) -> None:
        super().close(finished)
        try:
            for record in self._in_order() if self._kept_bytes else ():
                self._add_text(record)
        finally:
            if self._text is not None:
                with writing(self._text_path):
                    self._text.close()

    def _in_order(self) -> Iterator[Any]:
        """A page that failed at first goes back among the others of its document."""
        documents: dict[str, list[tuple[int, int]]] = {}
        with self.path.open("rb") as stream:
            while (line := stream.readline()).endswith(b"\n"):
                if line.strip():
                    record = json.loads(line)
                    place = record.get("page", 0), stream.tell() - len(line)
                    documents.setdefault(path_key(record["input"]), []).append(place)
            for places in documents.values():
                for _, start in sorted(places):
                    stream.seek(start)
                    yield json.loads(stream.readline())

    def _add_text(self, record: Any) -> None:
        label = Sample((record["input"],), page=record.get("page")).label
        heading = f"==> {label} <==\n" if self._headed else ""
        feed = "" if self._text is None else "\f"
        with writing(self._text_path):
            self._text = self._text or self._text_path.open("wb")
            self._text.write(f"{feed}{heading}{record['text']}\n".encode(errors="backslashreplace"))
            self._text.flush()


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
            "job": self._identity.text,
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
        try:
            with writing(self.path), zipfile.ZipFile(scratch, "w") as archive:
                self._fill(archive)
            scratch.replace(self.path)
        finally:
            with suppress(OSError):  # the journal stays, so a full disk loses nothing
                scratch.unlink()
        self._growing.unlink()

    def _fill(self, archive: zipfile.ZipFile) -> None:
        copied = set()
        for name, owner, data in self._arrays():
            # A job that began with one file, and has been given more, renames that one's arrays.
            prefix = _member(f"{owner['input']}/").filename
            member = _member(name)
            if self._prefixed and not member.filename.startswith(prefix):
                member = _member(prefix + name)
            whose = {key: owner[key] for key in ("input", "page", "job") if key in owner}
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


def result_file(path: Path, job: Job, several: bool) -> ResultFile:
    """With `several` inputs, the keys of a .npz file and the headings of a .txt file name them."""
    identity = Identity(job)
    if path.suffix.lower() == ".npz":
        return Npz(path, identity, prefixed=several)
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return JsonLines(path, identity)
    if path.suffix.lower() == ".txt":
        if not job.gives_text:
            raise InputError("a .txt file holds text, but this run reads none; save it as .jsonl")
        return PlainText(path, identity, headed=several)
    raise InputError(f"results are saved as .jsonl, .npz or .txt, not as {path.name}")
