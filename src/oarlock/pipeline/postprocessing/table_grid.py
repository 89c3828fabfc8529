"""The rows and columns that a table's cells take up."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from oarlock.pipeline.postprocessing import Decoded

WHOLE_CELL = "<td></td>"
CELL_STARTS = ("<td>", "<td", WHOLE_CELL)
_SPAN = re.compile(r' (colspan|rowspan)="(\d{1,3})"')


def grid_places(tokens: Sequence[str]) -> list[dict[str, int]]:
    """For each cell, as a browser lays it out: `row` and `column` from 0, and its two spans."""
    rows: list[list[dict[str, int]]] = []
    is_open = False
    for token in tokens:
        if token == "<tr>" or (token in CELL_STARTS and not is_open):
            rows.append([])
        is_open = token in ("<tr>", *CELL_STARTS) or (is_open and token != "</tr>")
        if token in CELL_STARTS:
            rows[-1].append({"row": len(rows) - 1, "column": 0, "rowspan": 1, "colspan": 1})
        elif (span := _SPAN.fullmatch(token)) and rows and rows[-1]:
            rows[-1][-1][span[1]] = max(int(span[2]), 1)
    taken_until: dict[int, int] = {}  # by column, the first row that is free
    for number, row in enumerate(rows):
        column = 0
        for place in row:
            while taken_until.get(column, 0) > number:
                column += 1
            place |= {"column": column, "rowspan": min(place["rowspan"], len(rows) - number)}
            spanned = range(column, column := column + place["colspan"])
            taken_until |= dict.fromkeys(spanned, number + place["rowspan"])
    return [place for row in rows for place in row]


def text_grid(cells: Sequence[Decoded]) -> list[list[str]]:
    """Rows of equal length. A cell that spans several places has its text in the first."""
    width = max(cell["column"] + cell["colspan"] for cell in cells)
    grid = [[""] * width for _ in range(max(cell["row"] + cell["rowspan"] for cell in cells))]
    for cell in cells:
        grid[cell["row"]][cell["column"]] = cell["text"]
    return grid


def html_rows(cells: Sequence[Decoded], escape: Callable[[str], str]) -> list[str]:
    """A `<tr>` for each row. `escape` makes markup of a cell's text."""
    rows = [""] * max((cell["row"] + cell["rowspan"] for cell in cells), default=0)
    for cell in cells:
        spans = "".join(f' {key}="{cell[key]}"' for key in ("rowspan", "colspan") if cell[key] > 1)
        rows[cell["row"]] += f"<td{spans}>{escape(cell['text'])}</td>"
    return [f"<tr>{row}</tr>" for row in rows]
