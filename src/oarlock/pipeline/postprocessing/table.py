"""A table's structure as HTML, and the text in its cells."""

from __future__ import annotations

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from oarlock.core.types import Array
from oarlock.errors import ModelError
from oarlock.pipeline.joining import joined
from oarlock.pipeline.postprocessing import Decoded, LabelCountError, misfit, rounded, title_hint
from oarlock.pipeline.postprocessing.geometry import (
    box_areas,
    box_around,
    box_corners,
    shared_box_areas,
)
from oarlock.pipeline.postprocessing.table_grid import CELL_STARTS, WHOLE_CELL, grid_places
from oarlock.pipeline.preprocessing.steps import Frame

_MARKUP = re.compile(r'</?t(head|body|r|d)>|<td|>|<td></td>| (col|row)span="\d+"')
# What all the published models of 50 classes were trained with.
_USUAL_TOKENS = (
    *("<thead>", "</thead>", "<tbody>", "</tbody>", "<tr>", "</tr>", "<td>", "<td", ">", "</td>"),
    *(f' {axis}span="{count}"' for axis in ("col", "row") for count in range(2, 21)),
)
_WIDE_GAP = 0.4  # between two words, in heights of their line
MOST_TOKENS = 500  # the published models stop there, even in the middle of a row
CUT_SHORT = "the table has more cells than the table model can give"
USUAL_CLASSES = len(_USUAL_TOKENS) + 2  # with a start and an end


@dataclass(frozen=True)
class Table:
    labels: tuple[str, ...] | None = None  # the dictionary of tokens
    whole_cells: bool = True  # a plain cell is one token, not two
    # What a cell's corners are fractions of. Without a file to say, the corners show it.
    units: Literal["input", "image", "unknown"] = "unknown"

    def __call__(self, outputs: Sequence[Array], frame: Frame) -> Decoded:
        *others, scores = outputs
        if scores.dtype.kind != "f" or scores.ndim != 3 or len(scores) != 1 or len(others) > 1:
            raise misfit("a table model", "corners, then scores [1, steps, tokens]", outputs)
        if others and others[0].shape not in [(*scores.shape[:2], count) for count in (4, 8)]:
            raise misfit("a table model", "two or four corners for each step", outputs)
        vocabulary = self._vocabulary(scores.shape[2])
        best, end = scores[0].argmax(axis=1), len(vocabulary) + 1  # class 0 is the start
        length = next((i for i in range(1, len(best)) if best[i] == end), len(best))
        steps = [i for i in range(length) if 0 < best[i] < end]
        tokens = [vocabulary[best[i] - 1] for i in steps]
        starts = [step for step, token in zip(steps, tokens) if token in CELL_STARTS]
        corners = self._in_pixels(others[0][0, starts], frame) if others and starts else []
        return {
            **({"warning": CUT_SHORT} if len(tokens) >= MOST_TOKENS else {}),
            "html": _as_html(tokens),
            "score": rounded(scores[0, steps, best[steps]].mean() if steps else 0),
            "cells": [{"corners": cell} for cell in corners],
            "structure": tokens,
        }

    def _vocabulary(self, classes: int) -> list[str]:
        given = self.labels or _USUAL_TOKENS
        # A label file loses the space before an attribute.
        tokens = [f" {token}" if _MARKUP.fullmatch(f" {token}") else token for token in given]
        if self.whole_cells:
            tokens = [token for token in tokens if token != "<td>"]
            tokens += [] if WHOLE_CELL in tokens else [WHOLE_CELL]
        if len(tokens) + 2 != classes:
            hint = title_hint(tokens, classes - 2) if self.labels else "; give its own as `labels=`"
            raise LabelCountError(
                f"the table model has {classes} classes, so its dictionary must give "
                f"{classes - 2} tokens; got {len(tokens)}{hint}"
            )
        return tokens

    def _in_pixels(self, fractions: Array, frame: Frame) -> list[list[list[int]]]:
        if fractions.shape[1] == 4:
            fractions = np.array([box_corners(box) for box in fractions])
        fractions = fractions.reshape(-1, 4, 2)
        # Scaled by the long side alone, since the short one was rounded when it was resized.
        scale = frame.scale[int(np.argmax(frame.source))]
        corners = fractions * (np.array(frame.size[::-1]) / scale)
        in_padding = (corners.mean(axis=1) > frame.source[::-1]).any(axis=1).mean()
        if self.units == "image" or (self.units == "unknown" and in_padding > 0.1):
            corners = fractions * frame.source[::-1]
        return list(corners.astype(int).clip(0, frame.source[::-1]).tolist())


