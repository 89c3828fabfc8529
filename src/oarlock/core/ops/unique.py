"""Distinct rows."""

from __future__ import annotations

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import INT64, Array, TensorType, check_axis, check_dtypes


@frozen
class Unique(Op):
    """(x) → where each distinct row first occurs, which of them each row is, and their counts.

    Rows lie along the first axis, and the distinct ones come in ascending order.
    """

    def infer(self, x: TensorType) -> tuple[TensorType, ...]:
        check_axis(0, x.rank)
        check_dtypes(x, kinds="iuf")
        return tuple(TensorType(INT64, (size,)) for size in (None, x.shape[0], None))

    def compute(self, x: Array) -> tuple[Array, ...]:
        _, *found = np.unique(x, True, True, True, axis=0 if x.ndim > 1 else None)
        return tuple(numbers.ravel().astype(INT64) for numbers in found)
