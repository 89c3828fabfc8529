"""Checks a model and writes it."""

from __future__ import annotations

import math
import os
from pathlib import Path

import onnx

from oarlock.errors import InputError, UnsupportedError
from oarlock.writers.onnx.tidy import SMALL_CONSTANT

INLINE_BYTES = 2**31 - 2**26  # protobuf's limit on a message, less room for the nodes
_ALIGNMENT = 1 << 16  # Runtimes map a weight that starts on such a boundary, on any system.
_MAPPED_BYTES = 1 << 20


def fits_one_file(model: onnx.ModelProto) -> bool:
    sizes = (
        math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        for tensor in model.graph.initializer
    )
    return sum(sizes) <= INLINE_BYTES


def check(model: onnx.ModelProto | bytes | Path) -> None:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise UnsupportedError(f"the ONNX checker refuses the converted model: {error}") from None


def write(model: onnx.ModelProto, path: Path, data_name: str | None = None) -> None:
    """Writes the model. Above protobuf's limit, the weights go to the external file `data_name`."""
    if not fits_one_file(model):
        _move_weights(model, path.with_name(data_name or f"{path.name}.data"))
    path.write_bytes(model.SerializeToString())


def _move_weights(model: onnx.ModelProto, path: Path) -> None:
    with path.open("xb") as file:
        for tensor in model.graph.initializer:
            if math.prod(tensor.dims) <= SMALL_CONSTANT:
                continue
            data = tensor.raw_data
            file.write(bytes(-file.tell() % (_ALIGNMENT if len(data) >= _MAPPED_BYTES else 64)))
            for key, value in (
                ("location", _as_utf8(path.name)),
                ("offset", file.tell()),
                ("length", len(data)),
            ):
                tensor.external_data.add(key=key, value=str(value))
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.ClearField("raw_data")
            file.write(data)


def write_checked(model: onnx.ModelProto, draft: Path, data_name: str | None) -> bytes | Path:
    """Writes the model and runs the ONNX checker. Returns its bytes, or its path if too large."""
    if data_name is not None and (
        Path(data_name).name != data_name or data_name in ("..", draft.name)
    ):
        raise InputError(f"the weights need a plain file name of their own, got {data_name!r}")
    is_whole = fits_one_file(model)
    write(model, draft, data_name)
    # The checker and the runtime cannot open every path, so they get one only if they must.
    loadable = draft.read_bytes() if is_whole else Path(_as_utf8(draft))
    check(loadable)
    return loadable


def _as_utf8(path: str | Path) -> str:
    """ONNX and its libraries take a path as UTF-8, whatever the locale."""
    try:
        return os.fsencode(path).decode()
    except UnicodeDecodeError:
        raise InputError(
            f"a model above 2 GB needs a path that is valid UTF-8, which {path} is not"
        ) from None
