"""Read little-endian fields in order, never past the end of the buffer."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock import limits
from oarlock.errors import ModelError, UnsupportedError


class Cursor:
    def __init__(self, data: memoryview) -> None:
        self._data = data
        self.position = 0

    @property
    def remaining(self) -> int:
        return len(self._data) - self.position

    def take(self, size: int) -> memoryview:
        start = self.position
        if not 0 <= size <= len(self._data) - start:
            raise ModelError(
                f"the file is cut short or damaged: {size:,} bytes are needed, "
                f"but {self.remaining:,} are left"
            )
        self.position += size
        return self._data[start : self.position]

    def number(self, code: str) -> Any:
        """One value, by its `struct` code."""
        return struct.unpack("<" + code, self.take(struct.calcsize("<" + code)))[0]


def tensor_bytes(name: str, dtype: np.dtype[Any] | None, dims: Sequence[int]) -> int:
    """The size of a stored tensor, once its description has been found sound."""
    if dtype is None:
        raise UnsupportedError(f"weight {name!r} has an element type that NumPy lacks")
    if any(dim < 0 for dim in dims):
        raise ModelError(f"weight {name!r} is stored with the unknown shape {list(dims)}")
    # An empty tensor's other dims count too, or NumPy would overflow on them.
    span = math.prod(dim or 1 for dim in dims) * dtype.itemsize
    limits.TENSOR_BYTES.check(span, f"weight {name!r}")
    return span if all(dims) else 0


def tensor_view(
    name: str, dtype: np.dtype[Any] | None, dims: Sequence[int], data: memoryview
) -> NDArray[Any]:
    if (size := tensor_bytes(name, dtype, dims)) != len(data):
        raise ModelError(f"weight {name!r} needs {size:,} bytes, but has {len(data):,}")
    if dtype == np.bool_:  # any byte but 0 and 1 is not a valid bool
        return np.asarray(np.frombuffer(data, np.uint8).reshape(dims) != 0)
    return np.frombuffer(data, dtype).reshape(dims)
