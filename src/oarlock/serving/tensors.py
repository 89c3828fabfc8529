"""Tensors as the Open Inference Protocol writes them: in JSON, or as bytes that follow it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oarlock.core.types import Array, DType
from oarlock.errors import InputError, UnsupportedError
from oarlock.model import TensorInfo
from oarlock.model.inputs import prepare

_DTYPES = {
    "BOOL": np.dtype(bool),
    **{f"UINT{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
}
_DATATYPES = {dtype: datatype for datatype, dtype in _DTYPES.items()}
_JSON_NAMES = {dict: "an object", list: "a list", str: "text", int: "a whole number"}


def datatype_of(dtype: DType) -> str:
    if dtype not in _DATATYPES:
        raise UnsupportedError(f"the Open Inference Protocol has no datatype for {dtype}")
    return _DATATYPES[dtype]


def checked(value: Any, kind: type, subject: str) -> Any:
    if type(value) is not kind:
        expected = _JSON_NAMES.get(kind, "true or false")
        raise InputError(f"{subject} must be {expected}, got {value!r:.60}")
    return value


def parameters_of(entry: dict[str, Any], known: dict[str, type], subject: str) -> dict[str, Any]:
    """Of a request, an input or an output. KServe's client writes null for none."""
    parameters: dict[str, Any] = checked(
        entry.get("parameters") or {}, dict, f"the parameters of {subject}"
    )
    for name, value in parameters.items():
        if name not in known:
            raise UnsupportedError(f"the parameter {name!r} of {subject} is not supported")
        checked(value, known[name], f"{name} of {subject}")
    return parameters


def read_tensor(entry: dict[str, Any], name: str, binary: memoryview) -> tuple[Array, memoryview]:
    """Its bytes, if it has any, are the first of `binary`. Also returns the rest of those."""
    subject = f"input {name!r}"
    datatype = checked(entry.get("datatype"), str, f"the datatype of {subject}")
    if datatype not in _DTYPES:
        raise UnsupportedError(f"{subject} is {datatype}; expected one of {', '.join(_DTYPES)}")
    dtype = _DTYPES[datatype]
    shape = checked(entry.get("shape"), list, f"the shape of {subject}")
    if not all(type(size) is int and size >= 0 for size in shape):
        raise InputError(f"the shape of {subject} must hold sizes from 0 up, got {shape!r:.60}")
    size = parameters_of(entry, {"binary_data_size": int}, subject).get("binary_data_size")
    if (size is None) == (entry.get("data") is None):
        raise InputError(f"{subject} needs either data or the parameter binary_data_size")
    if size is None:
        values = _from_json(entry["data"], dtype, name)
    else:
        values, binary = _from_bytes(binary, size, dtype, subject), binary[size:]
    if values.size != math.prod(shape) or (values.ndim > 1 and list(values.shape) != shape):
        raise InputError(f"{subject} has shape {shape}, but its data has {list(values.shape)}")
    try:
        return values.reshape(shape), binary
    except ValueError as error:
        raise InputError(f"{subject} cannot have shape {shape}: {error}") from None


def _from_json(data: Any, dtype: DType, name: str) -> Array:
    try:
        values = np.asarray(data)
    except ValueError:
        raise InputError(f"the lists in the data of input {name!r} differ in length") from None
    if values.dtype.kind not in "biuf":
        raise InputError(f"the data of input {name!r} must hold only numbers of up to 64 bits")
    (exact,), _ = prepare([TensorInfo(name, dtype, None, 0)], {name: values})
    return exact


def _from_bytes(binary: memoryview, size: int, dtype: DType, subject: str) -> Array:
    left = len(binary)
    if not 0 <= size <= left:
        raise InputError(f"{subject} has a binary_data_size of {size}, but {left} bytes are left")
    if size % dtype.itemsize:
        raise InputError(f"{subject} has {size} bytes, which are no whole number of {dtype}")
    if dtype.kind == "b":
        return np.frombuffer(binary[:size], np.uint8).astype(bool)
    return np.frombuffer(binary[:size], dtype.newbyteorder("<"))


def write_tensor(name: str, array: Array, as_bytes: bool) -> tuple[dict[str, Any], bytes]:
    """Its entry in the JSON, and what follows the JSON."""
    entry = {"name": name, "datatype": datatype_of(array.dtype), "shape": list(array.shape)}
    if not as_bytes:
        return {**entry, "data": array.ravel().tolist()}, b""
    data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    return {**entry, "parameters": {"binary_data_size": len(data)}}, data
