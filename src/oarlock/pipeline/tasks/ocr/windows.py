"""A line's CTC path, joined from the paths of overlapping windows."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.postprocessing.text import BestPath

STRIDE = 8  # pixels to a step in PP-OCR; windows that start on it agree on their steps


@dataclass(frozen=True)
class PlacedPath:
    """The best path through a part of a line. Places are in pixels at the model's height."""

    path: BestPath
    places: Array  # of its steps
    left: float
    right: float

    def steps(self, start: int, stop: int | None) -> PlacedPath:
        path = BestPath(*(values[start:stop] for values in self.path))
        return PlacedPath(path, self.places[start:stop], self.left, self.right)

    def stretched(self, right: float) -> PlacedPath:
        """Of a whole line."""
        return PlacedPath(self.path, self.places * (right / self.right), 0, right)


def joined(parts: list[PlacedPath]) -> PlacedPath:
    *path, places = map(np.concatenate, zip(*([*part.path, part.places] for part in parts)))
    return PlacedPath(BestPath(*path), places, parts[0].left, parts[-1].right)


def stitched(windows: list[PlacedPath]) -> PlacedPath:
    kept, start = [], 0
    for before, after in pairwise(windows):
        stop, next_start = _seam(before, after)
        kept.append(before.steps(start, stop))
        start = next_start
    return joined([*kept, windows[-1].steps(start, None)]) if kept else windows[0]


def _seam(before: PlacedPath, after: PlacedPath) -> tuple[int, int]:
    """The step of each window at which one takes over from the other.

    That is a character which both have in the same place, so none is lost or doubled.
    """
    middle, reach = (after.left + before.right) / 2, (before.right - after.left) / 3
    first, second = (
        [step for step in each.path.starts.tolist() if abs(each.places[step] - middle) < reach]
        for each in (before, after)
    )
    shared = [
        (2 * shift + abs(before.places[i] - middle), i, j)
        for i in first
        for j in second
        if before.path.classes[i] == after.path.classes[j]
        if (shift := abs(before.places[i] - after.places[j])) <= 1.5 * STRIDE
    ]
    if shared:
        return min(shared)[1:]
    # Otherwise the place that is farthest from any character.
    taken = np.sort([middle - reach, *before.places[first], *after.places[second], middle + reach])
    widest = np.argmax(np.diff(taken))
    place = taken[widest : widest + 2].mean()
    return int(np.searchsorted(before.places, place)), int(np.searchsorted(after.places, place))
