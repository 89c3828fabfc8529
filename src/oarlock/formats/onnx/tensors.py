"""ONNX's element types, and tensors that lie in the model's file or beside it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from oarlock import limits
from oarlock.errors import ModelError, UnsupportedError
from oarlock.formats.files import stays_inside
from oarlock.formats.locate import ModelFiles
from oarlock.formats.program import BFLOAT16_CODE, dtype_of

_NAMES: dict[int, str] = {
    TensorProto.FLOAT: "float32",
    TensorProto.DOUBLE: "float64",
    TensorProto.FLOAT16: "float16",
    TensorProto.BOOL: "bool",
    TensorProto.INT8: "int8",
    TensorProto.INT16: "int16",
    TensorProto.INT32: "int32",
    TensorProto.INT64: "int64",
    TensorProto.UINT8: "uint8",
    TensorProto.UINT16: "uint16",
    TensorProto.UINT32: "uint32",
    TensorProto.UINT64: "uint64",
}
_MOST_AXES = 32


def element_dtype(code: int) -> np.dtype[Any]:
    if code in _NAMES:
        return np.dtype(_NAMES[code])
    if code == TensorProto.BFLOAT16 and (bfloat16 := dtype_of(BFLOAT16_CODE)) is not None:
        return bfloat16
    is_named = code in TensorProto.DataType.values()
    name = TensorProto.DataType.Name(code).lower() if is_named else f"number {code}"
    raise UnsupportedError(f"the element type {name} is not supported")


def is_external(tensor: TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL


def read_tensor(tensor: TensorProto, name: str, files: ModelFiles) -> NDArray[Any]:
    dtype, dims = element_dtype(tensor.data_type), tuple(tensor.dims)
    if len(dims) > _MOST_AXES or min(dims, default=0) < 0:
        raise ModelError(f"the tensor {name!r} has the dims {list(dims)[:_MOST_AXES]}")
    # NumPy refuses huge sizes even beside a size of 0.
    limits.check_tensor(math.prod(n or 1 for n in dims) * dtype.itemsize, f"the tensor {name!r}")
    nbytes = math.prod(dims) * dtype.itemsize
    data: bytes | memoryview
    if is_external(tensor):
        data = _external_data(tensor, name, nbytes, files)
    elif tensor.HasField("raw_data"):
        data = tensor.raw_data
    else:
        data = _listed_data(tensor, name)
    if len(data) != nbytes:
        raise ModelError(
            f"the tensor {name!r} has {len(data):,} bytes, but {dtype}{list(dims)} needs {nbytes:,}"
        )
    if dtype.kind == "b":
        return np.asarray(np.frombuffer(data, np.uint8).reshape(dims) != 0)
    return np.require(np.frombuffer(data, dtype).reshape(dims), requirements="A")


def _listed_data(tensor: TensorProto, name: str) -> bytes:
    if tensor.data_type in (TensorProto.FLOAT16, TensorProto.BFLOAT16):
        return np.array(tensor.int32_data, np.int32).astype(np.uint16).tobytes()
    try:
        return numpy_helper.to_array(tensor).tobytes()
    except (ValueError, OverflowError) as error:
        raise ModelError(f"the tensor {name!r} is damaged: {error}") from None


def _external_data(tensor: TensorProto, name: str, nbytes: int, files: ModelFiles) -> memoryview:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, folder = entries.get("location", ""), files.weights_folder
    offset, length = entries.get("offset", "0"), entries.get("length", str(nbytes))
    texts = location, offset, length
    if not all(isinstance(text, str) for text in texts) or not all(map(_is_count, texts[1:])):
        raise ModelError(f"the external data of {name!r} has no valid place: {texts}")
    if not stays_inside(location):
        raise ModelError(f"the data of {name!r} is in {location!r}, outside the model's folder")
    location = location.replace("\\", "/").removeprefix("./")
    if not folder.has(location):
        raise ModelError(
            f"the data of {name!r} is missing: expected {location} in {folder.label}. "
            "If it is elsewhere, pass its folder as `params`."
        )
    if folder.links_out(location, files.name):
        raise ModelError(f"{location} is a link that leads out of the model's folder")
    return folder.open(location).data[int(offset) : int(offset) + int(length)]


def _is_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 20
