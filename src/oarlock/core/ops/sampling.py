"""Sampling an image at arbitrary coordinates."""

from __future__ import annotations

import itertools
import math
from typing import Literal

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.ops.resize import cubic_kernel
from oarlock.core.types import Array, TensorType, check_dtypes, differ
from oarlock.errors import OperandError


@frozen
class GridSample(Op):
    """(x [n, channels, *space], grid [n, *places, axes]) → [n, channels, *places].

    The grid lists the last axis first, and spans x from -1 to 1. "nearest" rounds ties to even,
    and "nearest_away" away from zero.
    """

    mode: Literal["linear", "nearest", "nearest_away", "cubic"]
    padding: Literal["zeros", "border", "reflection"]
    align_corners: bool
    in_pixels: bool = False  # the grid counts pixels from 0 instead

    def infer(self, x: TensorType, grid: TensorType) -> TensorType:
        if (
            not 2 < x.rank == grid.rank
            or differ(grid.shape[-1], x.rank - 2)
            or differ(grid.shape[0], x.shape[0])
            or 0 in x.shape[2:]
        ):
            raise OperandError(f"cannot sample {x} with the grid {grid}")
        return TensorType(check_dtypes(x, grid, kinds="f"), (*x.shape[:2], *grid.shape[1:-1]))

    def compute(self, x: Array, grid: Array) -> Array:
        batch, channels, *space = x.shape
        # A rim of zeros serves every place outside, and NHWC makes each read one row.
        rimmed = np.zeros((batch, *(size + 2 for size in space), channels), x.dtype)
        rimmed[(slice(None), *[slice(1, -1)] * len(space))] = np.moveaxis(x, 1, -1)
        rows = rimmed.reshape(math.prod(rimmed.shape[:-1]), channels)
        axes = [self._taps(grid[..., -1 - axis], size) for axis, size in enumerate(space)]
        y = np.zeros((*grid.shape[:-1], channels), x.dtype)
        for corner in itertools.product(*axes):
            row = np.arange(batch).reshape(-1, *[1] * len(space))
            for (index, _), size in zip(corner, space):
                row = row * (size + 2) + index
            seen = rows.take(row, 0)
            seen *= np.asarray(math.prod(weight for _, weight in corner))[..., None]
            y += seen
        return np.moveaxis(y, -1, 1)

    def _taps(self, coordinates: Array, size: int) -> list[tuple[Array, Array]]:
        """Indices into one rimmed axis, with their weights."""
        span, margin = (size - 1, 0.0) if self.align_corners else (size, 0.5)
        places = coordinates if self.in_pixels else (coordinates + 1) * (span / 2) - margin

        def held(places: Array) -> Array:
            if self.padding == "reflection" and span:
                folded = np.abs(places + margin) % (2 * span)
                places = np.minimum(folded, 2 * span - folded) - margin
            return places.clip(-1, size) if self.padding == "zeros" else places.clip(0, size - 1)

        places = places if self.mode == "cubic" else held(places)
        if self.mode == "cubic":  # Here the padding applies to each of the four pixels.
            pixels = [np.floor(places) + offset for offset in (-1, 0, 1, 2)]
            taps = [(held(at), cubic_kernel(np.abs(at - places))) for at in pixels]
        elif self.mode == "linear":
            below = np.floor(places)
            taps = [(below, below + 1 - places), (below + 1, places - below)]
        else:
            away = np.copysign(np.floor(np.abs(places) + 0.5), places)
            taps = [(np.rint(places) if self.mode == "nearest" else away, np.ones_like(places))]
        return [((index + 1).astype(np.intp).clip(0, size + 1), weight) for index, weight in taps]
