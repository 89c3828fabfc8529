"""What the shim predictors share: a compiled model, its tensors, and handles to them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from math import prod
from typing import Any

import numpy as np

from oarlock.compat.sharing import Aspect, Entry, SharedTensors, TensorAspect
from oarlock.core.types import Array, DType
from oarlock.errors import InputError
from oarlock.model import LoDTensor, Predictor, TensorInfo
from oarlock.model.tensors import as_array, as_offsets

_FED_ASPECTS: tuple[Aspect, ...] = ("data", "shape", "lod")


@dataclass
class TensorSlot:
    """An input or output, as one thread sees it."""

    info: TensorInfo
    data: Array | None = None
    shape: tuple[int, ...] = ()
    lod: list[list[int]] = field(default_factory=list)

    @property
    def dtype(self) -> DType:
        return self.info.dtype if self.data is None else self.data.dtype

    def read(self) -> Array:
        # Data from before a resize to another size no longer counts.
        if self.data is None or self.data.size != prod(self.shape):
            raise InputError(
                f"{self.info.name!r} holds no data: set the inputs, then run, then read the outputs"
            )
        return self.data.reshape(self.shape)


class PredictorSession:
    """A compiled model with the tensors of one shim predictor."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self._tensors = SharedTensors(partial(_blank_slots, predictor.outputs))

    def input(self, position: int) -> TensorSlot:
        parts = [TensorAspect(position, aspect) for aspect in _FED_ASPECTS]
        fed = {part: entry for part in parts if (entry := self._tensors.input(part))}
        return self._input_from(fed, position)

    def shape_to_fill(self, position: int) -> tuple[int, ...]:
        entry = self._tensors.input(TensorAspect(position, "shape"), about_to_feed=True)
        return tuple(entry.value) if entry else ()

    def feed(self, part: TensorAspect, value: Any) -> None:
        self._tensors.feed(part, value)

    def output(self, part: TensorAspect) -> TensorSlot:
        return self._tensors.outputs(part)[part.position]

    def run(self) -> None:
        positions = range(len(self.predictor.inputs))
        parts = [
            TensorAspect(position, aspect) for position in positions for aspect in _FED_ASPECTS
        ]
        self._tensors.run(parts, self._compute)

    def _compute(self, fed: Mapping[TensorAspect, Entry]) -> list[TensorSlot]:
        inputs = [self._input_from(fed, position) for position in range(len(self.predictor.inputs))]
        feed = {slot.info.name: with_lod(slot.read(), slot.lod) for slot in inputs}
        outputs = _blank_slots(self.predictor.outputs)
        for slot, result in zip(outputs, self.predictor.run(feed)):
            slot.data = as_array(result, repr(slot.info.name))
            slot.shape, slot.lod = slot.data.shape, getattr(result, "lod", [])
        return outputs

    def _input_from(self, fed: Mapping[TensorAspect, Entry], position: int) -> TensorSlot:
        data, shape, lod = (fed.get(TensorAspect(position, aspect)) for aspect in _FED_ASPECTS)
        slot = TensorSlot(self.predictor.inputs[position])
        if data:
            slot.data, slot.shape = data.value, data.value.shape
        if shape and not (data and data.made > shape.made):
            slot.shape = shape.value
        if lod:
            slot.lod = lod.value
        return slot


def _blank_slots(infos: Sequence[TensorInfo]) -> list[TensorSlot]:
    return [TensorSlot(info) for info in infos]


class Handle:
    """A live reference to an input or output, valid across runs and in every thread."""

    def __init__(self, session: PredictorSession, is_input: bool, key: str | int) -> None:
        self._session, self._is_input = session, is_input
        infos = session.predictor.inputs if is_input else session.predictor.outputs
        names = [info.name for info in infos]
        if key not in (names if isinstance(key, str) else range(len(names))):
            side = "input" if is_input else "output"
            raise InputError(f"there is no {side} {key!r}; the model's {side}s are {names}")
        self._position = names.index(key) if isinstance(key, str) else key
        self._label = repr(names[self._position])

    def shape(self) -> list[int]:
        return list(self._slot("shape").shape)

    def lod(self) -> list[list[int]]:
        return [list(level) for level in self._slot("lod").lod]

    def set_lod(self, lod: Iterable[Any]) -> None:
        self._set("lod", [level.tolist() for level in as_offsets(lod, self._label)])

    def _resize(self, shape: Iterable[int]) -> None:
        sizes = tuple(map(int, shape))
        if -1 in sizes and (data := self._slot("shape").data) is not None:
            with suppress(ValueError):  # The caller is about to write data of another size.
                sizes = data.reshape(sizes).shape
        self._set("shape", sizes)

    def _write(self, data: Any, copy: bool = True) -> None:
        array = as_array(data, self._label)
        self._set("data", np.array(array, order="C") if copy else array)
        self._set("shape", array.shape)

    def _write_flat(self, array: Array) -> None:
        if self._is_input:
            shape = self._session.shape_to_fill(self._position)
        else:
            shape = self._slot("shape").shape
        if array.size != prod(shape):
            raise InputError(
                f"{self._label} has shape {list(shape)}, but got {array.size} values: "
                "call resize first"
            )
        self._write(array.reshape(shape), copy=False)

    def _slot(self, aspect: Aspect) -> TensorSlot:
        """The tensor as this thread sees it, in order to read `aspect`."""
        if self._is_input:
            return self._session.input(self._position)
        return self._session.output(TensorAspect(self._position, aspect))

    def _set(self, aspect: Aspect, value: Any) -> None:
        if self._is_input:
            self._session.feed(TensorAspect(self._position, aspect), value)
        else:
            setattr(self._slot("shape"), aspect, value)


class SessionHolder:
    """The calls that Paddle's, fluid's and Lite's predictors have in common."""

    def __init__(self, predictor: Predictor) -> None:
        self._session = PredictorSession(predictor)

    def get_input_names(self) -> list[str]:
        return [info.name for info in self._session.predictor.inputs]

    def get_output_names(self) -> list[str]:
        return [info.name for info in self._session.predictor.outputs]


def with_lod(array: Array, lod: Sequence[Any]) -> Array | LoDTensor:
    return LoDTensor(array, lod) if lod else array


def threads_for(hint: int | None) -> int | None:
    """The requested thread count, or None for the engine's default if that is no larger."""
    from oarlock.machine import cores  # importing LLVM is slow

    return hint if hint is not None and 0 < hint < cores.default_threads() else None


def as_bytes(buffer: Any, size: int | None = None) -> bytes:
    """Paddle takes a buffer as text or bytes, and its size beside it."""
    return bytes(buffer.encode() if isinstance(buffer, str) else buffer)[:size]
