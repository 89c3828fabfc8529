"""Tensors as the Open Inference Protocol writes them: in JSON, or as bytes that follow it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from oarlock.core.types import Array, DType
from oarlock.errors import InputError, UnsupportedError
from oarlock.model import TensorInfo
from oarlock.model.inputs import prepare
from oarlock.serving.json_reader import read_array
from oarlock.serving.schema import RequestInput

_DTYPES = {
    "BOOL": np.dtype(bool),
    **{f"UINT{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
}
_DATATYPES = {dtype: datatype for datatype, dtype in _DTYPES.items()}
_BLOCK_VALUES = 1 << 17


def datatype_of(dtype: DType) -> str:
    if dtype not in _DATATYPES:
        raise UnsupportedError(f"the Open Inference Protocol has no datatype for {dtype}")
    return _DATATYPES[dtype]


def read_tensor(
    entry: RequestInput, text: bytes | None, binary: memoryview, check: Callable[[], None]
) -> tuple[Array, memoryview]:
    """Reads the JSON `text`, or else the start of `binary`. Also returns the rest of `binary`."""
    subject, shape = f"input {entry.name!r}", entry.shape
    if entry.datatype not in _DTYPES:
        known = ", ".join(_DTYPES)
        raise UnsupportedError(f"{subject} is {entry.datatype}; expected one of {known}")
    dtype = _DTYPES[entry.datatype]
    size = entry.parameters.binary_data_size if entry.parameters else None
    if text is not None and size is None:
        values = read_array(text, dtype, shape, subject, check)
    elif text is None and size is not None:
        values, binary = _from_bytes(binary, size, dtype, shape, subject), binary[size:]
    else:
        raise InputError(f"{subject} needs either data or the parameter binary_data_size")
    try:
        return values.reshape(shape), binary
    except ValueError as error:
        raise InputError(f"{subject} cannot have shape {shape}: {error}") from None


def _from_bytes(
    binary: memoryview, size: int, dtype: DType, shape: list[int], subject: str
) -> Array:
    left = len(binary)
    if not 0 <= size <= left:
        raise InputError(f"{subject} has a binary_data_size of {size}, but {left} bytes are left")
    count, rest = divmod(size, dtype.itemsize)
    if rest:
        raise InputError(f"{subject} has {size} bytes, which are no whole number of {dtype}")
    if count != math.prod(shape):
        raise InputError(f"{subject} has shape {shape}, but its data has {[count]}")
    if dtype.kind == "b":
        return np.frombuffer(binary[:size], np.uint8).astype(bool)
    return np.frombuffer(binary[:size], dtype.newbyteorder("<"))


def as_model_dtype(array: Array, info: TensorInfo) -> Array:
    """As the model would convert it, but in blocks, since its checks make several copies."""
    if array.dtype == info.dtype or array.size <= _BLOCK_VALUES:
        return array
    converted = np.empty(array.shape, info.dtype)
    any_shape = [TensorInfo(info.name, info.dtype, None, 0)]
    for source, target in zip(_blocks(array), _blocks(converted)):
        (target[:],), _ = prepare(any_shape, {info.name: source})
    return converted


def output_entry(name: str, array: Array, as_bytes: bool) -> dict[str, Any]:
    entry = {"name": name, "datatype": datatype_of(array.dtype), "shape": list(array.shape)}
    if as_bytes:
        return {**entry, "parameters": {"binary_data_size": array.nbytes}}
    return {**entry, "data": array.ravel()}


def binary_pieces(array: Array) -> Iterator[bytes]:
    for block in _blocks(array):
        yield block.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def _blocks(array: Array) -> Iterator[Array]:
    flat = array.ravel()
    return (flat[start : start + _BLOCK_VALUES] for start in range(0, flat.size, _BLOCK_VALUES))
