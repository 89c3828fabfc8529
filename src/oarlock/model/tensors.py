"""Ragged batches, and what a model says about its inputs and outputs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from oarlock.core.types import Array, DType
from oarlock.errors import InputError


@dataclass(frozen=True)
class TensorInfo:
    """One input or output. In `dims`, -1 is a dynamic size; None stands for an unknown rank."""

    __module__ = "oarlock"

    name: str
    dtype: DType
    dims: tuple[int, ...] | None
    lod_level: int


class LoDTensor:
    """A ragged batch: its rows end to end, and the offsets at which its sequences start.

    `lod` has one list of offsets for each level, outermost first, so `[[0, 2, 5]]` is a sequence
    of two rows and one of three. `numpy.asarray` gives the rows.
    """

    __module__ = "oarlock"  # pickles must not depend on the package's layout
    __slots__ = ("array", "lod")

    def __init__(self, array: ArrayLike, lod: Iterable[ArrayLike]) -> None:
        self.array: Array = as_array(array, "a LoDTensor")
        self.lod: list[list[int]] = [level.tolist() for level in as_offsets(lod, "a LoDTensor")]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def dtype(self) -> DType:
        return self.array.dtype

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is None:
            return np.asarray(self.array, dtype)
        return np.array(self.array, dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return LoDTensor, (self.array, self.lod)

    def __repr__(self) -> str:
        return f"LoDTensor({self.array!r}, lod={self.lod})"


def as_array(given: Any, subject: str) -> Array:
    if hasattr(given, "filled") and np.ma.is_masked(given):
        raise InputError(f"{subject} has masked elements: give them values with .filled()")
    try:
        return np.asarray(given)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{subject} needs an array, and NumPy cannot make one of this "
            f"{type(given).__name__}: {error}"
        ) from None


def as_offsets(lod: Iterable[ArrayLike], subject: str) -> list[Array]:
    try:
        levels = [np.asarray(level) for level in lod]
        if all(level.ndim == 1 and level.dtype.kind in "iu" for level in levels):
            return [level.astype(np.int64) for level in levels]
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"{subject} needs one list of integer offsets for each level, such as [[0, 2, 5]], "
        f"but got {lod!r:.80}"
    )
