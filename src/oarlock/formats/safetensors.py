"""The tensors of a safetensors file, as views of it.

The `safetensors` package copies each tensor, and reads only from a path.
"""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock import limits
from oarlock.errors import ModelError, UnsupportedError
from oarlock.formats.files import File
from oarlock.formats.program import BFLOAT16_CODE, dtype_of

_LENGTH_BYTES = 8
_DTYPES = {"F32": "<f4", "F16": "<f2", "I64": "<i8"}


def json_object(data: bytes | memoryview, label: str) -> dict[str, Any]:
    limits.PROGRAM_BYTES.check(len(data), label)
    try:
        parsed = json.loads(bytes(data))
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{label} is not valid JSON: {error}") from None
    if not isinstance(parsed, dict):
        raise ModelError(f"{label} must hold a JSON object")
    return parsed


def read_safetensors(file: File) -> dict[str, NDArray[Any]]:
    start = _LENGTH_BYTES + int.from_bytes(file.data[:_LENGTH_BYTES], "little")
    if start > len(file.data):
        raise ModelError(f"{file.label} is cut short, or is not a safetensors file")
    header = json_object(file.data[_LENGTH_BYTES:start], f"the header of {file.label}")
    header.pop("__metadata__", None)
    tensors, spans = {}, []
    for name, entry in header.items():
        dtype, shape, (first, end) = _described(entry, f"{name} in {file.label}")
        if start + end > len(file.data):
            raise ModelError(f"{file.label} is cut short, within {name}. Download it again.")
        tensors[name] = np.frombuffer(file.data[start + first : start + end], dtype).reshape(shape)
        spans.append((first, end))
    bounds = [0, *(bound for span in sorted(spans) for bound in span), len(file.data) - start]
    if bounds[::2] != bounds[1::2]:
        raise ModelError(f"{file.label} is damaged: its tensors overlap or leave gaps")
    return tensors


def _described(entry: Any, label: str) -> tuple[np.dtype[Any], list[int], list[int]]:
    match entry:
        case {"dtype": str(kind), "shape": [*shape], "data_offsets": [first, end]} if (
            all(type(n) is int and 0 <= n < 2**40 for n in (*shape, first, end)) and len(shape) <= 8
        ):
            dtype = np.dtype(_DTYPES[kind]) if kind in _DTYPES else None
            dtype = dtype_of(BFLOAT16_CODE) if kind == "BF16" else dtype
            if dtype is None:
                raise UnsupportedError(f"{label} is of type {kind}, not BF16, F16 or F32")
            limits.TENSOR_BYTES.check(math.prod(n or 1 for n in shape) * dtype.itemsize, label)
            if math.prod(shape) * dtype.itemsize == end - first:
                return dtype, shape, [first, end]
    raise ModelError(f"the type, shape or place of {label} is damaged")
