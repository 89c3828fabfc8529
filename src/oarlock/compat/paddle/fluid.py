"""`paddle.fluid.core`: the predictor of Paddle 1, which later releases keep in `paddle.base`."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from oarlock.compat.paddle.config import Config as AnalysisConfig
from oarlock.compat.paddle.inference import DataType as PaddleDType
from oarlock.compat.paddle.inference import Predictor, data_type
from oarlock.compat.paddle.inference import Tensor as ZeroCopyTensor
from oarlock.compat.session import with_lod
from oarlock.core.types import Array
from oarlock.errors import InputError

__all__ = [
    "AnalysisConfig", "AnalysisPredictor", "PaddleBuf", "PaddleDType", "PaddleTensor",
    "ZeroCopyTensor", "create_paddle_predictor",
]  # fmt: skip


class PaddleBuf:
    """Untyped bytes. A list of numbers is stored as float32, as Paddle stores it."""

    def __init__(self, data: int | Sequence[float] | Array = 0) -> None:
        self.reset(np.zeros(data, np.uint8) if isinstance(data, int) else data)

    def reset(self, data: Sequence[float] | Array) -> None:
        array = data if isinstance(data, np.ndarray) else np.array(data, np.float32)
        self._bytes = array.astype(array.dtype.newbyteorder("="), copy=False).tobytes()

    def resize(self, length: int) -> None:
        self._bytes = self._bytes.ljust(length, b"\0")

    def length(self) -> int:
        return len(self._bytes)

    def empty(self) -> bool:
        return not self._bytes

    def tolist(self, dtype: str) -> list[Any]:
        values: list[Any] = np.frombuffer(self._bytes, dtype).tolist()
        return values

    def float_data(self) -> list[float]:
        return self.tolist("float32")

    def int32_data(self) -> list[int]:
        return self.tolist("int32")

    def int64_data(self) -> list[int]:
        return self.tolist("int64")


class PaddleTensor:
    def __init__(
        self, data: Any = None, name: str = "", lod: Sequence[Any] = (), copy: bool = True
    ) -> None:
        array = np.empty(0, np.float32) if data is None else np.asarray(data)
        self.name = name
        self.data = PaddleBuf(array)
        self.dtype = data_type(array.dtype)
        self.shape = [] if data is None else list(array.shape)
        self.lod = [list(level) for level in lod]

    def as_ndarray(self) -> Array:
        dtype = np.dtype(PaddleDType(self.dtype).name.lower())
        if prod(self.shape) * dtype.itemsize != self.data.length():
            raise InputError(
                f"a PaddleTensor of {dtype} {list(self.shape)} needs "
                f"{prod(self.shape) * dtype.itemsize} bytes, but its data has {self.data.length()}"
            )
        return np.frombuffer(self.data._bytes, dtype).reshape(self.shape).copy()


class AnalysisPredictor(Predictor):
    def __init__(self, config: AnalysisConfig) -> None:
        super().__init__(config)
        self._feeds_by_name = config._switches.get("specify_input_name", False)

    get_input_tensor = Predictor.get_input_handle
    get_output_tensor = Predictor.get_output_handle

    def get_input_tensor_shape(self) -> dict[str, list[int]]:
        return {info.name: list(info.dims or ()) for info in self._session.predictor.inputs}

    def zero_copy_run(self) -> bool:
        self._session.run()
        return True

    def run(self, inputs: Sequence[PaddleTensor] | None = None) -> list[PaddleTensor]:
        """Tensors are matched by position, unless the Config said to go by their names."""
        tensors = [] if inputs is None else inputs
        names = self._names_for(tensors)
        if self._feeds_by_name:
            names = [tensor.name for tensor in tensors]
        feed = {name: with_lod(x.as_ndarray(), x.lod) for name, x in zip(names, tensors)}
        return [
            PaddleTensor(result, name, getattr(result, "lod", ()))
            for name, result in zip(self.get_output_names(), self._session.predictor.run(feed))
        ]


def create_paddle_predictor(config: AnalysisConfig) -> AnalysisPredictor:
    return AnalysisPredictor(config)
