"""`paddle.Tensor`, as far as it carries data into and out of a predictor."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from oarlock.compat.absent import absent, inference_only
from oarlock.core.types import Array, DType

__all__ = ["Tensor", "float16", "float32", "float64", "int32", "int64", "to_tensor", "uint8"]

float16, float32, float64 = np.dtype("float16"), np.dtype("float32"), np.dtype("float64")
uint8, int32, int64 = np.dtype("uint8"), np.dtype("int32"), np.dtype("int64")


class Tensor:
    def __init__(self, array: Array) -> None:
        self._array = array

    @property
    def shape(self) -> list[int]:
        return list(self._array.shape)

    @property
    def dtype(self) -> DType:
        return self._array.dtype

    def numpy(self) -> Array:
        return self._array.copy()

    def tolist(self) -> Any:
        return self._array.tolist()

    def cpu(self) -> Tensor:
        return self

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype)

    def __len__(self) -> int:
        return len(self._array)

    def __bool__(self) -> bool:
        return bool(self._array)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return absent(f"paddle.Tensor.{name}")

    def __repr__(self) -> str:
        return f"Tensor({self._array!r})"

    def _refuse(self, *_: Any) -> Any:
        raise inference_only("computing on a paddle.Tensor (call .numpy() first)")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __matmul__ = _refuse
    __truediv__ = __rtruediv__ = __pow__ = __neg__ = __getitem__ = __setitem__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __hash__ = object.__hash__


def to_tensor(
    data: Any, dtype: DTypeLike | None = None, place: Any = None, stop_gradient: bool = True
) -> Tensor:
    if not stop_gradient:
        raise inference_only("a tensor with gradients")
    array = np.array(data, dtype)
    has_own_dtype = dtype is not None or isinstance(data, (np.ndarray, np.generic, Tensor))
    if array.dtype == np.float64 and not has_own_dtype:
        array = array.astype(np.float32)
    return Tensor(array)
