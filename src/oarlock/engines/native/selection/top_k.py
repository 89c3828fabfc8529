"""Top-k runs in NumPy, by a partition and then a sort of only the k elements."""

from __future__ import annotations

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.ops.reduction import TopK
from oarlock.core.types import Array

_WORTH_PARTITIONING = 8  # elements for each one that is kept


@frozen
class PartitionedTopK(TopK):
    @property
    def name(self) -> str:
        return "top_k"

    def compute(self, x: Array, k: Array) -> tuple[Array, Array]:
        rows, count = np.moveaxis(x, self.axis, -1), k.item()
        if not 0 < _WORTH_PARTITIONING * count <= rows.shape[-1]:
            return super().compute(x, k)
        place = rows.shape[-1] - count if self.largest else count - 1
        last = np.partition(rows, place)[..., place, None]
        is_kept = ~(rows < last if self.largest else rows > last)
        if (is_kept.sum(-1) != count).any():  # A tie or a NaN lies at the cut.
            return super().compute(x, k)
        places = np.nonzero(is_kept)[-1].reshape(*rows.shape[:-1], count)
        values, order = TopK(-1, self.largest).compute(np.take_along_axis(rows, places, -1), k)
        indices = np.take_along_axis(places, order, -1).astype(order.dtype)
        return np.moveaxis(values, -1, self.axis), np.moveaxis(indices, -1, self.axis)
