"""A tensor's `data` in JSON, parsed a block at a time into its array.

One call to a parser would hold the GIL for seconds, and need a Python object for each number and
each list. So the brackets are checked as text, and only a block of numbers is ever a Python list.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np

from oarlock.core.types import Array, DType
from oarlock.errors import InputError

MOST_AXES = 64
_BLOCK_BYTES = 1 << 15
_SPACE = b" \t\r\n"
_BRACKETS_TO_SPACES = bytes.maketrans(b"[]", b"  ")
_NUMBERS_TO_ZEROS = bytes(byte if byte in b"[]," else ord("0") for byte in range(256))
# Lax mode reads "nan" and "inf" as floats.
_FLOATS = msgspec.json.Decoder(list[float | bool], strict=False)
_NUMBERS = msgspec.json.Decoder(list[int | float | bool], strict=False)


def read_array(
    text: bytes, dtype: DType, shape: list[int], subject: str, check: Callable[[], None]
) -> Array:
    """The values, flat. The text is a flat list, or lists nested as `shape` says.

    `check` is called for each block, and raises to stop the work.
    """
    if b'"' in text or b"{" in text:
        raise _not_numbers(subject)
    found = _shape_of(text, subject, check)
    if math.prod(found) != math.prod(shape) or (len(found) > 1 and found != shape):
        raise InputError(f"{subject} has shape {shape}, but its data has {found}")
    values = np.empty(math.prod(found), dtype)
    filled = 0
    for block in _blocks(text, subject, check) if values.size else ():
        numbers = _parse(block, dtype, subject)
        values[filled : filled + len(numbers)] = _convert(numbers, dtype, subject)
        filled += len(numbers)
    if filled != values.size:
        raise _not_numbers(subject)
    return values


def _blocks(text: bytes, subject: str, check: Callable[[], None]) -> Iterator[bytes]:
    """The text, split at some of its commas."""
    start = 0
    while len(text) - start > _BLOCK_BYTES:
        check()
        if (comma := text.rfind(b",", start, start + _BLOCK_BYTES)) < 0:
            raise InputError(f"the data of {subject} has {_BLOCK_BYTES:,} bytes without a comma")
        yield text[start:comma]
        start = comma + 1
    yield text[start:]


def _shape_of(text: bytes, subject: str, check: Callable[[], None]) -> list[int]:
    parts, has_numbers = [], False
    for block in _blocks(text, subject, check):
        if b"[" not in block and b"]" not in block:
            parts.append(b"," * block.count(b","))
            has_numbers = True
            continue
        marks = block.translate(_NUMBERS_TO_ZEROS, _SPACE)
        if b"0[" in marks or b"]0" in marks:
            raise _not_numbers(subject)
        parts.append(marks.translate(None, b"0"))
        has_numbers |= b"0" in marks
    outline = b",".join(parts)  # such as [[,,],[,,]]
    del parts
    # The first list of each level gives that level's size. Then the whole must match.
    start = outline[: MOST_AXES + 1]
    rank = len(start) - len(start.lstrip(b"["))
    if rank > MOST_AXES:
        raise InputError(f"the data of {subject} is nested more than {MOST_AXES} deep")
    shape: list[int] = []
    row = b""
    for level in range(1, rank + 1):
        check()
        first = rank - level
        end = len(outline)
        if level < rank:
            end = outline.find(b"]" * level, first + max(len(row) - level, 0)) + level
        size = max((end - first - 1) // (len(row) + 1), 1)
        row = b"".join([b"[", (row + b",") * (size - 1), row, b"]"])
        shape.insert(0, size)
    if row != outline:
        raise InputError(f"the lists in the data of {subject} differ in length")
    if shape and shape[-1] == 1 and not has_numbers:  # [] has the outline of [1]
        shape[-1] = 0
    return shape


def _parse(block: bytes, dtype: DType, subject: str) -> list[Any]:
    if b"N" in block or b"I" in block:  # not JSON, but Triton's client and Python write them
        block = block.replace(b"NaN", b'"nan"').replace(b"-Infinity", b'"-inf"')
        block = block.replace(b"Infinity", b'"inf"')
    decoder = _FLOATS if dtype.kind == "f" else _NUMBERS
    try:
        return decoder.decode(b"[%b]" % block.translate(_BRACKETS_TO_SPACES))
    except msgspec.DecodeError as error:
        if "out of range" in str(error):
            raise InputError(f"{subject} has a value too large for {dtype}") from None
        raise _not_numbers(subject) from None


def _convert(numbers: list[Any], dtype: DType, subject: str) -> Array:
    if (values := _if_held(numbers, dtype)) is None:
        unfit = next(number for number in numbers if _if_held([number], dtype) is None)
        raise InputError(f"{subject} has the value {unfit}, which {dtype} cannot hold")
    return values


def _if_held(numbers: list[Any], dtype: DType) -> Array | None:
    """A float may be rounded, though not to infinity. No other value may change."""
    try:
        with np.errstate(over="raise"):
            if dtype.kind == "f":
                return np.fromiter(numbers, np.float64, len(numbers)).astype(dtype)
            values = np.array(numbers, dtype)
    except (ArithmeticError, ValueError):
        return None
    return values if values.tolist() == numbers else None


def _not_numbers(subject: str) -> InputError:
    return InputError(f"the data of {subject} must hold only numbers, with commas between them")
