"""What the stand-in predictors share: a compiled model, and tensors kept for each thread."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oarlock.core.types import Array, DType
from oarlock.errors import InputError
from oarlock.model import LoDTensor, Predictor, TensorInfo
from oarlock.model.tensors import as_array, as_offsets


@dataclass
class Slot:
    """One thread's value of one input or output."""

    info: TensorInfo
    array: Array | None = None
    shape: tuple[int, ...] = ()
    lod: list[list[int]] = field(default_factory=list)

    @property
    def dtype(self) -> DType:
        return self.info.dtype if self.array is None else self.array.dtype

    def read(self) -> Array:
        if self.array is None:
            raise InputError(
                f"{self.info.name!r} holds no data in this thread. Handles keep their data for "
                "each thread: set the inputs, run and read the outputs in the same one."
            )
        return self.array

    def write(self, data: Any, copy: bool = True) -> None:
        array = as_array(data, repr(self.info.name))
        self.array = np.array(array, order="C") if copy else array
        self.shape = array.shape

    def resize(self, shape: Iterable[int]) -> None:
        self.shape = tuple(map(int, shape))
        if self.array is not None:
            try:
                self.array = self.array.reshape(self.shape)
            except ValueError:  # The caller is about to write data of the new size.
                self.array = None

    def set_lod(self, lod: Iterable[Any]) -> None:
        self.lod = [level.tolist() for level in as_offsets(lod, repr(self.info.name))]


class Session(threading.local):
    """Each thread sees slots of its own, so threads that share handles get their own answers."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.inputs = [Slot(info) for info in predictor.inputs]
        self.outputs = [Slot(info) for info in predictor.outputs]

    def run(self) -> None:
        for slot in self.outputs:  # A failed run must not leave the last one's results.
            slot.array, slot.shape, slot.lod = None, (), []
        feed = {slot.info.name: with_lod(slot.read(), slot.lod) for slot in self.inputs}
        for slot, result in zip(self.outputs, self.predictor.run(feed)):
            slot.write(result, copy=False)
            slot.lod = getattr(result, "lod", [])


class Handle:
    """A live reference to an input or output, valid across runs and in every thread."""

    def __init__(self, session: Session, is_input: bool, key: str | int) -> None:
        self._session, self._is_input = session, is_input
        names = [slot.info.name for slot in self._slots()]
        if key not in (names if isinstance(key, str) else range(len(names))):
            side = "input" if is_input else "output"
            raise InputError(f"there is no {side} {key!r}; the model's {side}s are {names}")
        self._index = names.index(key) if isinstance(key, str) else key

    def shape(self) -> list[int]:
        return list(self._slot.shape)

    def lod(self) -> list[list[int]]:
        return [list(level) for level in self._slot.lod]

    def set_lod(self, lod: Iterable[Any]) -> None:
        self._slot.set_lod(lod)

    @property
    def _slot(self) -> Slot:
        return self._slots()[self._index]

    def _slots(self) -> list[Slot]:
        return self._session.inputs if self._is_input else self._session.outputs


class SessionHolder:
    """The calls that Paddle's, fluid's and Lite's predictors have in common."""

    def __init__(self, predictor: Predictor) -> None:
        self._session = Session(predictor)

    def get_input_names(self) -> list[str]:
        return [info.name for info in self._session.predictor.inputs]

    def get_output_names(self) -> list[str]:
        return [info.name for info in self._session.predictor.outputs]


def with_lod(array: Array, lod: Sequence[Any]) -> Array | LoDTensor:
    return LoDTensor(array, lod) if lod else array


def threads_for(hint: int | None) -> int | None:
    """Programs ask for 10 threads on any machine. None lets the engine use what there is."""
    from oarlock.engines.native.runtime import cores  # importing LLVM is slow

    return hint if hint is not None and 0 < hint < cores.default_threads() else None


def as_bytes(buffer: Any, size: int | None = None) -> bytes:
    """Paddle takes a buffer as text or bytes, and its size beside it."""
    return bytes(buffer.encode() if isinstance(buffer, str) else buffer)[:size]
