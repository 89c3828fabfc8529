"""What every kind of result file does: it grows by whole records, and resumes from them."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, BinaryIO

from oarlock.errors import InputError
from oarlock.formats.files import encodable_path
from oarlock.pipeline.inputs.paths import as_text, path_key, writing
from oarlock.pipeline.inputs.sources import Sample, Samples
from oarlock.pipeline.outputs.bare_hash import is_bare_hash
from oarlock.pipeline.outputs.folders import ImageFolders, images_of
from oarlock.pipeline.outputs.identity import Identity
from oarlock.pipeline.runners.job import Result


class ResultFile:
    """Each record names its input and its job's identity, and is flushed when it is whole."""

    def __init__(self, path: Path, identity: Identity) -> None:
        self.path, self._identity = path, identity
        self.omits_engine = False  # whether all the records that were kept do
        self._kept_bytes = 0
        self._kept_pages: dict[str, set[int]] = {}  # by document
        self._stale: set[tuple[str, str]] = set()  # inputs, with the checksums that they had
        self._stream: BinaryIO | None = None
        self.errors: list[str] = []  # of outputs that could not be made, until they are reported
        self.notes: list[str] = []  # likewise

    @property
    def paths(self) -> list[Path]:
        """All that it may write."""
        return [self.path, self._growing]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Two jobs that wrote one file would each lose records of the other."""
        import filelock  # slow to import

        path = self.path.resolve()
        lock = filelock.FileLock(path.with_name(f".{path.name.lstrip('.')}.lock"), timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"another job is writing {self.path}") from None
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(self.path)) from None
        try:
            yield
        finally:
            with suppress(OSError):
                os.unlink(lock.lock_file)
            lock.release()

    def resume(self, samples: Samples, folders: ImageFolders) -> Samples:
        """Keep the whole records that the file has, and return the samples that it lacks.

        Those include every document, since only opening it tells whether it has more pages.
        """
        inputs = {path_key(sample.source): sample for sample in samples}
        done, jobs, has_these_inputs = set(), set(), False
        cwds: dict[str | None, Path] = {}

        @lru_cache(1)  # the pages of a document come together
        def checksum_now(key: str) -> str | None:
            return inputs[key].with_checksum().checksum if key in inputs else None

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
                key = path_key(os.path.join(cwd, record["input"]))
                jobs.add(record["job"])
                has_these_inputs |= key in inputs
                if "checksum" in record and checksum_now(key) not in (None, record["checksum"]):
                    self._stale.add((record["input"], record["checksum"]))
                    continue
                folders.keep(record, cwd)
                if "page" in record:
                    self._kept_pages.setdefault(key, set()).add(record["page"])
                else:
                    done.add(key)
        except (ValueError, KeyError, TypeError, AttributeError, zipfile.BadZipFile):
            raise InputError(f"{self.path} is damaged, or `oarlock run` did not write it") from None
        if jobs and not has_these_inputs:
            raise InputError(f"{self.path} holds results, but none for these inputs")
        self.omits_engine = bool(jobs) and all(map(is_bare_hash, jobs))
        return samples.where(lambda sample: path_key(sample.source) not in done)

    def _is_stale(self, record: Any) -> bool:
        """Whether its input has changed since."""
        return (record["input"], record.get("checksum")) in self._stale

    def _provenance(self, sample: Sample) -> dict[str, str]:
        checksum = {"checksum": sample.checksum} if sample.checksum else {}
        return {**checksum, "job": self._identity.text}

    def has(self, page: Sample) -> bool:
        return page.page in self._kept_pages.get(path_key(page.source), ())

    def _cwd_of(self, record: Any) -> Path:
        """The folder at which the record's relative paths start."""
        here = Path()
        if not (images := images_of(record)):
            return here
        stated = self.path.resolve().parent / encodable_path(record.get("cwd", os.curdir))
        files = [encodable_path(record["input"]), *images]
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

    def check_input(self, sample: Sample) -> None:
        """Raises an InputError if its results could not be saved, before any work is done."""

    def note_failure(self, result: Result) -> None:
        """A failure leaves no record, so that resuming tries it again."""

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
