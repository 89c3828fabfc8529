"""Lite's predictors and their tensor handles."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from oarlock.compat.lite.config import (
    CxxConfig,
    MobileConfig,
    PrecisionType,
    TargetType,
    refuse_saving,
)
from oarlock.compat.session import Handle, SessionHolder
from oarlock.core.types import Array
from oarlock.errors import InputError

__all__ = ["CxxPredictor", "LightPredictor", "Tensor", "create_paddle_predictor"]
__version__ = "2.14.0"  # the release whose API is offered


def _flat_reader(dtype: str) -> Callable[[Tensor], list[Any]]:
    def read(tensor: Tensor) -> list[Any]:
        slot = tensor._slot("data")
        if slot.dtype != dtype:
            raise InputError(f"{slot.info.name!r} holds {slot.dtype}, not {dtype}: call numpy()")
        values: list[Any] = slot.read().ravel().tolist()
        return values

    return read


def _flat_writer(dtype: str) -> Callable[..., None]:
    def write(tensor: Tensor, data: Sequence[Any], type: TargetType = TargetType.Host) -> None:
        tensor._write_flat(np.array(data, dtype))

    return write


class Tensor(Handle):
    def resize(self, shape: Iterable[int]) -> None:
        self._resize(shape)

    def from_numpy(self, array: Array, place: TargetType = TargetType.Host) -> None:
        self._write(array)

    def numpy(self) -> Array:
        return self._slot("data").read().copy()

    def target(self) -> TargetType:
        return TargetType.Host

    def precision(self) -> PrecisionType:
        name = self._slot("dtype").dtype.name.upper().replace("FLOAT", "FP")
        return PrecisionType.__members__.get(name, PrecisionType.Unk)

    float_data, set_float_data = _flat_reader("float32"), _flat_writer("float32")
    int32_data, set_int32_data = _flat_reader("int32"), _flat_writer("int32")
    int8_data, set_int8_data = _flat_reader("int8"), _flat_writer("int8")
    uint8_data, set_uint8_data = _flat_reader("uint8"), _flat_writer("uint8")


class LightPredictor(SessionHolder):
    def get_input(self, key: int | str) -> Tensor:
        return Tensor(self._session, True, key)

    def get_output(self, key: int | str) -> Tensor:
        return Tensor(self._session, False, key)

    get_input_by_name = get_input
    get_output_by_name = get_output

    def run(self) -> None:
        self._session.run()

    def get_version(self) -> str:
        return f"v{__version__}"


class CxxPredictor(LightPredictor):
    def save_optimized_model(self, *_: Any, **__: Any) -> NoReturn:
        refuse_saving("save_optimized_model")

    save_optimized_pb_model = save_optimized_model

    def Synchronize(self) -> None:
        """`run` returns only when the outputs are ready."""


def create_paddle_predictor(config: MobileConfig | CxxConfig) -> LightPredictor:
    kind = CxxPredictor if isinstance(config, CxxConfig) else LightPredictor
    return kind(config._compile())
