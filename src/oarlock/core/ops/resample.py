"""Resizing as ONNX defines it. `Resize` has Paddle's fewer ways, and rounds as Paddle does."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock import limits
from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.ops.resize import Resize, blend, cubic_kernel
from oarlock.core.types import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    Array,
    TensorType,
    check_dtypes,
    differ,
)
from oarlock.errors import OperandError

_HALF = np.float32(0.5)
_REACH = {"linear": 1, "cubic": 2}  # how far a kernel reaches to each side, in pixels
TIE = 1e-6  # ONNX Runtime takes a place this near to a half for one, as it often is on paper.
_ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda places: np.ceil(places.astype(FLOAT64) - 0.5 - TIE),
    "round_prefer_ceil": lambda places: np.floor(places.astype(FLOAT64) + 0.5 + TIE),
}


@frozen
class Resample(Resize):
    """(x, target), as for `Resize`. The attributes have the meanings of ONNX's.

    Places are computed in float32, in ONNX Runtime's order, since nearest picks by the last bit.
    """

    mapping: Any  # one of ONNX's coordinate transformation modes
    rounding: str = "floor"  # "simple" rounds down when it enlarges, and up when it shrinks
    cubic: float = -0.75
    exclude_outside: bool = False
    antialias: bool = False
    aspect: str = "stretch"  # or "not_larger" or "not_smaller", for a target of sizes

    def infer(self, x: TensorType, target: TensorType) -> TensorType:
        result = super().infer(x, target)
        if self.aspect == "stretch":
            return result
        space, sizes = [n or 0 for n in x.shape[2:]], [n or 0 for n in result.shape[2:]]
        if 0 in (*space, *sizes):
            return TensorType(x.dtype, (*x.shape[:2], *[None] * len(space)))
        scale = self._common_scale(space, sizes)
        return TensorType(x.dtype, (*x.shape[:2], *(int(scale * n + 0.5) for n in space)))

    def _common_scale(self, space: Sequence[int], sizes: Sequence[int]) -> float:
        pick = min if self.aspect == "not_larger" else max
        return pick(count / size for size, count in zip(space, sizes))

    def scales(self, space: Sequence[int], target: Array) -> list[float]:
        given = target.ravel().tolist()
        if self.aspect != "stretch":
            return [self._common_scale(space, given)] * len(space)
        return given if target.dtype.kind == "f" else [n / size for size, n in zip(space, given)]

    def taps(self, size: int, count: int, scale: float | None) -> tuple[Array, Array]:
        scale = scale or count / size
        return self.taps_at(self._places(size, count, np.float32(scale)), size, scale)

    def _places(self, size: int, count: int, scale: np.float32) -> Any:
        """Where in the input each output lies."""
        places = np.arange(count, dtype=FLOAT32)
        if self.mapping == "asymmetric":
            return places / scale
        if self.mapping == "tf_half_pixel_for_nn":
            return (places + _HALF) / scale
        if count <= 1 and self.mapping in ("align_corners", "pytorch_half_pixel"):
            return places
        if self.mapping == "align_corners":
            return places * np.float32(size - 1) / np.float32(count - 1)
        if self.mapping == "half_pixel_symmetric":  # Only its offset is float32.
            one, length = np.float32(1), np.float32(size)
            offset = length * _HALF * (one - np.float32(count) / (scale * length))
            return (offset + (places.astype(FLOAT64) + 0.5) / scale - 0.5).astype(FLOAT32)
        return (places + _HALF) / scale - _HALF

    def taps_at(self, places: Array, size: int, scale: float) -> tuple[Array, Array]:
        if self.mode == "nearest":
            simple = "ceil" if scale < 1 else "floor"
            nearest = _ROUNDINGS[simple if self.rounding == "simple" else self.rounding](places)
            return nearest.astype(INT64).clip(0, size - 1)[:, None], np.ones(
                (len(places), 1), FLOAT32
            )
        squeeze = min(scale, 1) if self.antialias else 1
        reach = math.ceil(_REACH[self.mode] / squeeze)
        limits.check_tensor(len(places) * reach * 16, "the weights of a resize")
        indices = np.floor(places).astype(INT64)[:, None] + np.arange(1 - reach, reach + 1)
        weights = self._kernel(np.abs(indices - places[:, None]) * squeeze)
        if self.exclude_outside:
            weights = np.where((indices < 0) | (indices >= size), 0, weights)
        if self.exclude_outside or self.antialias:
            totals = weights.sum(1, keepdims=True)
            weights = weights / np.where(totals == 0, 1, totals)
        return indices.clip(0, size - 1), weights.astype(FLOAT32)

    def _kernel(self, distance: Array) -> Array:
        if self.mode == "linear":
            return np.asarray(np.maximum(1 - distance, 0))
        return cubic_kernel(distance, self.cubic)

    def compute(self, x: Array, target: Array) -> Array:
        shape = self.infer(TensorType.of(x), TensorType.of(target)).shape
        if shape == x.shape:  # ONNX Runtime copies, whatever the scale was.
            return x
        for axis, scale in enumerate(self.scales(x.shape[2:], target), 2):
            x = blend(x, axis, *self.taps(x.shape[axis], shape[axis] or 0, scale))
        return x


@frozen
class CropAndResample(Op):
    """(x, target, window). The window holds each axis's start, then each one's end, from 0 to 1.

    A place outside x gives `fill`.
    """

    how: Resample
    fill: float

    def infer(self, x: TensorType, target: TensorType, window: TensorType) -> TensorType:
        check_dtypes(window, kinds="f")
        if differ(window.size, 2 * (x.rank - 2)):
            raise OperandError(f"expected a start and an end for each resized axis, got {window}")
        return self.how.infer(x, target)

    def compute(self, x: Array, target: Array, window: Array) -> Array:
        shape = self.how.infer(TensorType.of(x), TensorType.of(target)).shape
        starts, ends = window.reshape(2, -1).astype(FLOAT32)
        inside = np.ones((), BOOL)
        for axis, scale in enumerate(self.how.scales(x.shape[2:], target)):
            size, count = x.shape[axis + 2], shape[axis + 2] or 0
            first, span = starts[axis] * (size - 1), (ends[axis] - starts[axis]) * (size - 1)
            steps = np.arange(count, dtype=FLOAT32)
            places = first + (steps * span / (count - 1) if count > 1 else steps + span / 2)
            within = (places >= 0) & (places <= size - 1)
            x = blend(x, axis + 2, *self.how.taps_at(np.where(within, places, 0), size, scale))
            inside = inside[..., None] & within
        return np.where(inside, x, np.array(self.fill).astype(x.dtype))
