"""A compiled model, and the hand-over of its results."""

from __future__ import annotations

import sys
import time
from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock.core.types import Array
from oarlock.engines import Engine
from oarlock.errors import InputError, LimitError, OperandError
from oarlock.lower.boundary import Lowered
from oarlock.model.inputs import explained, prepare
from oarlock.model.tensors import LoDTensor, TensorInfo

if TYPE_CHECKING:
    from oarlock.model.model import Model

# What `sys.getrefcount` reports for an object with one holder: that one, and its own argument.
_ONE_HOLDER = 2


class Predictor:
    """A model compiled for one engine, by `Model.compile`. Any number of threads may share it."""

    __module__ = "oarlock"  # pickles must not depend on the package's layout

    def __init__(
        self, model: Model, engine: Engine, boundary: Lowered, settings: dict[str, Any]
    ) -> None:
        self._model, self._engine, self._boundary = model, engine, boundary
        self._settings = settings
        self._inputs = tuple(model.inputs)
        self._computes_offsets = any(lod.levels for lod in boundary.output_lods)

    @property
    def inputs(self) -> list[TensorInfo]:
        return self._model.inputs

    @property
    def outputs(self) -> list[TensorInfo]:
        return self._model.outputs

    def run(self, inputs: Mapping[str, Any], timeout: float | None = None) -> list[Any]:
        """The outputs in the model's order, as new arrays, or LoDTensors where they are ragged.

        A run that lasts longer than `timeout` seconds is stopped with an error.
        """
        deadline = None if timeout is None else _deadline(timeout)
        try:
            arrays, lods = prepare(self._inputs, inputs)
            try:
                results = list(self._engine.run(self._boundary.feed(arrays, lods), deadline))
            except OperandError as error:
                raise explained(error, self._inputs, arrays) from None
            _make_private(results)
        except MemoryError as error:
            raise out_of_memory("the run", error) from None
        if not (self._computes_offsets or any(lods)):
            return results
        collected = self._boundary.collect(results, lods)
        return [LoDTensor(array, lod) if lod else array for array, lod in collected]

    def _engine_inputs(self, inputs: Mapping[str, Any]) -> list[Array]:
        return self._boundary.feed(*prepare(self._inputs, inputs))

    def __getstate__(self) -> dict[str, Any]:
        return {"model": self._model, **self._settings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        compiled = state["model"].compile(state["engine"], state["threads"], state["providers"])
        vars(self).update(vars(compiled))

    def __repr__(self) -> str:
        return f"<Predictor on the {self._settings['engine']} engine for {self._model!r}>"


def out_of_memory(subject: str, error: MemoryError) -> LimitError:
    return LimitError(f"{subject} does not fit in memory" + (f": {error}" if str(error) else ""))


def _deadline(timeout: Any) -> float:
    if not (isinstance(timeout, (float, int, Real)) and float(timeout) > 0):
        raise InputError(f"timeout must be a positive number of seconds, but got {timeout!r}")
    return time.monotonic() + float(timeout)


def _make_private(results: list[Any]) -> None:
    """Copy each result whose memory anything else can reach: an input, a weight, another result.

    Reference counts tell that exactly, whichever engine made the array. Binding an array to a
    local name would raise its count, hence the indexing.
    """
    for index in range(len(results)):
        if not (
            type(results[index]) is np.ndarray
            and results[index].flags.carray
            and sys.getrefcount(results[index]) == _ONE_HOLDER
            and (results[index].flags.owndata or _is_only_view(results[index]))
        ):
            results[index] = np.array(results[index], order="C")


def _is_only_view(view: Any) -> bool:
    return (
        type(view.base) is np.ndarray
        and view.base.flags.owndata
        and view.base.nbytes == view.nbytes
        and sys.getrefcount(view.base) == _ONE_HOLDER
    )
