"""Lays arrays end to end, so that relocatable data can name each by its offset."""

from __future__ import annotations

import ctypes
from typing import Any

from oarlock.core.types import Array
from oarlock.engines.native.base.memory import ALIGNMENT, address_of


def bounds_of(array: Array) -> tuple[int, int]:
    """The addresses between which its elements lie."""
    low = high = address_of(array)
    if array.size:
        reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.strides)]
        low += sum(reach for reach in reaches if reach < 0)
        high += sum(reach for reach in reaches if reach > 0) + array.itemsize
    return low, high


class Blob:
    """It copies nothing: `parts` are views of the arrays' own memory. Strides stay as they are."""

    def __init__(self) -> None:
        self.parts: list[Any] = []
        self.nbytes = 0
        self.offsets: dict[tuple[int, int], int] = {}  # by bounds
        self._arrays: list[Array] = []  # so that their addresses are not used again

    def place(self, array: Array) -> int:
        """The offset of the array's first element."""
        low, high = bounds = bounds_of(array)
        if bounds not in self.offsets:
            padding = bytes(-(high - low) % ALIGNMENT)
            self.offsets[bounds] = self.nbytes
            self.parts += [(ctypes.c_char * (high - low)).from_address(low), padding]
            self.nbytes += high - low + len(padding)
            self._arrays.append(array)
        return self.offsets[bounds] + address_of(array) - low
