"""Printing. Names come from strangers' files, so none may reach a terminal as an escape code."""

from __future__ import annotations

import io
import os
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, TextIO, cast

from oarlock.errors import with_flags
from oarlock.pipeline.inputs.paths import as_text, writing

_CONTROL_CATEGORIES = ("Cc", "Cf", "Cs", "Zl", "Zp")


def tolerate_any_text() -> None:
    """Print what the locale cannot encode as escapes instead of failing."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


class _StandardOutput:
    """Wraps the stream, to put its name in its errors."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with writing("standard output"):
            return self._stream.write(text)

    def flush(self) -> None:
        with writing("standard output"):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def checked_output() -> Iterator[None]:
    """Raises an OSError unless all that was printed has been written."""
    if sys.stdout is None:  # started with it closed
        yield
        return
    output = cast(TextIO, _StandardOutput(sys.stdout))
    try:
        with redirect_stdout(output):
            yield
    finally:
        try:
            output.flush()
        except OSError:
            # Python would try again as it exits, and print a report of its own.
            with suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), output.fileno())
            raise


def printable(text: str) -> str:
    """`text` on one line, with control characters spelt out."""
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in _CONTROL_CATEGORIES else c
        for c in as_text(text)
    )


def say(line: str = "") -> None:
    print(printable(line))


def complain(message: str, kind: str = "error") -> None:
    lines = "\n  ".join(printable(line) for line in with_flags(message).split("\n"))
    print(f"{kind}: {lines}", file=sys.stderr)


def say_table(rows: Iterable[Sequence[object]], align: str = "", indent: int = 0) -> None:
    """Print columns. `align` has a `<` or a `>` for each; the default is to the left."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells)]
    for row in cells:
        padded = []
        for cell, width, side in zip(row, widths, align.ljust(len(widths))):
            gap = " " * (width - _width(cell))
            padded.append(gap + cell if side == ">" else cell + gap)
        print((" " * indent + "  ".join(padded)).rstrip())


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def quantity(amount: float, unit: str) -> str:
    """Such as "4.61 GFLOP"."""
    for prefix in ("", "k", "M", "G"):
        if amount < 999.5:
            return f"{amount:.3g} {prefix}{unit}"
        amount /= 1000
    return f"{amount:,.1f} T{unit}"