def with_text(table: Decoded, lines: Sequence[Decoded]) -> Decoded:
    """Put each line, in order, in the cell that fits it best. One that crosses cells is cut."""
    if not table["cells"] and set(table["structure"]) & set(CELL_STARTS):
        raise ModelError("the table model does not say where its cells are, so they get no text")
    boxes = np.array([box_around(cell["corners"]) for cell in table["cells"]])
    held: list[list[str]] = [[] for _ in boxes]
    lines = [part for line in lines for part in _cut_at_cells(line, boxes)] if held else lines
    doubtful = 0 if held else len(lines)
    for line in lines if held else ():
        box = box_around(line["corners"])
        best = _best_cell(boxes, box)
        held[best].append(line["text"])
        # SLANeXt is not trained to place its cells, so they may be anywhere and of any size.
        holds_it = shared_box_areas(box, boxes) >= box_areas(box) / 2
        doubtful += not holds_it[best] or int(holds_it.sum()) > 2
    texts = [joined(parts) for parts in held]
    cells = [
        {**cell, **place, "text": text}
        for cell, place, text in zip(table["cells"], grid_places(table["structure"]), texts)
    ]
    filled = {**table, "html": _as_html(table["structure"], texts), "cells": cells}
    if doubtful > len(lines) / 3:
        filled["warning"] = (
            f"{doubtful} of {len(lines)} lines lie outside the cells that the table model found, "
            "or in several, so text may be in the wrong cells. "
            "Crop the image to the table, or try another model"
        )
    return filled


def _cut_at_cells(line: Decoded, cells: Array) -> list[Decoded]:
    """A detector runs on across a narrow gap. Cells are too loose to cut at a mere space."""
    words = line.get("words", ())
    if len(words) < 2:
        return [line]
    boxes = np.array([box_around(word["corners"]) for word in words])
    owners = [_cell_under(cells, box) for box in boxes]
    gaps = np.maximum(boxes[1:, 0] - boxes[:-1, 2], boxes[:-1, 0] - boxes[1:, 2])
    gaps = gaps / max(np.median(boxes[:, 3] - boxes[:, 1]), 1)
    is_figure = [not any(map(str.isalpha, word["text"])) for word in words]
    firsts = [
        number
        for number, gap in enumerate(gaps, 1)
        if None not in (pair := owners[number - 1 : number + 1]) and pair[0] != pair[1]
        if gap > _WIDE_GAP or (is_figure[number - 1] and is_figure[number])
    ]
    starts, searched = [], 0
    for word in words:
        starts.append(line["text"].find(word["text"], searched))
        searched = starts[-1] + len(word["text"])
    if not firsts or -1 in starts:
        return [line]
    starts = [0, *starts[1:], len(line["text"])]
    return [
        {
            "text": line["text"][starts[first] : starts[stop]].strip(),
            "corners": box_corners(box_around(boxes[first:stop].reshape(-1, 2))),
        }
        for first, stop in pairwise([0, *firsts, len(words)])
    ]


def _cell_under(cells: Array, word: Array) -> int | None:
    shared = shared_box_areas(word, cells)
    return int(shared.argmax()) if shared.max() > box_areas(word) / 3 else None


def _best_cell(cells: Array, line: Array) -> int:
    """The one that overlaps it most, and of those the nearest."""
    shared = shared_box_areas(line, cells)
    overlaps = shared / np.maximum(box_areas(cells) + box_areas(line) - shared, 1)
    corner_gaps = abs(cells - line).reshape(-1, 2, 2).sum(axis=2)
    return int(np.lexsort((corner_gaps.sum(axis=1) + corner_gaps.min(axis=1), -overlaps))[0])


def _as_html(tokens: Sequence[str], texts: Sequence[str] = ()) -> str:
    """Only a table's own tags are markup, even if the model's tokens make no valid table."""
    pieces, waiting, in_tag = [], iter(texts), False
    for token in tokens:
        before, text, after = token, "", ""
        if not _MARKUP.fullmatch(token):
            before, text = "", token
        elif token.endswith("</td>"):
            before, text, after = token.removesuffix("</td>"), next(waiting, ""), "</td>"
        if before:
            in_tag = before == "<td" or (in_tag and not before.endswith(">"))
        if text and in_tag:
            before += ">"
        in_tag &= not (text or after)
        pieces += [before, html.escape(text, quote=False), after]
    return f"<html><body><table>{''.join(pieces)}</table></body></html>"
