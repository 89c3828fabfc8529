"""Unpack the filter of Lite's `sparse_conv2d`, a pruned 1x1 convolution.

The filter is a run of entries for each output channel, or for each pair of them. An entry has a
weight for each channel of its run, and a jump: how many bytes further the next entry's input
channel lies. A run's last jump instead leads from the filter's first entry to the next run's.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from oarlock import limits
from oarlock.core.types import INT64, Array
from oarlock.errors import ModelError

_ALIGNMENT = 4  # entries; runs of single float weights start at its multiples


class SparseFilter(NamedTuple):
    weights: Array  # [output channels, offsets]
    offsets: Array  # of each column's input channel, in elements from the first entry's
    rise: int  # the sign of a jump within a run, or 0 if no run has one

    def plane_sizes(self, first: int, channels: int | None) -> list[int]:
        """Each size of an input channel, in elements, that the offsets could be counted in.

        The converter multiplies the declared height and width, so it is 1 where both are dynamic
        (-1), and negative where one is.
        """
        common = int(np.gcd.reduce(self.offsets))
        if not common:
            return [1]
        small = [n for n in range(1, math.isqrt(common) + 1) if common % n == 0]
        divisors = sorted({*small, *(common // n for n in small)})
        ends = self.offsets[[0, -1]]

        def fits(size: int) -> bool:
            lowest, highest = sorted(first + ends // size)
            return size * self.rise >= 0 and lowest >= 0 and highest < (channels or math.inf)

        return [size for n in divisors for size in (n, -n) if fits(size)]


def unpack(values: Array, ends: Array, jumps: Array, in_pairs: bool) -> SparseFilter:
    """`ends` is as long as there are output channels, and begins with where each run ends."""
    if {values.ndim, ends.ndim, jumps.ndim} != {1} or {ends.dtype.kind, jumps.dtype.kind} != {"i"}:
        raise ModelError("the packed filter is not three vectors: weights, then two of integers")
    heights = [2] * (len(ends) // 2) + [1] * (len(ends) % 2) if in_pairs else [1] * len(ends)
    alignment = _ALIGNMENT if values.dtype.kind == "f" and not in_pairs else 1
    runs: list[tuple[Array, Array]] = []
    entry = taken = offset = rise = 0
    for height, end in zip(heights, ends.tolist()):
        count = end - entry
        if count < 0 or end > len(jumps) or taken + count * height > len(values):
            raise ModelError("the packed filter is damaged: a run lies outside it")
        steps = jumps[entry:end].astype(INT64)
        block = values[taken : taken + count * height].reshape(count, height).T
        runs.append((offset + np.cumsum(steps) - steps, block))
        offset = int(steps[-1]) if count else offset
        rise = int(np.sign(steps[0])) if count > 1 else rise
        padding = -end % alignment
        entry, taken = end + padding, taken + count * height + padding
    return _joined(runs, values, rise)


def _joined(runs: list[tuple[Array, Array]], values: Array, rise: int) -> SparseFilter:
    columns = np.unique(np.concatenate([np.zeros(1, INT64), *(offsets for offsets, _ in runs)]))
    if (columns % values.itemsize).any():
        raise ModelError("the packed filter is damaged: a jump ends inside an element")
    rows = sum(len(block) for _, block in runs)
    limits.check_tensor(rows * len(columns) * values.itemsize, "the unpacked filter")
    weights, row = np.zeros((rows, len(columns)), values.dtype), 0
    for offsets, block in runs:
        if (np.diff(offsets) * rise <= 0).any():
            raise ModelError("the packed filter is damaged: a run's channels are out of order")
        weights[row : row + len(block), np.searchsorted(columns, offsets)] = block
        row += len(block)
    return SparseFilter(weights, columns // values.itemsize, rise)
