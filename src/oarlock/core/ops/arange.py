"""Evenly spaced numbers."""

from __future__ import annotations

import math

import numpy as np

from oarlock import limits
from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import Array, TensorType, check_dtypes
from oarlock.errors import OperandError


def range_count(start: Array, end: Array, step: Array) -> int:
    if step == 0:
        raise OperandError("a range cannot have step 0")
    if start.dtype.kind != "f":
        return max(0, -((start.item() - end.item()) // int(step)))
    with np.errstate(all="ignore"):
        steps = float((end - start) / step)
    if not math.isfinite(steps):
        raise OperandError(f"cannot count from {start} to {end} by {step}")
    return max(0, math.ceil(steps))


def accumulated(start: Array, step: Array, count: int) -> Array:
    steps = np.full(count, step)
    steps[:1] = start
    return np.cumsum(steps, dtype=steps.dtype)


@frozen
class Range(Op):
    """(start, end, step), all 0-D. Floats accumulate by repeated addition."""

    def infer(self, start: TensorType, end: TensorType, step: TensorType) -> TensorType:
        dtype = check_dtypes(start, end, step, kinds="if")
        if start.rank or end.rank or step.rank:
            raise OperandError(f"expected three 0-D bounds, got {[start, end, step]}")
        if start.constant is None or end.constant is None or step.constant is None:
            return TensorType(dtype, (None,))
        count = range_count(start.constant, end.constant, step.constant)
        limits.TENSOR_BYTES.check(count * dtype.itemsize, "a range")
        return TensorType(dtype, (count,))

    def compute(self, start: Array, end: Array, step: Array) -> Array:
        return accumulated(start, step, range_count(start, end, step))
