"""Quantize and dequantize ops (QDQ), whose scale is bound / levels.

The integer `levels` represents the real number `bound`. A bound is 0-D, or 1-D with one element for
each channel on `axis`. The two are kept apart so that the arithmetic, and so each rounded result,
is the same as Paddle's.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import Array, DType, TensorType, check_axis, check_dtypes, differ
from oarlock.errors import OperandError

# Paddle moves a bound that is at most the first of these by the second, to avoid dividing by zero.
# Where it rounds ties away from zero, it clips to the bound first, so everything becomes 0.
TINY_BOUND, BOUND_NUDGE = 1e-30, 1e-6
# ONNX rounds ties to even. This factor turns a tie into its outer neighbor, to round it away.
PAST_A_TIE = 1 + 2.0**-23


def _check_bound(x: TensorType, bound: TensorType, axis: int | None) -> None:
    if axis is None:
        fits = bound.rank == 0
    else:
        fits = bound.rank == 1 and not differ(bound.shape[0], x.shape[check_axis(axis, x.rank)])
    if not fits:
        wanted = "one scale" if axis is None else f"a scale for each place on axis {axis}"
        raise OperandError(f"expected {wanted} of {x}, got {bound}")


def aligned(bound: Array, rank: int, axis: int | None) -> Array:
    return bound if axis is None else bound.reshape(-1, *[1] * (rank - 1 - axis))


def almost_half(dtype: DType) -> Array:
    """Adding a whole half would carry the largest number below a tie over it."""
    return np.asarray(np.nextafter(dtype.type(0.5), dtype.type(0)))


def rounded(x: Array, ties_to_even: bool) -> Array:
    """Round to an integer, with ties to even or else away from zero."""
    if ties_to_even:
        return np.asarray(np.rint(x))
    return np.asarray(np.trunc(x + np.copysign(almost_half(x.dtype), x)))


@frozen
class Quantize(Op):
    """round(x * (levels * (1 / bound))), held within `low` and `high`, plus the zero point.

    NaN counts as 0.
    """

    axis: int | None
    levels: int
    low: int
    high: int
    ties_to_even: bool  # or else away from zero
    zero_point: int = 0

    @property
    def dtype(self) -> DType:
        return np.dtype("int8" if self.high + self.zero_point < 1 << 7 else "int16")

    def infer(self, x: TensorType, bound: TensorType) -> TensorType:
        check_dtypes(x, bound, kinds="f")
        _check_bound(x, bound, self.axis)
        return TensorType(self.dtype, x.dims)

    def compute(self, x: Array, bound: Array) -> Array:
        scaled = x * aligned(self.factor(bound), x.ndim, self.axis)
        held = np.asarray(np.clip(np.nan_to_num(scaled), self.low, self.high), x.dtype)
        return np.asarray(rounded(held, self.ties_to_even) + self.zero_point).astype(self.dtype)

    def factor(self, bound: Array) -> Array:
        real = bound.dtype.type
        nudge = real(BOUND_NUDGE if self.ties_to_even else np.inf)
        inverse = real(1) / np.where(bound <= TINY_BOUND, bound + nudge, bound)
        return np.asarray(real(self.levels) * inverse)


@frozen
class Dequantize(Op):
    """(q - zero_point) * bound / levels, in the bound's dtype."""

    axis: int | None
    levels: float
    zero_point: int = 0

    folds_early: ClassVar[bool] = False  # an export keeps quantized weights as integers

    def infer(self, q: TensorType, bound: TensorType) -> TensorType:
        check_dtypes(q, kinds="iu")
        _check_bound(q, bound, self.axis)
        return TensorType(check_dtypes(bound, kinds="f"), q.dims)

    def compute(self, q: Array, bound: Array) -> Array:
        centered = q.astype(bound.dtype) - bound.dtype.type(self.zero_point)
        real = centered * aligned(bound, q.ndim, self.axis)
        return np.asarray(real / bound.dtype.type(self.levels))
