"""JSON for answers that hold arrays or image files, written a block at a time.

One call to an encoder would hold the GIL for seconds, and need a Python object for each number.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator

import msgspec
import numpy as np

from oarlock.core.types import Array

_BLOCK_VALUES = 1 << 14
_BLOCK_BYTES = 3 << 18  # a multiple of 3, so that base64 pads only the last block


def json_pieces(value: object) -> Iterator[bytes]:
    """An array is written as nested lists, and bytes as the `data:` URL of a PNG or JPEG."""
    if isinstance(value, np.ndarray):
        yield from _array(np.stack([value.real, value.imag], -1) if _is_complex(value) else value)
    elif isinstance(value, bytes):
        yield b'"data:image/%b;base64,' % (b"jpeg" if value.startswith(b"\xff\xd8") else b"png")
        for start in range(0, len(value), _BLOCK_BYTES):
            yield base64.b64encode(value[start : start + _BLOCK_BYTES])
        yield b'"'
    elif isinstance(value, dict) and _needs_pieces(value):
        for index, (key, member) in enumerate(value.items()):
            yield f"{', ' if index else '{'}{json.dumps(key)}: ".encode()
            yield from json_pieces(member)
        yield b"}"
    elif isinstance(value, list) and _needs_pieces(value):
        for index, member in enumerate(value):
            yield b", " if index else b"["
            yield from json_pieces(member)
        yield b"]"
    else:
        yield json.dumps(value).encode()


def _is_complex(array: Array) -> bool:
    return array.dtype.kind == "c"


def _needs_pieces(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(_needs_pieces, value.values()))
    if isinstance(value, list):
        return any(_needs_pieces(member) for member in value if isinstance(member, dict))
    return isinstance(value, (np.ndarray, bytes))


def _array(array: Array) -> Iterator[bytes]:
    if array.size <= _BLOCK_VALUES:
        yield _block(array)
        return
    rows = _BLOCK_VALUES // (array.size // len(array))
    for start in range(0, len(array), rows or 1):
        yield b"," if start else b"["
        if rows:
            yield _block(array[start : start + rows])[1:-1]
        else:
            yield from _array(array[start])
    yield b"]"


def _block(array: Array) -> bytes:
    """msgspec is the faster, but writes null where Triton and `run --json` write NaN."""
    if np.isfinite(array).all():
        return msgspec.json.encode(array.tolist())
    return json.dumps(array.tolist()).encode()
