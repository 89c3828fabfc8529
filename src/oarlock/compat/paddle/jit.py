"""`paddle.jit.load`: an exported model as a layer."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.compat.absent import Layer
from oarlock.compat.paddle.program import LoadedProgram
from oarlock.compat.paddle.static import load_saved
from oarlock.compat.paddle.tensor import Tensor
from oarlock.errors import InputError

__all__ = ["TranslatedLayer", "load"]


class TranslatedLayer(Layer):
    training = False

    def __init__(self, program: LoadedProgram) -> None:
        self._program = program

    def forward(self, *inputs: Any) -> Any:
        """One output comes by itself, and several in a list."""
        names = self._program.feed_names
        if len(inputs) != len(names):
            raise InputError(f"expected a tensor for each of {names}, but got {len(inputs)}")
        results = self._program.fetch(dict(zip(names, inputs)), self._program.fetch_names)
        tensors = [Tensor(np.asarray(result)) for result in results]
        return tensors[0] if len(tensors) == 1 else tensors

    __call__ = forward

    def program(self) -> LoadedProgram:
        return self._program


def load(
    path: Any, *, model_filename: str | None = None, params_filename: str | None = None
) -> TranslatedLayer:
    return TranslatedLayer(LoadedProgram(load_saved(path, model_filename, params_filename)))
