"""What a table model is shown: a level table, and a long one in parts."""

import numpy as np
import pytest

from oarlock.pipeline.postprocessing.table import Table
from oarlock.pipeline.postprocessing.table_grid import text_grid
from oarlock.pipeline.preprocessing.steps import Frame
from oarlock.pipeline.tasks.ocr.lines import DetectedLine, without_repeated_rows
from oarlock.pipeline.tasks.structure.tables import read_cells
from pipeline.families import cv2
from pipeline.typed import corners


def runs(flags):
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()


def model(pixels):
    """Parts rows and columns at blanks that run right across, and stops after 500 tokens."""
    ink = pixels[..., 0] < 128
    rows, columns = runs(ink.any(axis=1)), runs(ink.any(axis=0))
    tokens = (["<tr>", *["<td></td>"] * len(columns), "</tr>"] * len(rows))[:500]
    cells = [{"corners": corners(x, y, X, Y)} for y, Y in rows for x, X in columns]
    return {"structure": tokens, "score": 1, "cells": cells[: tokens.count("<td></td>")]}


@pytest.mark.parametrize(("rows", "degrees"), [(6, 0), (6, 3), (6, -2), (120, 0)])
def test_each_text_is_in_its_own_cell(rows, degrees):
    image, lines = np.full((24 * rows + 200, 900, 3), 255, np.uint8), []
    for row, column in np.ndindex(rows, 8):
        x, y = 50 + 100 * column, 100 + 24 * row
        points = (
            np.array(corners(x, y, x + 70, y + 16)) @ (1, 1j) * np.exp(1j * np.radians(degrees))
        )
        place = np.column_stack([points.real, points.imag]).round().astype(np.int32)
        cv2.fillPoly(image, [place], (0, 0, 0))
        lines.append({"text": f"{row}.{column}", "corners": place.tolist()})
    table = read_cells(model, image, [0, 0, 900, len(image)], lines)
    assert text_grid(table["cells"]) == [[f"{r}.{c}" for c in range(8)] for r in range(rows)]
    assert np.abs(np.subtract(table["cells"][-1]["corners"], lines[-1]["corners"])).max() < 5
    assert "warning" not in table


def test_a_table_that_stays_too_long_brings_a_warning():
    image = np.full((20, 2400, 3), 255, np.uint8)
    image[5:15, ::4] = 0
    lines = [{"text": "a", "corners": corners(0, 5, 1, 15)}]
    assert "more cells" in read_cells(model, image, [0, 0, 2400, 20], lines)["warning"]


def test_a_digit_that_is_also_a_row_of_a_tall_box_is_read_once():
    first, second, again = (
        DetectedLine({"corners": corners(*box)})
        for box in [(10, 10, 16, 19), (10, 22, 16, 31), (9, 24, 18, 30)]
    )
    assert without_repeated_rows([[first, second], [again]]) == [first, again]


def test_a_table_that_the_model_cuts_short_gets_a_warning():
    frame, scores = Frame(np.zeros((2, 2, 3)), (2, 2), (2, 2)), np.zeros((1, 501, 4), np.float32)
    scores[..., 1] = 1
    table = Table(("<tr>", "<td></td>"))
    assert "more cells" in table([scores], frame)["warning"]
    scores[0, 499, 3] = 2  # the end
    assert "warning" not in table([scores], frame)
