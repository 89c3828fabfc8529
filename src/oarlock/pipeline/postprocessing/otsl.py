"""A table's cells from OTSL, which has a tag for each place in the grid.

`<fcel>` and `<ecel>` begin a filled and an empty cell, and `<nl>` ends a row. `<lcel>`, `<ucel>`
and `<xcel>` belong to the cell on the left, above, or both.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import product, takewhile
from statistics import median_low

from oarlock.pipeline.postprocessing import Decoded

_TAG = re.compile("<([felux])cel>")
_Place = tuple[str, str]  # a tag's first letter, and the text after it


def otsl_cells(otsl: str) -> list[Decoded]:
    """They fill a whole grid and keep all of the text, however ragged the rows are."""
    rows = [row for line in otsl.split("<nl>") if (row := _places(line))]
    if not rows:
        return []
    filled = (n + 1 for row in rows for n, (tag, _) in enumerate(row) if tag == "f")
    width = max([median_low(map(len, rows)), *filled])
    grid = {
        (y, x): row[x] if x < len(row) else ("e", "")
        for y, row in enumerate(rows)
        for x in range(width)
    }

    def run(places: Iterable[tuple[int, int]], tags: str) -> int:
        return 1 + len(list(takewhile(lambda at: at in grid and grid[at][0] in tags, places)))

    cells = []
    for y, x in list(grid):
        if (y, x) not in grid:  # An earlier cell spans it.
            continue
        across = run(((y, n) for n in range(x + 1, width)), "lx")
        down = run(((n, x) for n in range(y + 1, len(rows))), "ux")
        spanned = list(product(range(y, y + down), range(x, x + across)))
        if not all(at in grid and grid[at][0] in "lux" for at in spanned[1:]):
            down, spanned = 1, spanned[:across]
        text = grid[y, x][1]
        cells.append({"row": y, "column": x, "rowspan": down, "colspan": across, "text": text})
        for at in spanned:
            del grid[at]
    return cells


def _places(line: str) -> list[_Place]:
    before, *parts = map(str.strip, _TAG.split(line))
    places = [("f", before)] * bool(before) + list(zip(parts[::2], parts[1::2]))
    return [("f" if text else tag, text) for tag, text in places]
