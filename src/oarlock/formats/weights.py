"""Read Paddle's weight records, joined in one file or loose, and check each against its program."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from oarlock.errors import ModelError, UnsupportedError
from oarlock.formats.assemble import checked_dims
from oarlock.formats.cursor import Cursor, tensor_bytes, tensor_view
from oarlock.formats.files import File, stays_inside
from oarlock.formats.locate import ModelFiles
from oarlock.formats.program import Variable, dtype_of
from oarlock.formats.schema import message_class
from oarlock.formats.sniff import kind_of, refuse_impostor

_OTHER_MODEL = "Are these the weights of another model?"


def read_weights(files: ModelFiles, stored: Sequence[Variable]) -> dict[str, NDArray[Any]]:
    for variable in stored:
        if variable.kind != "tensor":
            raise UnsupportedError(
                f"weight {variable.name!r} is sparse, selected rows or a vocabulary; "
                "only dense tensors are read"
            )
    # Paddle 3's jit.save leaves out a recurrent layer's dropout state; its static export keeps it.
    usual = [variable for variable in stored if not variable.name.endswith("__non_persistable")]
    try:
        return _read_all(files, usual)
    except ModelError:
        if len(usual) < len(stored):
            with suppress(ModelError):
                return _read_all(files, stored)
        raise


def _read_all(files: ModelFiles, stored: Sequence[Variable]) -> dict[str, NDArray[Any]]:
    # A joined file names nothing: its records follow the order of the names' code points.
    variables = [variable for _, variable in sorted({v.name: v for v in stored}.items())]
    joined = files.joined_weights()
    if joined is not None:
        return _read_records(joined, variables)
    folder = files.weights_folder
    absent = [variable.name for variable in variables if not folder.has(variable.name)]
    if not absent:
        return {v.name: _read_records(folder.open(v.name), [v])[v.name] for v in variables}
    if (stray := files.stray_weights()) is not None and len(absent) == len(variables):
        return _read_records(stray, variables)
    for name in absent:
        if not stays_inside(name):
            raise ModelError(f"the name of weight {name!r} leads out of the model's folder")
    if len(absent) == len(variables):
        raise files.missing_weights()
    raise ModelError(
        f"{folder.label} lacks the files of {len(absent)} of {len(variables)} weights: "
        + ", ".join(absent[:5])
    )


def _read_records(file: File, variables: Sequence[Variable]) -> dict[str, NDArray[Any]]:
    if variables:
        refuse_impostor(file)
        if kind_of(file.head) != "weights":
            raise ModelError(f"{file.label} is not a Paddle weights file")
    cursor = Cursor(file.data)
    weights = {}
    for count, variable in enumerate(variables):
        if not cursor.remaining:
            raise ModelError(
                f"{file.label} holds {count} weights, but the program has {len(variables)}. "
                + _OTHER_MODEL
            )
        try:
            weights[variable.name] = _read_record(cursor, variable)
        except ModelError as error:
            raise ModelError(f"{file.label}, at weight {variable.name!r}: {error}") from None
    if cursor.remaining:
        raise ModelError(
            f"{file.label} has {cursor.remaining:,} bytes left after the program's "
            f"{len(variables)} weights. {_OTHER_MODEL}"
        )
    return weights


def _read_record(cursor: Cursor, variable: Variable) -> NDArray[Any]:
    version, levels = cursor.number("I"), cursor.number("Q")
    if version or levels > 8:
        raise ModelError("the record's header is damaged")
    for _ in range(levels):
        if cursor.take(cursor.number("Q")):
            raise UnsupportedError(f"weight {variable.name!r} is ragged (it has LoD offsets)")
    if cursor.number("I"):
        raise ModelError("the record's header is damaged")
    try:
        tensor = message_class("Tensor").FromString(bytes(cursor.take(cursor.number("i"))))
    except DecodeError:
        raise ModelError("the record's description is damaged") from None
    dtype, dims = dtype_of(tensor.dtype), checked_dims(tensor.dims[:], "the record")
    if not (_dtypes_agree(variable.dtype, dtype) and _dims_agree(variable.dims, dims)):
        raise ModelError(
            f"the program expects {variable.dtype} {list(variable.dims or ())}, "
            f"but the file has {dtype} {list(dims)}. {_OTHER_MODEL}"
        )
    data = cursor.take(tensor_bytes(variable.name, dtype, dims))
    return tensor_view(variable.name, dtype, dims, data)


def _dtypes_agree(declared: np.dtype[Any] | None, found: np.dtype[Any] | None) -> bool:
    if declared is None or found is None:
        return found is None
    # Quantization stores integers under a declaration that still says float32.
    return declared == found or (declared == np.float32 and found in (np.int8, np.int16))


def _dims_agree(declared: tuple[int, ...] | None, found: tuple[int, ...]) -> bool:
    if declared is None or declared == found or {declared, found} == {(), (1,)}:
        return True
    return len(declared) == len(found) and all(d in (-1, f) for d, f in zip(declared, found))
