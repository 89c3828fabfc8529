"""Dynamic quantization: activations get their 8-bit ranges from their own values, in each run."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.ops.conv import Conv, Pads
from oarlock.core.types import FLOAT32, Array, DType, Shape, TensorType, broadcast, differ
from oarlock.errors import OperandError

# A range spans one step fewer than 8 bits have, which leaves room to round the zero point up.
STEPS = 254
LEAST_SPAN = 1e-30  # keeps the inverse of a step finite

# A fit of the normal distribution as 0.5 + x * polynomial(x²), which reaches 0 and 1 at this limit.
GELU_LIMIT = 3.42
GELU_POLYNOMIAL = (1.04018177e-05, -4.1183091e-04, 6.69096781e-03, -5.97772461e-02, 0.394320917)


class _DynamicQuantize(Op):
    """(x, gains) → (integers, step, zero point), where x * gains ≈ (integers - zero point) * step.

    There is a gain for each channel. A range always holds 0, and one with a NaN has a step of NaN.
    """

    dtype: DType

    def _types(
        self, x: TensorType, gains: TensorType, axis: int, integers: Shape, ranges: Shape
    ) -> tuple[TensorType, ...]:
        if differ(x.shape[axis], gains.shape[0]):
            raise OperandError(f"expected {gains.shape[0]} channels on axis {axis} of {x}")
        return TensorType(self.dtype, integers), *[TensorType(FLOAT32, ranges)] * 2

    def _quantized(self, x: Array, axes: tuple[int, ...]) -> tuple[Array, Array, Array]:
        high, low = (side.max(axes, keepdims=True, initial=0) for side in (x, -x))
        inverse = np.float32(STEPS) / np.maximum(high + low, np.float32(LEAST_SPAN))
        zero = np.ceil(low * inverse) + np.float32(np.iinfo(self.dtype).min)
        integers = np.rint(np.nan_to_num(x.astype(np.float64) * inverse + zero))
        return integers.astype(self.dtype), (high + low) * np.float32(1 / STEPS), zero


@frozen
class QuantizeRows(_DynamicQuantize):
    """Each row along the channel axis has its own range: a token's, or a pixel's."""

    dtype: DType
    axis: int

    def infer(self, x: TensorType, gains: TensorType) -> tuple[TensorType, ...]:
        ranges = (*x.shape[: self.axis], 1, *x.shape[self.axis + 1 :])
        return self._types(x, gains, self.axis, x.shape, ranges)

    def compute(self, x: Array, gains: Array) -> tuple[Array, ...]:
        return self._quantized(x * gains.reshape(-1, *[1] * (x.ndim - 1 - self.axis)), (self.axis,))


@frozen
class QuantizeImages(_DynamicQuantize):
    """Each image of a batch has one range, since a window sums over several pixels.

    The integers are padded for `conv`, because only the run knows the zero point to pad with.
    """

    dtype: DType
    conv: Conv
    window: tuple[int, ...]

    def padding(self, shape: Any) -> Pads:
        return self.conv.padding(shape[2:], self.window)

    def infer(self, x: TensorType, gains: TensorType) -> tuple[TensorType, ...]:
        space: list[int | None] = [None] * len(self.window)
        if all(size is not None for size in x.shape[2:]):
            space = [sum(pads, size or 0) for size, pads in zip(x.shape[2:], self.padding(x.shape))]
        return self._types(x, gains, 1, (*x.shape[:2], *space), (x.shape[0], *[1] * (x.rank - 1)))

    def compute(self, x: Array, gains: Array) -> tuple[Array, ...]:
        padded = np.pad(x, [(0, 0), (0, 0), *self.padding(x.shape)])
        return self._quantized(
            padded * gains.reshape(-1, *[1] * (x.ndim - 2)), tuple(range(1, x.ndim))
        )


@frozen
class Rescale(Op):
    """A layer's integer sums as floats. It is elementwise, with broadcasting.

    The operands are the sums, the activations' step and zero point, and each filter's total and
    step.
    """

    def infer(self, *operands: TensorType) -> TensorType:
        return TensorType(FLOAT32, broadcast(*(x.shape for x in operands)))

    def compute(
        self, sums: Array, step: Array, zero: Array, totals: Array, filter_steps: Array
    ) -> Any:
        return (sums.astype(FLOAT32) - zero * totals) * step * filter_steps


@frozen
class CoarseGelu(Op):
    """GELU within 0.0012, for a result that is about to be rounded to 8 bits."""

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(FLOAT32, x.dims)

    def compute(self, x: Array) -> Any:
        held = np.clip(x, -GELU_LIMIT, GELU_LIMIT)
        return (x * (0.5 + held * np.polyval(GELU_POLYNOMIAL, held * held))).astype(FLOAT32)


@frozen
class TensorRange(Op):
    """(x) → the scale and the zero point, in float32, that fit all of x and 0 into uint8."""

    def infer(self, x: TensorType) -> tuple[TensorType, ...]:
        if x.dtype != FLOAT32:
            raise OperandError(f"expected float32, got {x}")
        return (TensorType(FLOAT32, ()),) * 2

    def compute(self, x: Array) -> tuple[Array, Array]:
        high, low, levels = x.max(initial=0), x.min(initial=0), np.float32(255)
        scale = np.float32(1) if high == low else (high - low) / levels
        return np.asarray(scale), np.asarray(np.rint(np.minimum(-low / scale, levels)))


@frozen
class QuantizeTensor(Op):
    """(x) → (uint8 integers, scale, zero point), by its `TensorRange`. Ties go to even."""

    def infer(self, x: TensorType) -> tuple[TensorType, ...]:
        scale, uint8 = TensorRange().infer(x)[0], np.dtype("uint8")
        return TensorType(uint8, x.dims), scale, TensorType(uint8, ())

    def compute(self, x: Array) -> tuple[Array, ...]:
        scale, zero = TensorRange().compute(x)
        integers = np.clip(np.nan_to_num(np.rint(x / scale) + zero), 0, 255)
        return np.asarray(integers, np.uint8), scale, np.asarray(np.nan_to_num(zero), np.uint8)
