"""Checks a model, and writes it so that a failure leaves nothing behind."""

from __future__ import annotations

import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx

from oarlock.errors import InputError, UnsupportedError
from oarlock.export.tidy import SMALL_CONSTANT

INLINE_BYTES = 2**31 - 2**26  # protobuf's limit on a message, less room for the nodes
_ALIGNMENT = 1 << 16  # Runtimes map a weight that starts on such a boundary, on any system.
_MAPPED_BYTES = 1 << 20


def fits_one_file(model: onnx.ModelProto) -> bool:
    sizes = (
        math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        for tensor in model.graph.initializer
    )
    return sum(sizes) <= INLINE_BYTES


def check(model: onnx.ModelProto | Path) -> None:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise UnsupportedError(f"the ONNX checker refuses the converted model: {error}") from None


def write(model: onnx.ModelProto, path: Path, data_name: str | None = None) -> None:
    """A model that is too large for one file loses its weights to `data_name`, beside `path`."""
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
                ("location", path.name),
                ("offset", file.tell()),
                ("length", len(data)),
            ):
                tensor.external_data.add(key=key, value=str(value))
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.ClearField("raw_data")
            file.write(data)


@contextmanager
def staged(model: onnx.ModelProto, path: Path, data_name: str | None = None) -> Iterator[Path]:
    """Gives a checked draft of the file, which takes the place of `path` if nothing is raised."""
    if data_name is not None and (
        Path(data_name).name != data_name or data_name in ("..", path.name)
    ):
        raise InputError(f"the weights need a plain file name of their own, got {data_name!r}")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file; name the ONNX file to write")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".oarlock-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        write(model, draft, data_name)
        check(draft)
        yield draft
        if path.exists():
            shutil.copymode(path, draft)
        for file in sorted(Path(folder).iterdir(), key=lambda file: file == draft):
            with file.open("rb+") as written:
                os.fsync(written.fileno())
            file.replace(path.with_name(file.name))
