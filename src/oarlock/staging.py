"""Writes files so that a failure leaves nothing behind."""

from __future__ import annotations

import filecmp
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path, PurePath

from oarlock.errors import InputError


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Gives a draft's path. If nothing is raised it becomes `path`, with the files beside it."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file; name the file to write")
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with errors_naming(path):
        # On Windows a runtime that has failed may still hold the draft's weights open.
        scratch = tempfile.TemporaryDirectory(
            prefix=".oarlock-", dir=target.parent, ignore_cleanup_errors=True
        )
    with scratch as folder:
        draft = Path(folder, target.name)
        yield draft
        with errors_naming(path):
            _publish(draft, target)


def add_to_folder(draft: Path, folder: str, name: str, data: bytes) -> PurePath:
    """Adds a file to a folder beside the draft, and gives its path from there.

    It replaces none: if its name is taken by a file that differs, it gets another.
    """
    scratch, home = draft.parent, draft.parent.parent
    folder = next(
        each
        for each in _names(folder)
        if (home / each).is_dir() or not os.path.lexists(home / each)
    )
    paths = (PurePath(folder, each) for each in _names(name))
    while True:
        path = next(paths)
        taken = [file for file in (home / path, scratch / path) if os.path.lexists(file)]
        if not taken:
            (scratch / folder).mkdir(exist_ok=True)
            (scratch / path).write_bytes(data)
        if all(file.is_file() and file.read_bytes() == data for file in taken):
            return path


def _names(name: str) -> Iterator[str]:
    yield name
    stem, suffix = os.path.splitext(name)
    yield from (f"{stem}-{number}{suffix}" for number in count(2))


def changed_files(draft: Path, path: Path) -> list[Path]:
    """Those in the draft's folder that the folder of `path` does not hold already."""
    files = (file for file in draft.parent.rglob("*") if not file.is_dir())
    pairs = ((file, _place_of(file, draft, path.resolve())) for file in files)
    return [
        file
        for file, earlier in pairs
        if not (earlier.is_file() and filecmp.cmp(file, earlier, shallow=False))
    ]


def _place_of(file: Path, draft: Path, target: Path) -> Path:
    return target.parent / file.relative_to(draft.parent)


def _publish(draft: Path, target: Path) -> None:
    if target.exists():
        shutil.copymode(target, draft)
    # An equal file may be another model's, or a link, so it is left alone.
    files = [*(file for file in changed_files(draft, target) if file != draft), draft]
    for file in files:  # A full disk may show only now, so nothing is replaced before the last.
        with file.open("rb+") as written:
            os.fsync(written.fileno())
    for file in files:
        place = _place_of(file, draft, target)
        place.parent.mkdir(exist_ok=True)
        file.replace(place)


@contextmanager
def errors_naming(path: Path) -> Iterator[None]:
    """The system's errors name the draft, or for a full disk no file at all."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
