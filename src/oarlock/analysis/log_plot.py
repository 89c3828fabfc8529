"""The geometry of a plot with a column for each layer, on a logarithmic scale."""

from __future__ import annotations

import math
from collections.abc import Iterable

_MARGIN = 28  # above and below
_LARGEST_DECADE = 308  # of float64


class LogPlot:
    width, height, left, right = 1100, 250, 56, 1084

    def __init__(self, columns: int, values: Iterable[float | None], most_decades: int) -> None:
        positive = [value for value in values if value] or [1]
        self._top = math.floor(math.log10(max(positive))) + 1
        self._floor = max(math.floor(math.log10(min(positive))), self._top - most_decades)
        self.pitch = (self.right - self.left) / max(columns, 1)
        decades = range(self._floor, min(self._top, _LARGEST_DECADE) + 1)
        self.grid = [(decade, self.y(10.0**decade)) for decade in decades]
        step = 10 ** len(str(columns // 20)) if columns > 20 else 1
        self.ticks = range(step, columns + 1, step)

    def x(self, column: int) -> float:
        return round(self.left + self.pitch * (column + 0.5), 1)

    def y(self, value: float | None) -> float:
        """0 lies on the floor, and None above the top."""
        if value is None:
            return _MARGIN / 2
        decade = max(math.log10(value), self._floor) if value else self._floor
        depth = (self._top - decade) / (self._top - self._floor)
        return round(_MARGIN + (self.height - 2 * _MARGIN) * depth, 1)
