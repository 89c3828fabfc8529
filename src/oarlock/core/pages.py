"""Keeps weights from being in memory twice, while they pass from their file to an engine."""

from __future__ import annotations

import math
import mmap
from typing import Any

import numpy as np

from oarlock.core.types import Array, DType

_LARGE_BYTES = 128 << 10


def transient(shape: tuple[int, ...], dtype: DType) -> Array:
    """An empty array whose pages are unmapped when it is dropped, which malloc does not promise."""
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes < _LARGE_BYTES or not hasattr(mmap, "MAP_PRIVATE"):
        return np.empty(shape, dtype)
    try:
        mapping = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"cannot map {nbytes:,} bytes") from error
    return np.frombuffer(mapping, dtype).reshape(shape)


def release(weight: Array) -> None:
    """If the weight lies in a mapped file, let the file's pages go. Reading brings them back."""
    if weight.nbytes < _LARGE_BYTES or not hasattr(mmap, "MADV_DONTNEED"):
        return
    owner: Any = weight
    while isinstance(owner, np.ndarray):
        owner = owner.base
    # All of them, since the system maps a read's neighbors too.
    if isinstance(owner, memoryview) and getattr(owner.obj, "release_pages", None):
        owner.obj.release_pages()  # type: ignore[attr-defined]
