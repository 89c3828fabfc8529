"""Check that an op's attributes, which may come straight from a file, are fit for an engine."""

from __future__ import annotations

import re
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

import numpy as np

from oarlock.core.op import Op
from oarlock.errors import OperandError

# Kernels multiply these by sizes in 64 bits, with no check for overflow.
_LARGEST = (1 << 31) - 1
_WHOLE_NUMBERS = re.compile(r"(\b(int|Pads|None|tuple)\b|[\[\].,| ])+")


def check_attributes(op: Op) -> None:
    try:
        hash(op)  # the passes compare ops
    except TypeError:
        raise OperandError(f"{op} has a list where one value is expected") from None
    for name in _whole_number_fields(type(op)):  # type: ignore[arg-type]
        if not _is_whole(value := getattr(op, name)):
            raise OperandError(f"{name} must be whole numbers that fit 32 bits, got {value!r}")


@cache
def _whole_number_fields(op_class: type) -> tuple[str, ...]:
    declared = fields(op_class) if is_dataclass(op_class) else ()
    return tuple(
        f.name for f in declared if _WHOLE_NUMBERS.fullmatch(str(f.type)) and f.name != "seed"
    )


def _is_whole(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_whole, value))
    return value is None or (isinstance(value, int | np.integer) and abs(int(value)) <= _LARGEST)
