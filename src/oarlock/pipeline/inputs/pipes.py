"""Standard input and other pipes, which can be read only once."""

from __future__ import annotations

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from oarlock.errors import InputError
from oarlock.pipeline.inputs.sources import Samples, reading_files

_STDIN = "-"


@contextmanager
def with_pipes_copied(samples: Samples, arguments: Sequence[str]) -> Iterator[Samples]:
    """A document is opened more than once, so each pipe's content goes into a private folder."""
    pipes = [] if samples.names else [path for path in dict.fromkeys(arguments) if _is_pipe(path)]
    if not pipes:
        yield samples
        return
    with tempfile.TemporaryDirectory(prefix="oarlock-") as folder:
        copies = {pipe: _copy(pipe, Path(folder, str(number))) for number, pipe in enumerate(pipes)}
        paths = [copies.get(path, path) for path in samples.paths]
        yield Samples(paths, aliases={copy: pipe for pipe, copy in copies.items()})


def _is_pipe(path: str) -> bool:
    try:
        return stat.S_ISFIFO(os.stat(path).st_mode)
    except (OSError, ValueError):
        return path == _STDIN


def _copy(pipe: str, folder: Path) -> str:
    folder.mkdir()
    copy = folder / ("stdin" if pipe == _STDIN else Path(pipe).name)
    with copy.open("wb") as file:
        if pipe != _STDIN:
            with reading_files(), open(pipe, "rb") as source:
                shutil.copyfileobj(source, file)
        elif sys.stdin is None or sys.stdin.isatty():
            raise InputError("- stands for standard input, but nothing is piped into it")
        else:
            shutil.copyfileobj(sys.stdin.buffer, file)
    return str(copy)
