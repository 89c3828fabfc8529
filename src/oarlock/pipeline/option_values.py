"""Each kind of option value: how it is checked, and how it is read from a command line."""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from oarlock.errors import InputError
from oarlock.pipeline.inputs.labels import read_lines


@dataclass(frozen=True)
class ValueKind:
    """`checked` gives a plain value, and raises ValueError for one that is not as `expected`."""

    expected: str
    checked: Callable[[Any], Any]
    typed_as: Any = str  # on a command line
    parsed: Callable[[Any], Any] = lambda typed: typed


def _flag(given: Any) -> bool:
    if given not in (True, False):
        raise ValueError
    return bool(given)


def number(expected: str, holds: Callable[[float], bool]) -> ValueKind:
    def checked(given: Any) -> float:
        if not isinstance(given, Real) or not holds(float(given)):
            raise ValueError
        return float(given)

    return ValueKind(expected, checked, float)


def _count(given: Any) -> int:
    if isinstance(given, bool) or not isinstance(given, Integral) or int(given) < 1:
        raise ValueError
    return int(given)


def _name(given: Any) -> str:
    if not isinstance(given, str):
        raise ValueError
    return given.strip().lower()


def _one_or_many(given: Any) -> list[Any]:
    if isinstance(given, np.ndarray):
        return list(given.ravel())
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _size(given: Any) -> tuple[int, int]:
    sides = list(map(_count, _one_or_many(given)))
    if len(sides) not in (1, 2):
        raise ValueError
    return sides[0], sides[-1]


def _per_channel(given: Any) -> tuple[float, ...]:
    values = _one_or_many(given)
    if len(values) not in (1, 3) or not all(isinstance(value, Real) for value in values):
        raise ValueError
    return tuple(map(float, values))


def _split(typed: str, separators: str) -> list[str]:
    return re.split(separators, typed.strip("[]() ,"))


def _label_lines(given: Any) -> tuple[str, ...]:
    if isinstance(given, str | os.PathLike):
        try:
            return read_lines(Path(given))
        except OSError as error:
            raise InputError(f"cannot read the labels in {given}: {error.strerror}") from None
    lines = tuple(given) if isinstance(given, Sequence | np.ndarray) else ()
    if not lines or not all(isinstance(line, str) for line in lines):
        raise ValueError
    return tuple(str(line).rstrip("\r\n") for line in lines)


def _tensor_names(given: Any) -> tuple[str, ...]:
    names = _one_or_many(given)
    if not names or not all(isinstance(name, str) for name in names) or isinstance(given, set):
        raise ValueError
    return tuple(map(str, names))


def page_ranges(text: str) -> tuple[range, ...]:
    ranges = []
    for part in text.strip(" ,").split(","):
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:([-\u2013])\s*([0-9]{1,9})?\s*)?", part)
        first, dash, last = match.groups() if match else ("0", None, None)
        stop = int(last or first) + 1 if last or not dash else sys.maxsize
        if not 0 < int(first) < stop:
            raise ValueError
        ranges.append(range(int(first), stop))
    return tuple(ranges)


def _pages(given: Any) -> str:
    page_ranges(text := ",".join(map(str, _one_or_many(given))))
    return text


def _font(given: Any) -> str:
    if not isinstance(given, str | os.PathLike) or not given:
        raise ValueError
    return os.fsdecode(given)


FLAG = ValueKind("True or False", _flag, bool)
COUNT = ValueKind("a whole number from 1 up", _count, int)
SCORE = number("a number", lambda value: not math.isnan(value))
NAME = ValueKind("a name", _name)
SIZE = ValueKind(
    "the height and the width, or one number for both",
    _size,
    parsed=lambda typed: list(map(int, _split(typed, r"\s*[,x\u00d7]\s*"))),
)
PER_CHANNEL = ValueKind(
    "one number or three",
    _per_channel,
    parsed=lambda typed: list(map(float, _split(typed, "[ ,]+"))),
)
LABELS = ValueKind("a file's path, or a list of strings", _label_lines, Path)
FONT = ValueKind("a font file's path or name", _font)
TENSOR_NAMES = ValueKind(
    "the names of one or more tensors",
    _tensor_names,
    list[str],
    lambda typed: list(filter(None, map(str.strip, ",".join(typed).split(",")))),
)
PAGES = ValueKind("pages from 1 up, such as 1-3,7,10-", _pages)
