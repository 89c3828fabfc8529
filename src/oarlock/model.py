"""`load`, Model and Predictor: the stages joined."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from oarlock.core.types import Array, DType
from oarlock.engines import Engine, Options, create_engine
from oarlock.formats import read_model
from oarlock.formats.program import Port, Program
from oarlock.lower.driver import lower


@dataclass(frozen=True)
class TensorInfo:
    name: str
    dtype: DType | None
    dims: tuple[int, ...] | None
    lod_level: int


def _info(port: Port) -> TensorInfo:
    declared = port.variable
    return TensorInfo(port.name, declared.dtype, declared.dims, declared.lod_level or 0)


class Predictor:
    def __init__(self, model: Model, engine: Engine) -> None:
        self._model, self._engine = model, engine

    def run(self, inputs: Mapping[str, Any]) -> list[Array]:
        arrays = [np.asarray(inputs[info.name], info.dtype) for info in self._model.inputs]
        return [np.require(x, requirements="COW") for x in self._engine.run(arrays)]


class Model:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.inputs = [_info(port) for port in program.inputs]
        self.outputs = [_info(port) for port in program.outputs]

    def compile(self, engine: str = "native", threads: int | None = None) -> Predictor:
        graph = lower(self._program).graph
        return Predictor(self, create_engine(engine, graph, Options(threads)))


def load(path: str | os.PathLike[str] | bytes, params: Any = None) -> Model:
    return Model(read_model(path, params))
