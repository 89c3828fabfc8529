"""Exact arithmetic on 8-bit integers. Each operand has its zero point subtracted first."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.core.ops.matmul import MatMul
from oarlock.core.ops.quantize import rounded
from oarlock.core.types import (
    FLOAT64,
    INT32,
    INT64,
    Array,
    DType,
    TensorType,
    broadcast,
    check_dtypes,
    differ,
)
from oarlock.errors import OperandError

# Up to this many terms, no sum of products of numbers within ±128 passes int32.
MOST_TERMS = 2**17 - 1


def _as_real(operand: TensorType, zero_point: int) -> TensorType:
    if operand.dtype not in (np.int8, np.uint8):
        raise OperandError(f"expected 8-bit integers, got {operand}")
    bounds = np.iinfo(operand.dtype)
    if not bounds.min <= zero_point <= bounds.max:
        raise OperandError(f"{operand.dtype} cannot hold the zero point {zero_point}")
    return TensorType(FLOAT64, operand.dims)


def _wrapped_sums(layer: Op, operands: Sequence[Array], zeros: Sequence[Array | int]) -> Array:
    """In int32, which wraps around. They are computed in float64, which holds every sum."""
    centered = (x.astype(FLOAT64) - zero for x, zero in zip(operands, zeros))
    return np.asarray(layer.compute(*centered)).astype(INT64).astype(INT32)


class _IntegerProduct(Op):
    zero_points: tuple[int, int]

    @property
    def real(self) -> Conv | ConvTranspose | MatMul:
        raise NotImplementedError

    def infer(self, left: TensorType, right: TensorType) -> TensorType:
        result = self.real.infer(*map(_as_real, (left, right), self.zero_points))
        return TensorType(INT32, result.dims)

    def compute(self, left: Array, right: Array) -> Array:
        return _wrapped_sums(self.real, (left, right), self.zero_points)

    def flops(self, operands: Sequence[TensorType], result: TensorType) -> int:
        return self.real.flops(operands, result)


@frozen
class IntegerConv(_IntegerProduct):
    """(x, weight), with the geometry of `conv`. The padding stands for 0."""

    conv: Conv | ConvTranspose
    zero_points: tuple[int, int] = (0, 0)

    @property
    def real(self) -> Conv | ConvTranspose:
        return self.conv


@frozen
class IntegerMatMul(_IntegerProduct):
    zero_points: tuple[int, int] = (0, 0)

    @property
    def real(self) -> MatMul:
        return MatMul()


@frozen
class CenteredProduct(Op):
    """(left, right, and the zero point of each) → int32.

    A zero point is a tensor that broadcasts against its operand, and is the same along the sum.
    """

    layer: Conv | MatMul

    def infer(self, left: TensorType, right: TensorType, *zeros: TensorType) -> TensorType:
        for operand, zero in zip((left, right), zeros):
            check_dtypes(operand, zero, kinds="iu")
            joint = broadcast(operand.shape, zero.shape)
            if len(joint) > operand.rank or any(map(differ, joint, operand.shape)):
                raise OperandError(f"the zero point {zero} does not suit {operand}")
        return TensorType(INT32, self.layer.infer(_as_real(left, 0), _as_real(right, 0)).dims)

    def compute(self, left: Array, right: Array, *zeros: Array) -> Array:
        return _wrapped_sums(self.layer, (left, right), zeros)

    def flops(self, operands: Sequence[TensorType], result: TensorType) -> int:
        return self.layer.flops(operands[:2], result)


@frozen
class Saturate(Op):
    """(x) → x clamped to `low` and `high`, rounded, plus the zero point. NaN counts as 0."""

    dtype: DType
    low: float
    high: float
    ties_to_even: bool  # or else away from zero
    zero_point: int = 0

    def infer(self, x: TensorType) -> TensorType:
        check_dtypes(x, kinds="f")
        return TensorType(self.dtype, x.dims)

    def compute(self, x: Array) -> Array:
        held = np.clip(x, x.dtype.type(self.low), x.dtype.type(self.high))
        whole = rounded(np.asarray(np.nan_to_num(held)), self.ties_to_even)
        return np.asarray(whole + self.zero_point).astype(self.dtype)
