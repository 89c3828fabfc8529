"""`paddle.inference`: predictors and their tensor handles."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any, NoReturn

import numpy as np

from oarlock._version import __version__
from oarlock.compat.paddle import runtime, tensor
from oarlock.compat.paddle.config import Config, PrecisionType
from oarlock.compat.session import Handle, PredictorSession, SessionHolder
from oarlock.core.types import Array, DType
from oarlock.errors import InputError, UnsupportedError

__all__ = [
    "Config", "DataType", "PlaceType", "PrecisionType", "Predictor", "PredictorPool", "Tensor",
    "create_predictor", "get_num_bytes_of_data_type", "get_trt_compile_version",
    "get_trt_runtime_version", "get_version",
]  # fmt: skip


class DataType(IntEnum):
    FLOAT32 = 0
    INT64 = 1
    INT32 = 2
    UINT8 = 3
    INT8 = 4
    FLOAT16 = 5
    BOOL = 6
    FLOAT64 = 7


class PlaceType(IntEnum):
    UNK = -1
    CPU = 0
    GPU = 1
    XPU = 2
    CUSTOM = 4


class Tensor(Handle):
    def reshape(self, shape: Iterable[int]) -> None:
        self._resize(shape)

    def copy_from_cpu(self, data: Array) -> None:
        self._write(data)

    def share_external_data(self, data: tensor.Tensor | Array) -> None:
        self._write(data._array if isinstance(data, tensor.Tensor) else data, copy=False)

    def copy_to_cpu(self) -> Array:
        return self._slot("data").read().copy()

    def type(self) -> DataType:
        return data_type(self._slot("dtype").dtype)


class Predictor(SessionHolder):
    def __init__(self, config: Config) -> None:
        super().__init__(config._compile())

    def get_input_handle(self, name: str) -> Tensor:
        return Tensor(self._session, True, name)

    def get_output_handle(self, name: str) -> Tensor:
        return Tensor(self._session, False, name)

    def run(self, inputs: Sequence[Any] | None = None) -> Any:
        """Run on the handles' data; or on a list of tensors, and return a list."""
        if inputs is None:
            return self._session.run()
        results = self._session.predictor.run(dict(zip(self._names_for(inputs), inputs)))
        return [tensor.Tensor(np.asarray(result)) for result in results]

    def clone(self) -> Predictor:
        """A predictor with handles of its own, on the same compiled model."""
        clone = copy.copy(self)
        clone._session = PredictorSession(self._session.predictor)
        return clone

    def try_shrink_memory(self) -> int:
        """The bytes freed: none, since the engine gives back what it no longer needs by itself."""
        return 0

    def clear_intermediate_tensor(self) -> None:
        """No intermediate tensor outlives a run."""

    def register_output_hook(self, hook: Any) -> NoReturn:
        raise UnsupportedError("hooks on a predictor are not supported: see `oarlock compare`")

    register_input_hook = register_output_hook

    def _names_for(self, inputs: Sequence[Any]) -> list[str]:
        names = self.get_input_names()
        if not isinstance(inputs, (list, tuple)):
            raise InputError(f"expected a list of tensors for {names}, got {type(inputs).__name__}")
        if len(inputs) != len(names):
            raise InputError(f"expected a tensor for each of {names}, but got {len(inputs)}")
        return names


class PredictorPool:
    def __init__(self, config: Config, size: int = 1) -> None:
        if size < 1:
            raise InputError(f"a pool needs at least one predictor, not {size}")
        first = Predictor(config)
        self._predictors = [first, *(first.clone() for _ in range(size - 1))]

    def retrieve(self, index: int) -> Predictor:
        if not 0 <= index < len(self._predictors):
            raise InputError(f"a pool of {len(self._predictors)} has no predictor {index}")
        return self._predictors[index]

    retrive = retrieve  # Paddle 2 spells it so


def create_predictor(config: Config) -> Predictor:
    return Predictor(config)


def data_type(dtype: DType) -> DataType:
    if dtype.name.upper() not in DataType.__members__:
        raise UnsupportedError(f"paddle.inference has no DataType for {dtype}")
    return DataType[dtype.name.upper()]


def get_num_bytes_of_data_type(dtype: DataType) -> int:
    return np.dtype(dtype.name.lower()).itemsize


def get_version() -> str:
    return f"version: {runtime.full_version}\nshim: oarlock {__version__}\n"


def get_trt_compile_version() -> tuple[int, int, int]:
    return (0, 0, 0)


get_trt_runtime_version = get_trt_compile_version
