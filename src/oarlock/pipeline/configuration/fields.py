"""Typed reading of a YAML mapping whose scalars are all strings."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from oarlock.errors import ModelError, UnsupportedError
from oarlock.pipeline.preprocessing.resample import OPENCV_METHODS, PILLOW_METHODS, Size
from oarlock.pipeline.preprocessing.steps import Transform

_T = TypeVar("_T")
_NULLS = (None, "", "~", "null", "Null", "NULL", "None")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_METHOD_NAMES = {
    "bilinear": "linear",
    "bicubic": "cubic",
    "lanczos": "lanczos4",
    **{str(number): name for number, name in enumerate(OPENCV_METHODS)},
}


class Fields:
    """Remembers what was read, so that a setting that nothing understood can be refused.

    A getter without a default requires its key.
    """

    def __init__(self, name: str, mapping: Any) -> None:
        if not isinstance(mapping, dict) and mapping not in _NULLS:
            raise ModelError(f"{name or 'it'} should hold settings, got {reprlib.repr(mapping)}")
        self.name = name
        self._values: dict[str, Any] = mapping if isinstance(mapping, dict) else {}
        self._unread = {key for key in self._values if self.has(key)}

    def names(self) -> list[str]:
        return list(self._values)

    def has(self, key: str) -> bool:
        return self._values.get(key) not in _NULLS

    def has_section(self, key: str) -> bool:
        return isinstance(self._values.get(key), dict)

    def skip(self, *keys: str) -> None:
        self._unread.difference_update(keys)

    def refuse_unread(self) -> None:
        if self._unread:
            raise self.unsupported(min(self._unread))

    def unsupported(self, key: str) -> UnsupportedError:
        value = reprlib.repr(self._values.get(key))
        return UnsupportedError(f"{self.name} {key}: {value} is not supported".lstrip())

    def section(self, key: str) -> Fields:
        self.skip(key)
        return Fields(key, self._values.get(key))

    def sections(self, key: str) -> list[Fields]:
        entries: list[Any] = self._get(key, [], "a list", _list)
        return [Fields(key, entry) for entry in entries]

    def text(self, key: str, default: str | None = None) -> str:
        return self._get(key, default, "a word", _text)

    def literal(self, key: str) -> str:
        """A word that may also be one that YAML takes for nothing, such as "null"."""
        value = self._values.get(key)
        return value if isinstance(value, str) else self.text(key)

    def choice(self, key: str, *allowed: str) -> str:
        """One of `allowed`, of which the first is the default."""
        if (value := self.text(key, allowed[0])) not in allowed:
            raise self.unsupported(key)
        return value

    def flag(self, key: str, default: bool | None = None) -> bool:
        return self._get(key, default, "true or false", lambda v: _FLAGS[_text(v).lower()])

    def number(self, key: str, default: float | None = None) -> float:
        return self._get(key, default, "a number", _number)

    def count(self, key: str, default: int | None = None) -> int:
        return self._get(key, default, "a whole number above 0", _count)

    def limit(self, key: str) -> int | None:
        """A count, for which 0, -1 or no entry stands for none."""
        return self.count(key) if self.number(key, 0) > 0 else None

    def dims(self, key: str) -> tuple[int, ...]:
        """A shape with -1 for each dynamic size, or no sizes if there is no entry."""

        def convert(value: Any) -> tuple[int, ...]:
            return tuple(-1 if size in _NULLS else int(_text(size)) for size in _list(value))

        return self._get(key, (), "a list of sizes", convert)

    def index(self, key: str) -> int:
        return self._get(key, None, "a whole number", lambda v: int(_text(v)))

    def numbered_names(self) -> list[str]:
        """Of a mapping whose keys are numbers."""
        if strays := [key for key in self._values if not key.isdecimal()]:
            raise ModelError(f"{self.name} should be keyed by numbers, got {strays[0]!r}")
        return self.names()

    def numbered_sections(self) -> list[tuple[int, Fields]]:
        return [(int(key), self.section(key)) for key in self.numbered_names()]

    def numbers(self, key: str, default: tuple[float, ...] | None = None) -> tuple[float, ...]:
        return self._get(key, default, "numbers", lambda v: tuple(map(_number, _one_or_more(v))))

    def counts(self, key: str, length: int) -> tuple[int, ...]:
        """`length` sizes, or one that stands for them all."""

        def convert(value: Any) -> tuple[int, ...]:
            values = value if isinstance(value, list) else [value] * length
            if len(values) != length:
                raise ValueError
            return tuple(map(_count, values))

        return self._get(key, None, f"{length} sizes", convert)

    def height_width(self, key: str) -> Size:
        height, width = self.counts(key, 2)
        return height, width

    def width_height(self, key: str) -> Size:
        """A size that the file gives width first, returned height first like all others."""
        return self.height_width(key)[::-1]

    def labels(self, key: str) -> tuple[str, ...] | None:
        return tuple(self._get(key, [], "a list", lambda v: [*map(_text, _list(v))])) or None

    def method(self, key: str, library: str = "") -> str:
        name = self.text(key, "linear").lower()
        method = f"{library} {_METHOD_NAMES.get(name, name)}".lstrip()
        if method not in (*OPENCV_METHODS, *PILLOW_METHODS):
            raise self.unsupported(key)
        return method

    def _get(self, key: str, default: _T | None, kind: str, convert: Callable[[Any], _T]) -> _T:
        self.skip(key)
        if not self.has(key):
            if default is None:
                raise ModelError(f"{self.name or 'it'} has no {key}")
            return default
        try:
            return convert(self._values[key])
        except (ValueError, KeyError, ZeroDivisionError):
            got = reprlib.repr(self._values[key])
            raise ModelError(f"{self.name} {key} should be {kind}, got {got}".lstrip()) from None


StepReaders = Mapping[str, Callable[[Fields], list[Transform]]]


def read_step(fields: Fields, readers: StepReaders) -> list[Transform]:
    if fields.name not in readers:
        raise UnsupportedError(
            f"the preprocessing step {fields.name} is not supported; "
            "preprocess the input yourself and give it as a .npy or .npz file"
        )
    steps = readers[fields.name](fields)
    fields.refuse_unread()
    return steps


def read_typed_steps(entries: list[Fields], readers: StepReaders) -> list[Transform]:
    """Steps that are each written as `{type: NAME, ...}`."""
    for entry in entries:
        entry.name = entry.text("type")
    return [step for entry in entries for step in read_step(entry, readers)]


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError
    return value


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError
    return value


def _one_or_more(value: Any) -> list[Any]:
    return value if isinstance(value, list) and value else [value]


def _number(value: Any) -> float:
    """A number, or a fraction such as 1./255., which the toolkits evaluate as Python."""
    numerator, _, denominator = _text(value).partition("/")
    number = float(numerator) / float(denominator or 1)
    if not math.isfinite(number):
        raise ValueError
    return number


def _count(value: Any) -> int:
    number = _number(value)
    if number != int(number) or not 0 < number < 2**31:
        raise ValueError
    return int(number)
