"""Runs an engine on users' inputs: validates them, and wraps ragged outputs."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from oarlock.core.types import Array
from oarlock.engines import Engine
from oarlock.errors import InputError, LimitError, OperandError
from oarlock.frontends.common.boundary import Lod, Lowered
from oarlock.model.inputs import check_fixed_sizes, explained, prepare
from oarlock.model.tensors import LoDTensor, TensorInfo


class Compiled:
    """An engine with its model's signature. It holds no Model, to avoid a reference cycle."""

    def __init__(self, engine: Engine, boundary: Lowered, inputs: Sequence[TensorInfo]) -> None:
        self.engine = engine
        self._boundary = boundary
        self._inputs = tuple(inputs)
        self._computes_offsets = any(lod.levels for lod in boundary.output_lods)

    def with_threads(self, threads: int) -> Compiled:
        return Compiled(self.engine.with_threads(threads), self._boundary, self._inputs)

    def engine_inputs(self, inputs: Mapping[str, Any]) -> list[Array]:
        return self._boundary.feed(*self._prepare(inputs))

    def _prepare(self, inputs: Mapping[str, Any]) -> tuple[list[Array], list[Lod]]:
        infos = self._inputs
        if (defaults := self._boundary.optional_inputs) and isinstance(inputs, Mapping):
            infos += tuple(TensorInfo(k, x.dtype, (-1,) * x.ndim, 0) for k, x in defaults.items())
            inputs = {**defaults, **inputs}
        arrays, lods = prepare(infos, inputs)
        if self._boundary.has_fixed_sizes:
            check_fixed_sizes(self._inputs, arrays)
        return arrays, lods

    def run(self, inputs: Mapping[str, Any], timeout: float | None = None) -> list[Any]:
        deadline = None if timeout is None else _deadline(timeout)
        try:
            arrays, lods = self._prepare(inputs)
            try:
                made = self.engine.run(self._boundary.feed(arrays, lods), deadline)
            except OperandError as error:
                raise explained(error, self._inputs, arrays) from None
            fresh = self.engine.fresh_outputs
            results = [x if n in fresh else np.array(x, order="C") for n, x in enumerate(made)]
        except MemoryError as error:
            raise out_of_memory("the run", error) from None
        if not (self._computes_offsets or any(lods)):
            return results
        collected = self._boundary.collect(results, lods)
        return [LoDTensor(array, lod) if lod else array for array, lod in collected]


def out_of_memory(subject: str, error: MemoryError) -> LimitError:
    return LimitError(f"{subject} does not fit in memory" + (f": {error}" if str(error) else ""))


def _deadline(timeout: Any) -> float:
    if not (isinstance(timeout, (float, int, Real)) and float(timeout) > 0):
        raise InputError(f"timeout must be a positive number of seconds, but got {timeout!r}")
    return time.monotonic() + float(timeout)
