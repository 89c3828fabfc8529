"""A tensor as it lies in the device's memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from oarlock.core.types import Array
from oarlock.engines.zynqmp.numerics import INT8_RANGE, round_half_away

ROW_ALIGNMENT = 16  # elements


@dataclass(frozen=True)
class DeviceTensor:
    """Float16 data with its scale pair. At rank 4 the data is NHWC, though `shape` stays NCHW."""

    shape: tuple[int, ...]
    memory: Array  # flat
    scale: tuple[np.float32, np.float32]  # max|x| / 127, and its reciprocal
    padded: bool  # whether each row of W * C elements is filled up to ROW_ALIGNMENT with zeros

    @staticmethod
    def store(values: Array, padded: bool = True, step: np.float32 | None = None) -> DeviceTensor:
        """Round to float16 and lay out. The scale is measured unless `step` is given."""
        with np.errstate(over="ignore", divide="ignore"):
            memory = values.astype(np.float16)
            if step is None:
                step = np.abs(memory.astype(np.float32)).max() / np.float32(INT8_RANGE)
            scale = (step, np.float32(1) / step)
        if values.ndim == 4:
            batch, channels, height, width = values.shape
            memory = memory.transpose(0, 2, 3, 1).reshape(batch * height, width * channels)
            if padded:
                memory = np.pad(memory, ((0, 0), (0, -(width * channels) % ROW_ALIGNMENT)))
        return DeviceTensor(values.shape, memory.ravel(), scale, padded and values.ndim == 4)

    @property
    def has_ragged_rows(self) -> bool:
        """Whether its padded and its dense layout put any element in different places."""
        if len(self.shape) != 4:
            return False
        batch, channels, height, width = self.shape
        return batch * height > 1 and width * channels % ROW_ALIGNMENT != 0

    def load(self) -> Array:
        """The values as float32, in the model's own layout."""
        if len(self.shape) != 4:
            return self.memory.reshape(self.shape).astype(np.float32)
        batch, channels, height, width = self.shape
        rows = self.memory.reshape(batch * height, -1)[:, : width * channels]
        pixels = rows.reshape(batch, height, width, channels)
        return pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C")

    def quantized(self) -> Array:
        """The int8 values that a convolution multiplies, as float64 so that sums are exact."""
        step, reciprocal = self.scale
        scaled = self.load() * (reciprocal if step else 0)
        return np.clip(round_half_away(scaled), -INT8_RANGE, INT8_RANGE)


def on_device(tensor: Array | DeviceTensor) -> DeviceTensor:
    return tensor if isinstance(tensor, DeviceTensor) else DeviceTensor.store(tensor)


def on_host(tensor: Any) -> Any:
    return tensor.load() if isinstance(tensor, DeviceTensor) else tensor
