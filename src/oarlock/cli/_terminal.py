"""Printing. Names come from strangers' files, so none may reach a terminal as an escape code."""

from __future__ import annotations

import io
import sys
import unicodedata
from collections.abc import Iterable, Sequence

_CONTROL_CATEGORIES = ("Cc", "Cf", "Cs", "Zl", "Zp")


def tolerate_any_text() -> None:
    """Print what the locale cannot encode as escapes instead of failing."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def printable(text: str) -> str:
    """`text` on one line, with control characters spelt out."""
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in _CONTROL_CATEGORIES else c for c in text
    )


def say(line: str = "") -> None:
    print(printable(line))


def complain(message: str, kind: str = "error") -> None:
    lines = "\n  ".join(printable(line) for line in message.split("\n"))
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
