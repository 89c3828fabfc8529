"""Writes a model's files so that a failure leaves nothing behind."""

from __future__ import annotations

import filecmp
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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


def changed_files(draft: Path, path: Path) -> list[Path]:
    """Those in the draft's folder that the folder of `path` does not hold already."""
    pairs = ((file, path.resolve().with_name(file.name)) for file in draft.parent.iterdir())
    return [
        file
        for file, earlier in pairs
        if not (earlier.is_file() and filecmp.cmp(file, earlier, shallow=False))
    ]


def _publish(draft: Path, target: Path) -> None:
    if target.exists():
        shutil.copymode(target, draft)
    # An equal file may be another model's, or a link, so it is left alone.
    files = [*(file for file in changed_files(draft, target) if file != draft), draft]
    for file in files:  # A full disk may show only now, so nothing is replaced before the last.
        with file.open("rb+") as written:
            os.fsync(written.fileno())
    for file in files:
        file.replace(target.with_name(file.name))


@contextmanager
def errors_naming(path: Path) -> Iterator[None]:
    """The system's errors name the draft, or for a full disk no file at all."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
