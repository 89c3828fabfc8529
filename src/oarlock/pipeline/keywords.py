"""`Pipeline`'s keywords as plain values, or an error that names the keyword."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from oarlock.errors import InputError
from oarlock.pipeline.labels import read_lines


def check_flags(**flags: Any) -> None:
    for keyword, given in flags.items():
        if given not in (True, False, None):
            raise InputError(f"{keyword} takes True or False; got {given!r}")


def number(keyword: str, given: Any) -> float | None:
    if given is None:
        return None
    if not isinstance(given, Real):
        raise InputError(f"{keyword} takes a number; got {given!r}")
    return float(given)


def label_lines(labels: Any) -> tuple[str, ...] | None:
    if labels is None:
        return None
    if isinstance(labels, str | os.PathLike):
        try:
            return read_lines(Path(labels))
        except OSError as error:
            raise InputError(f"cannot read the labels in {labels}: {error.strerror}") from None
    lines = tuple(labels) if isinstance(labels, Sequence | np.ndarray) else ()
    if not lines or not all(isinstance(line, str) for line in lines):
        raise InputError("labels takes a file's path, or a list of strings")
    return tuple(str(line).rstrip("\r\n") for line in lines)


def size(given: Any) -> tuple[int, int] | None:
    if given is None:
        return None
    sides = _one_or_many(given)
    if len(sides) not in (1, 2) or not all(isinstance(n, Integral) and int(n) > 0 for n in sides):
        raise InputError(f"size takes (height, width), or one number for both; got {given!r}")
    return int(sides[0]), int(sides[-1])


def figures(keyword: str, given: Any) -> tuple[float, ...] | None:
    if given is None:
        return None
    values = _one_or_many(given)
    if len(values) not in (1, 3) or not all(isinstance(value, Real) for value in values):
        raise InputError(f"{keyword} takes one number or three; got {given!r}")
    return tuple(map(float, values))


def pages_as_text(pages: Any) -> str | None:
    if pages is None or isinstance(pages, str):
        return pages
    return ",".join(map(str, _one_or_many(pages)))


def _one_or_many(given: Any) -> list[Any]:
    if isinstance(given, np.ndarray):
        return list(given.ravel())
    return list(given) if isinstance(given, Iterable) else [given]
