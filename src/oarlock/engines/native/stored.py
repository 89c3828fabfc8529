"""Prepared models in the start-up cache.

A model's entry holds two pickles and the arrays that they name by offset. One pickle is all that a
run needs. The other holds the segments, and is read only if no template serves. Templates are in an
entry of their own, which grows as new sizes are traced.

Unpickling is as safe as the machine code beside it: the cache is private to its user.
"""

from __future__ import annotations

import io
import os
import pickle
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oarlock import cache
from oarlock.core.background import Background
from oarlock.core.collector import collector_paused
from oarlock.core.graph import Value
from oarlock.core.types import Array, DType
from oarlock.engines.native.base.blob import Blob, bounds_of
from oarlock.engines.native.base.host import request_tiles
from oarlock.engines.native.base.memory import address_of
from oarlock.engines.native.base.target import Capability, Target
from oarlock.engines.native.plans import Planner, Templates
from oarlock.engines.native.prepared import CompiledModel

_HEADER = struct.Struct("<16sQQ")  # a random name for this layout of arrays, and the pickles' sizes

# Gives the offset of an array's first element among the model's arrays, if it lies there.
Locator = Callable[[Array], int | None]


_writing: dict[str, Background] = {}  # by key, for the models that are not yet in the cache


class _Entry(NamedTuple):
    layout: bytes
    pickles: tuple[memoryview, memoryview]
    arrays: Array  # of bytes


def _whole_key(key: str, target: Target, precision: str) -> str:
    has_tiles = target.isa.has(Capability.AMX_INT8) and request_tiles()
    return repr((key, precision, target, has_tiles))


def store(key: str, model: CompiledModel, planner: Planner) -> None:
    """The weights are written after the first run, which would otherwise wait for them."""
    key = _whole_key(key, model.prepared.target, model.precision)
    blob, layout, writer = Blob(), os.urandom(16), Background()
    segments, is_stored = planner.segments, False

    def store_model() -> None:
        nonlocal is_stored
        pickles = [_pickled(each, blob, lambda array: None) for each in (segments, model)]
        is_stored = _write(key, layout, pickles, blob)
        _writing.pop(key, None)

    def locate(array: Array) -> int | None:
        return blob.place(array) if bounds_of(array) in blob.offsets else None

    def store_templates(templates: Templates) -> None:
        if is_stored:
            _store_templates(key + layout.hex(), locate, templates)

    _writing[key] = writer
    writer.later(store_model)
    planner.save = lambda templates: writer.now(partial(store_templates, templates))


def restore(key: str, target: Target, precision: str) -> tuple[CompiledModel, Planner] | None:
    if writer := _writing.get(key := _whole_key(key, target, precision)):
        writer.finish()
    if (entry := _read(key)) is None:
        return None
    key, (segments, model), arrays = key + entry.layout.hex(), entry.pickles, entry.arrays

    def locate(array: Array) -> int | None:
        offset = address_of(array) - address_of(arrays)
        return offset if 0 <= offset < len(arrays) else None

    planner = Planner(partial(_unpickled, segments, arrays, arrays))
    planner.save = partial(_store_templates, key, locate)
    if templates := _read(key):
        planner.templates = _unpickled(templates.pickles[0], templates.arrays, arrays)
    return _unpickled(model, arrays, arrays), planner


def _store_templates(key: str, locate: Locator, templates: Templates) -> None:
    blob = Blob()
    _write(key, b"", [_pickled(templates, blob, locate), b""], blob)


def _write(key: str, layout: bytes, pickles: Sequence[bytes], blob: Blob) -> bool:
    head = [_HEADER.pack(layout, *map(len, pickles)), *pickles]
    padding = bytes(-sum(map(len, head)) % cache.ALIGNMENT)
    return cache.write("model", key, [*head, padding, *blob.parts])


def _read(key: str) -> _Entry | None:
    if (contents := cache.read("model", key)) is None:
        return None
    layout, first, second = _HEADER.unpack_from(contents)
    middle, end = _HEADER.size + first, _HEADER.size + first + second
    arrays = np.frombuffer(contents, np.uint8)[end + -end % cache.ALIGNMENT :]
    return _Entry(layout, (contents[_HEADER.size : middle], contents[middle:end]), arrays)


def _array_at(*place: Any) -> Array:
    """Stands for `_view` in a pickle."""
    raise NotImplementedError


def _pickled(contents: object, blob: Blob, locate: Locator) -> bytes:
    def by_offset(array: Array) -> tuple[Any, ...]:
        shared = locate(array)
        offset = blob.place(array) if shared is None else shared
        dtype = array.dtype if array.dtype.fields else array.dtype.str
        return _array_at, (shared is not None, offset, dtype, array.shape, array.strides)

    def without_producer(value: Value) -> tuple[Any, ...]:
        return Value, (value.type, value.name)

    pickler = pickle.Pickler(stream := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {np.ndarray: by_offset, Value: without_producer}
    pickler.dump(contents)
    return stream.getvalue()


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: memoryview, own: Array, shared: Array) -> None:
        super().__init__(io.BytesIO(pickled))
        self._memories = own, shared

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _array_at.__name__):
            return partial(_view, self._memories)
        return super().find_class(module, name)


def _view(
    memories: Sequence[Array],
    is_shared: bool,
    offset: int,
    dtype: DType,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
) -> Array:
    return np.ndarray(shape, dtype, memories[is_shared], offset, strides)


def _unpickled(pickled: memoryview, own: Array, shared: Array) -> Any:
    with collector_paused():
        return _Unpickler(pickled, own, shared).load()
