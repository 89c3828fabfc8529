"""File names in records and in messages."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def as_text(name: str) -> str:
    """Under a C locale, a name in UTF-8 arrives as escaped bytes. This gives its characters."""
    try:
        return name.encode(errors="surrogateescape").decode(errors="surrogateescape")
    except UnicodeEncodeError:  # Windows allows half of a surrogate pair
        return name


def path_key(path: str | Path) -> str:
    """The same for each spelling of a path, whether it was typed or read from a record."""
    return os.path.normcase(as_text(os.path.abspath(path)))


@contextmanager
def writing(name: str | Path) -> Iterator[None]:
    """Names the file in an error that does not, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        if error.filename is None and error.strerror:
            error.filename = os.fspath(name)
        raise
