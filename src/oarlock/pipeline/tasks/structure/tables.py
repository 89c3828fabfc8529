"""A table's cells and their text, from a model that needs the table level and not too long."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.extras import require_opencv
from oarlock.pipeline.postprocessing import Decoded, rounded
from oarlock.pipeline.postprocessing.geometry import box_around, box_corners, crop
from oarlock.pipeline.postprocessing.table import CUT_SHORT, MOST_TOKENS, with_text
from oarlock.pipeline.postprocessing.table_grid import grid_places
from oarlock.pipeline.tasks.ocr.skew import leveled

_DRIFT = 0.4  # of a row from end to end, in heights of a line, from which a table is leveled
_FEWEST_LINES = 6  # that show a slant
_SECTIONS = ("<thead>", "</thead>", "<tbody>", "</tbody>")

TableModel = Callable[[Array], Decoded]


def read_cells(
    model: TableModel, rgb: Array, box: Sequence[int], lines: Sequence[Decoded]
) -> Decoded:
    """The table in `box`, whose text is `lines`."""
    pixels, matrix = _leveled(rgb, box, lines)
    moved = [_moved(line, matrix) for line in lines]
    table = with_text(_structure(model, pixels, moved), moved)
    cells = [_moved(cell, np.linalg.inv(matrix)) for cell in table["cells"]]
    for cell in cells:
        cell["corners"] = np.rint(cell["corners"]).clip(0, rgb.shape[1::-1]).astype(int).tolist()
    return table | {"cells": cells}


def _leveled(rgb: Array, box: Sequence[int], lines: Sequence[Decoded]) -> tuple[Array, Array]:
    """The table's pixels, and the matrix that takes the image's (x, y, 1) to them."""
    corners = np.array([line["corners"] for line in lines], float).reshape(-1, 4, 2)
    # A region may cut through its outermost lines.
    left, top, right, bottom = box_around([*box_corners(box), *corners.reshape(-1, 2)]).clip(0)
    pixels = crop(rgb, [int(left), int(top), int(right), int(bottom)])
    matrix = np.array([[1.0, 0, -int(left)], [0, 1, -int(top)], [0, 0, 1]])
    if len(lines) < _FEWEST_LINES:
        return pixels, matrix
    before = corners @ (1, 1j)
    after = leveled(before).ravel()
    points = np.column_stack([corners.reshape(-1, 2), np.ones(len(after))])
    turn = np.linalg.lstsq(points, np.column_stack([after.real, after.imag]), rcond=None)[0].T
    height = np.median(abs(before[:, 3] - before[:, 0]))
    if abs(turn[1, 0]) * np.ptp(after.real) <= _DRIFT * height:
        return pixels, matrix
    start = np.array([after.real.min(), after.imag.min()]) - height / 2
    size = np.array([after.real.max(), after.imag.max()]) + height / 2 - start
    turn[:, 2] -= start
    cv2 = require_opencv("leveling a table")
    flat = cv2.warpAffine(rgb, turn, size.astype(int).tolist(), borderMode=cv2.BORDER_REPLICATE)
    return flat, np.vstack([turn, (0, 0, 1)])


def _moved(found: Decoded, matrix: Array) -> Decoded:
    corners = np.asarray(found["corners"]) @ matrix[:2, :2].T + matrix[:2, 2]
    words = {"words": [_moved(word, matrix) for word in found["words"]]} if "words" in found else {}
    return found | {"corners": corners} | words


def _structure(model: TableModel, pixels: Array, lines: Sequence[Decoded]) -> Decoded:
    """A table that is too long for the model is read in halves."""
    table = model(pixels)
    if len(table["structure"]) < MOST_TOKENS:
        return table
    cut = _blank_row(lines, len(pixels))
    if cut is not None:
        down = np.array([[1.0, 0, 0], [0, 1, cut], [0, 0, 1]])
        above = [line for line in lines if line["corners"][:, 1].mean() < cut]
        below = [_moved(e, np.linalg.inv(down)) for e in lines if e["corners"][:, 1].mean() >= cut]
        upper, lower = (
            _structure(model, pixels[:cut], above),
            _structure(model, pixels[cut:], below),
        )
        if _width(upper) == _width(lower) and "warning" not in upper | lower:
            is_closed = upper["structure"][-1:] == ["</tbody>"]
            rows = [token for token in lower["structure"] if token not in _SECTIONS]
            place = len(upper["structure"]) - is_closed
            return {
                "score": rounded((upper["score"] + lower["score"]) / 2),
                "cells": upper["cells"] + [_moved(cell, down) for cell in lower["cells"]],
                "structure": [*upper["structure"][:place], *rows, *upper["structure"][place:]],
            }
    return table | {"warning": CUT_SHORT}


def _blank_row(lines: Sequence[Decoded], height: int) -> int | None:
    """The widest gap between two rows of text, in the middle half of the table."""
    middles = sorted(float(line["corners"][:, 1].mean()) for line in lines)
    gaps = [(b - a, int(a + b) // 2) for a, b in pairwise(middles)]
    gaps = [(gap, y) for gap, y in gaps if height / 4 < y < 3 * height / 4 and gap > 2]
    if not gaps:
        return None
    return min(
        (y for gap, y in gaps if gap > 0.8 * max(gaps)[0]), key=lambda y: abs(2 * y - height)
    )


def _width(table: Decoded) -> int:
    return max(
        (each["column"] + each["colspan"] for each in grid_places(table["structure"])), default=0
    )
