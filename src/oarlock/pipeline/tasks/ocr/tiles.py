"""A detector's probability map for an image of any size, in bounded memory.

The maps of overlapping tiles are stitched before any line is traced, so a seam cuts no line.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.preprocessing.resample import Size

STRIDE = 32  # detectors take multiples of this
_CONTEXT = 48  # pixels past a seam that a tile sees, but does not answer for
_WIDEST, _MOST_PIXELS = 1600, 1_200_000
_MOST_IN_FLOAT32 = 8_000_000  # pixels of a map


class _Span(NamedTuple):
    seen: slice
    kept: slice

    @property
    def kept_of_seen(self) -> slice:
        return slice(self.kept.start - self.seen.start, self.kept.stop - self.seen.start)


def stitched_map(image: Array, detect: Callable[[Array], Array], fixed: Size | None) -> Array:
    """`detect` gives a tile's map. With `fixed`, it takes only tiles of that size."""
    height, width = image.shape[:2]
    # Wide tiles, since a seam between two lines does less harm than one across them.
    columns = _spans(width, fixed[1] if fixed else _WIDEST)
    widest = max(span.seen.stop - span.seen.start for span in columns)
    rows = _spans(height, fixed[0] if fixed else _MOST_PIXELS // widest)
    is_huge = height * width > _MOST_IN_FLOAT32
    stitched = np.empty((height, width), np.float16 if is_huge else np.float32)
    for row in rows:
        for column in columns:
            tile = image[row.seen, column.seen]
            size = fixed or [math.ceil(side / STRIDE) * STRIDE for side in tile.shape[:2]]
            padding = [(0, wanted - side) for wanted, side in zip(size, tile.shape)]
            chances = detect(np.pad(tile, [*padding, (0, 0)], "edge"))
            kept = chances[row.kept_of_seen, column.kept_of_seen]
            # NumPy is ten times slower on numbers that underflow.
            stitched[row.kept, column.kept] = np.maximum(kept, 2**-14) if is_huge else kept
    return stitched


def _spans(length: int, most: int) -> list[_Span]:
    """The fewest equal spans that cover `length`."""
    context = min(_CONTEXT, most // 4)
    count = 1 if length <= most else math.ceil(length / (most - 2 * context))
    edges = [length * number // count for number in range(count + 1)]
    return [
        _Span(slice(max(start - context, 0), min(stop + context, length)), slice(start, stop))
        for start, stop in pairwise(edges)
    ]
