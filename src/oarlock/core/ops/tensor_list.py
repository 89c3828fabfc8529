"""What a list of tensors is at run time."""

from __future__ import annotations

from oarlock import limits
from oarlock.core.types import Array
from oarlock.errors import OperandError

_SUBJECT = "a tensor array"
_SLOT_BYTES = 8
# About what an array object takes beside its elements. A list of scalars holds little else.
_HEADER_BYTES = 128


class TensorList:
    """A list that never changes, with None where nothing was written.

    It is the first `length` members of a store that it shares with the lists grown from it, so
    an append copies nothing. Each list is held to the limits on a tensor and on memory.
    """

    __slots__ = ("_length", "_store", "nbytes")

    def __init__(self, store: list[Array | None], nbytes: int) -> None:
        self._store, self._length = store, len(store)
        self.nbytes = nbytes  # of the members' elements

    def __len__(self) -> int:
        return self._length

    def member(self, index: int) -> Array:
        if not 0 <= index < self._length:
            raise OperandError(f"index {index} is out of range for a tensor array of {len(self)}")
        if (found := self._store[index]) is None:
            raise OperandError(f"nothing was written at index {index} of the tensor array")
        return found

    def with_member(self, index: int, x: Array) -> TensorList:
        """The list with `x` at `index`, grown as far as needed."""
        if index < 0:
            raise OperandError(f"index {index} is out of range for a tensor array")
        replaced = self._store[index] if index < self._length else None
        nbytes = self.nbytes + x.nbytes - (0 if replaced is None else replaced.nbytes)
        length = max(self._length, index + 1)
        limits.TENSOR_BYTES.check(max(nbytes, (index - self._length) * _SLOT_BYTES), _SUBJECT)
        limits.memory().check(nbytes + length * _HEADER_BYTES, _SUBJECT)

        is_append = self._length == len(self._store) <= index
        store = self._store if is_append else self._store[: self._length]
        store += [None] * (length - self._length)
        store[index] = _alone(x)
        return TensorList(store, nbytes)


def _alone(x: Array) -> Array:
    """Copy a view, which would keep a larger array alive without its bytes being counted."""
    holds_more = getattr(x.base, "nbytes", 0) > x.nbytes
    return x.copy() if holds_more else x
