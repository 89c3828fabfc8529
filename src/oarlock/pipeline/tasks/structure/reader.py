"""From a page to its lines and its blocks, with the models for layout, tables and formulas."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from oarlock.core.types import Array
from oarlock.pipeline.inputs.page import Page
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.geometry import crop
from oarlock.pipeline.tasks.ocr.reader import ReadText
from oarlock.pipeline.tasks.orientation import turned, turned_back
from oarlock.pipeline.tasks.stages import Predictors, Stage
from oarlock.pipeline.tasks.structure.arrangement import Arrangement
from oarlock.pipeline.tasks.structure.regions import find_regions
from oarlock.pipeline.tasks.structure.tables import read_cells
from oarlock.pipeline.tasks.structure.tabular import tabular_regions, with_missed_tables


@dataclass(frozen=True)
class ReadBlocks:
    reader: ReadText
    words: bool = False  # whether they were asked for. Tables need them anyway
    layout: Stage | None = None
    tables: Stage | None = None
    formulas: Stage | None = None

    def __call__(self, predictors: Predictors, page: Page) -> Decoded:
        record = self.reader(predictors, page)
        upright, lines = _upright(page, record)
        arrangement = Arrangement(lines)
        objects = predictors.predict(self.layout, upright)["objects"] if self.layout else []
        regions = find_regions(objects, arrangement.boxes, len(upright))
        is_ordered = objects and "order" in objects[0] and self.reader.order == "auto"
        if self.tables and not self.layout:
            regions = tabular_regions(arrangement, *upright.shape[1::-1])
        elif self.tables and not is_ordered:
            regions = with_missed_tables(arrangement, regions)
        if is_ordered:
            groups = arrangement.in_models_order(regions)
        else:
            groups = arrangement.in_lines_order(regions, self.reader.order)
        blocks = arrangement.blocks(groups, has_headings=self.layout is not None)
        for block in blocks:
            if block["type"] == "table" and block["lines"] and self.tables:
                held = [lines[number] for number in block["lines"]]
                model = partial(predictors.predict, self.tables)
                block |= _cells_of(read_cells(model, upright, block["box"], held))
            elif block["type"] == "formula" and self.formulas:
                block |= predictors.predict(self.formulas, crop(upright, block["box"]))
        return _with_blocks(record, blocks, upright, self.words)


@dataclass(frozen=True)
class ReadTable:
    """Takes the whole image for a table, and fills its cells with the lines that are read."""

    table: Stage
    reader: ReadText
    words: bool = False
    blocks: bool = False

    def __call__(self, predictors: Predictors, page: Page) -> Decoded:
        record = self.reader(predictors, page)
        upright, lines = _upright(page, record)
        box = [0, 0, *upright.shape[1::-1]]
        table = read_cells(partial(predictors.predict, self.table), upright, box, lines)
        turns = record.get("angle", 0) // 90
        placed = turned_back(table, upright, turns) if turns else table
        if not self.blocks:
            return placed | record | {"lines": _shown(record["lines"], self.words)}
        block = {
            "type": "table",
            "box": box,
            "text": record["text"],
            "lines": list(range(len(lines))),
            "cells": table["cells"],
        }
        return placed | _with_blocks(record, [block], upright, self.words)


def _upright(page: Page, record: Decoded) -> tuple[Array, list[Decoded]]:
    if not (turns := record.get("angle", 0) // 90):
        return page.rgb, record["lines"]
    return turned(page.rgb, turns), turned_back(record, page.rgb, 4 - turns)["lines"]


def _cells_of(table: Decoded) -> Decoded:
    # Rows of text are better than cells that hold the wrong text.
    if "warning" in table:
        return {"warning": "the table model's cells do not fit a table's text, so it has none"}
    # The model may take the last rule for one more row.
    rows = max(
        (each["row"] + each["rowspan"] for each in table["cells"] if each["text"]), default=0
    )
    return {"cells": [cell for cell in table["cells"] if cell["row"] < rows]}


def _with_blocks(record: Decoded, blocks: list[Decoded], upright: Array, words: bool) -> Decoded:
    """The lines and the text take the order of the blocks, which were found on `upright`."""
    lines: list[Decoded] = []
    warnings = [record["warning"]] if "warning" in record else []
    for block in blocks:
        start = len(lines)
        lines += [record["lines"][number] for number in block["lines"]]
        block["lines"] = list(range(start, len(lines)))
        warnings += [block.pop("warning")] if "warning" in block else []
    placed = turned_back({"blocks": blocks}, upright, record.get("angle", 0) // 90)["blocks"]
    text = "\n".join(line["text"] for line in lines)
    record = record | {"text": text, "lines": _shown(lines, words), "blocks": placed}
    return record | {"warning": "; ".join(dict.fromkeys(warnings))} if warnings else record


def _shown(lines: list[Decoded], words: bool) -> list[Decoded]:
    return lines if words else [{k: v for k, v in each.items() if k != "words"} for each in lines]
