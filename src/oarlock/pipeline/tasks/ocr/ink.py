"""Where a page has marks that could be small print, whether or not the detector has seen them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.extras import require_opencv

_PURPOSE = "finding lines of text"
_CELL = 8  # pixels
_CONTRAST = 32  # levels, between pixels that are two apart
_EDGE_SHARE = 0.12  # of a cell's pixels, across and down alike
_RULE = 41  # pixels; a straight edge this long is no part of small print
_FEWEST_CELLS = 3  # fewer are a speck
_STRIP = 1024  # rows at a time, to bound memory


class Area(NamedTuple):
    """A rectangle in pixels, without its right and bottom edges."""

    left: int
    top: int
    right: int
    bottom: int

    def holds(self, point: Array) -> bool:
        return bool(self.left <= point[0] < self.right and self.top <= point[1] < self.bottom)

    def of(self, image: Array) -> Array:
        return image[self.top : self.bottom, self.left : self.right]

    def grown(self, margin: int, image: Array) -> Area:
        height, width = image.shape[:2]
        left, top = max(self.left - margin, 0), max(self.top - margin, 0)
        return Area(left, top, min(self.right + margin, width), min(self.bottom + margin, height))


def _in_cells(area: Area) -> Area:
    return Area(area.left // _CELL, area.top // _CELL, *(-(-n // _CELL) for n in area[2:]))


class Ink:
    """A grid over the page. A cell is set if it has sharp edges in both directions."""

    def __init__(self, rgb: Array) -> None:
        self._cv2 = require_opencv(_PURPOSE)
        strips = (rgb[top : top + _STRIP] for top in range(0, len(rgb), _STRIP))
        self._cells = np.vstack([self._cells_of(strip) for strip in strips])

    def _cells_of(self, rgb: Array) -> Array:
        cv2 = self._cv2
        gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        below, right = (-side % _CELL + 2 for side in gray.shape)
        gray = cv2.copyMakeBorder(gray, 0, below, 0, right, cv2.BORDER_REPLICATE)
        shares = []
        for shifted, rule in ((gray[:-2, 2:], (_RULE, 1)), (gray[2:, :-2], (1, _RULE))):
            steps = cv2.absdiff(gray[:-2, :-2], shifted)
            _, edges = cv2.threshold(steps, _CONTRAST, 255, cv2.THRESH_BINARY)
            edges = cv2.morphologyEx(
                edges, cv2.MORPH_TOPHAT, np.ones(rule, np.uint8), borderValue=0
            )
            shares.append(cv2.resize(edges, None, None, 1 / _CELL, 1 / _CELL, cv2.INTER_AREA))
        return np.asarray(np.minimum(*shares) > 255 * _EDGE_SHARE).astype(np.uint8)

    def erase(self, outlines: Iterable[Array]) -> None:
        """Marks these outlines as accounted for."""
        for outline in outlines:
            cells = (outline // _CELL).astype(np.int32)
            self._cv2.fillConvexPoly(self._cells, cells, 0)
            self._cv2.polylines(self._cells, [cells], True, 0, 2)

    def erase_all(self, area: Area) -> None:
        _in_cells(area).of(self._cells)[:] = 0

    def share_of(self, area: Area) -> float:
        return float(_in_cells(area).of(self._cells).mean())

    def areas(self, within: Area, outlines: Iterable[Array], gap: float) -> list[Area]:
        """Disjoint areas around the ink and these outlines. Parts nearer than `gap` share one."""
        cv2 = self._cv2
        grid = _in_cells(within)
        _, parts, stats, _ = cv2.connectedComponentsWithStats(grid.of(self._cells))
        is_kept = stats[:, cv2.CC_STAT_AREA] >= _FEWEST_CELLS
        is_kept[0] = False  # the background
        marked = is_kept[parts].astype(np.uint8)
        for outline in outlines:
            cv2.fillConvexPoly(marked, (outline // _CELL - grid[:2]).astype(np.int32), 1)
        reach = 2 * round(gap / _CELL / 2) + 1
        joined = cv2.dilate(marked, np.ones((reach, reach), np.uint8))
        areas = []
        for box in self._disjoint_boxes(joined):
            x, y, width, height = cv2.boundingRect(box.of(marked))
            left, top = grid.left + box.left + x, grid.top + box.top + y
            areas.append(Area(*(n * _CELL for n in (left, top, left + width, top + height))))
        return areas

    def _disjoint_boxes(self, marked: Array) -> list[Area]:
        while True:
            _, _, stats, _ = self._cv2.connectedComponentsWithStats(marked)
            boxes = [Area(x, y, x + w, y + h) for x, y, w, h, _ in stats[1:].tolist()]
            if (stats[1:, 2] * stats[1:, 3] == stats[1:, 4]).all():
                return boxes
            for box in boxes:
                box.of(marked)[:] = 1
