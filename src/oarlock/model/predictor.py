"""Predictor, the public face of a compiled model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

from oarlock.model.compiled import Compiled
from oarlock.model.tensors import TensorInfo


class _Origin(Protocol):
    """The Model that a predictor was compiled from."""

    inputs: list[TensorInfo]
    outputs: list[TensorInfo]


class Predictor:
    """A model compiled for one engine, by `Model.compile`. Any number of threads may share it."""

    __module__ = "oarlock"  # pickles must not depend on the package's layout

    def __init__(self, model: _Origin, compiled: Compiled, settings: dict[str, Any]) -> None:
        """`settings` are the arguments of `Model.compile`."""
        self._model, self._compiled, self._settings = model, compiled, settings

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
        return self._compiled.run(inputs, timeout)

    def __getstate__(self) -> dict[str, Any]:
        return {"model": self._model, **self._settings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        settings = {name: value for name, value in state.items() if name != "model"}
        vars(self).update(vars(state["model"].compile(**settings)))

    def __repr__(self) -> str:
        return f"<Predictor on the {self._settings['engine']} engine for {self._model!r}>"


def compiled_of(predictor: Predictor) -> Compiled:
    """The predictor's engine. A function, not a method, to keep it out of the public API."""
    return predictor._compiled


def with_threads(predictor: Predictor, threads: int) -> Predictor:
    """A predictor with another thread count, which shares the weights. Internal too."""
    compiled = predictor._compiled.with_threads(threads)
    return Predictor(predictor._model, compiled, predictor._settings | {"threads": threads})
