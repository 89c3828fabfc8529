"""What every kind of result file does: it grows by whole records, and resumes from them."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from oarlock.errors import InputError
from oarlock.formats.files import encodable_path
from oarlock.pipeline.bare_hash import is_bare_hash
from oarlock.pipeline.folders import PictureFolders, pictures_of
from oarlock.pipeline.identity import Identity
from oarlock.pipeline.job import Result
from oarlock.pipeline.paths import as_text, path_key, writing
from oarlock.pipeline.sources import Sample, Samples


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
