"""Paddle's dtypes and its rules for type promotion."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.core.types import Array, DType
from oarlock.errors import InputError, UnsupportedError

_NAMES = "bool uint8 int8 int16 int32 int64 float16 float32 float64"
BY_NAME = {name: np.dtype(name) for name in _NAMES.split()}
FLOAT32, INT64 = BY_NAME["float32"], BY_NAME["int64"]
_KINDS = {"b": 0, "u": 1, "i": 1, "f": 2}


def as_dtype(given: Any, default: DType = FLOAT32) -> DType:
    if given is None:
        return default
    # A name has no dtype of NumPy's behind it, or not the one that Paddle means: "float".
    name = given if isinstance(given, str) else getattr(given, "__name__", str(given))
    name = {"float": "float32", "int": "int64", "bool_": "bool"}.get(name, name)
    if name not in BY_NAME:
        raise UnsupportedError(f"a paddle.Tensor holds {', '.join(BY_NAME)} here, not {name}")
    return BY_NAME[name]


def from_python(data: Any) -> Array:
    """Numbers and lists of them become float32, int64 or bool, whatever they hold."""
    array = np.array(data)
    if array.dtype.kind not in _KINDS:
        raise InputError(f"a paddle.Tensor needs real numbers, but got {data!r:.80}")
    return array.astype({"f": FLOAT32, "b": array.dtype}.get(array.dtype.kind, INT64))


def as_float(x: Array) -> Array:
    return x if x.dtype.kind == "f" else x.astype(FLOAT32)


def promoted(x: Any, y: Any, ranks_matter: bool = True) -> tuple[Array, Array]:
    """Both operands in one dtype. One of them may be a plain number."""
    if not isinstance(x, np.ndarray):
        y, x = promoted(y, x)
        return x, y
    if not isinstance(y, np.ndarray):
        number = np.asarray(y)
        widens = isinstance(y, int | float) and _KINDS[number.dtype.kind] > _KINDS[x.dtype.kind]
        dtype = from_python(y).dtype if widens else x.dtype
        return x.astype(dtype, copy=False), number.astype(dtype)
    dtype = _common_dtype(x, y, ranks_matter)
    return x.astype(dtype, copy=False), y.astype(dtype, copy=False)


def _common_dtype(x: Array, y: Array, ranks_matter: bool) -> DType:
    x_kind, y_kind = _KINDS[x.dtype.kind], _KINDS[y.dtype.kind]
    if x.ndim and y.ndim and x.dtype != y.dtype and not x.dtype.kind == y.dtype.kind == "f":
        # Paddle 3 refuses this too. Paddle 2 cast the second to the first, which loses fractions.
        raise InputError(
            f"Paddle does not combine tensors of {x.dtype} and {y.dtype}: cast one with astype"
        )
    if x_kind != y_kind:
        return x.dtype if x_kind > y_kind else y.dtype
    if ranks_matter and bool(x.ndim) != bool(y.ndim):  # A 0-D tensor counts as a plain number.
        return x.dtype if x.ndim else y.dtype
    return np.promote_types(x.dtype, y.dtype)
