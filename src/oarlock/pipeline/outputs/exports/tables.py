"""Tables as CSV, with an empty row between two."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator

from oarlock.pipeline.inputs.sources import Sample
from oarlock.pipeline.outputs.exports.document import ExportTarget, OcrDocument
from oarlock.pipeline.outputs.exports.plain import failure_note, on_one_line
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.table_grid import text_grid

_HARMLESS = re.compile(r"[-+][$\u00a3\u00a5\u20ac]?[.,]?\d[\d.,]*([eE][-+]?\d+)?%?|-+|\+")
# Where the list separator is a semicolon, a spreadsheet starts a cell after each.
_FORMULA_START = re.compile(r'(^|;)(?="*[-+=@\uff0b\uff0d\uff1d\uff20]|\s+=)')


def write(documents: Iterable[OcrDocument], target: ExportTarget) -> None:
    with target.text() as file:
        file.write("\ufeff")  # Excel takes a file for UTF-8 only by this mark.
        writer, is_first = csv.writer(file), True
        for document in documents:
            for record in document.records():
                label = Sample((document.name,), page=record.get("page")).label
                for rows in _tables(record):
                    rows = [[label], *rows] if target.has_several else rows
                    writer.writerows([] if is_first else [[]])
                    writer.writerows([_as_text(cell) for cell in row] for row in rows)
                    is_first = False


def _tables(record: Decoded) -> Iterator[list[list[str]]]:
    if "error" in record:
        yield [[failure_note(record)]]
    # A table model's own record is one table.
    for block in record.get("blocks", [record | {"type": "table"}]):
        if block.get("cells"):
            yield text_grid(block["cells"])
        elif block["type"] == "table" and block.get("text"):
            yield [[row] for row in block["text"].split("\n")]


def _as_text(cell: str) -> str:
    cell = on_one_line(cell)
    return cell if _HARMLESS.fullmatch(cell) else _FORMULA_START.sub(r"\1'", cell)
