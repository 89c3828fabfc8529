"""OCR records in JSON Lines, and the validation of those that a client sends back."""

from __future__ import annotations

import codecs
import io
import json
from collections.abc import Iterator
from typing import Annotated, TypedDict

import msgspec
from msgspec import Meta

from oarlock.errors import InputError, LimitError
from oarlock.pipeline.outputs.exports import ExportFormat
from oarlock.pipeline.postprocessing import Decoded

_MOST_RECORD_BYTES = 8_000_000  # Parsed, a record takes many times its size.
_MOST_PLACES_PER_CELL = 32  # of a table's grid, on average
_FARTHEST = 1 << 24  # pixels

_Coordinate = (
    Annotated[int, Meta(ge=-_FARTHEST, le=_FARTHEST)]
    | Annotated[float, Meta(ge=-_FARTHEST, le=_FARTHEST)]
)
_Point = Annotated[list[_Coordinate], Meta(min_length=2, max_length=2)]
_Corners = Annotated[list[_Point], Meta(min_length=4, max_length=4)]
_Box = Annotated[list[_Coordinate], Meta(min_length=4, max_length=4)]
_Span = Annotated[int, Meta(ge=1, le=1000)]
_Count = Annotated[int, Meta(ge=1, le=_FARTHEST)]


class _WordRecord(TypedDict):
    text: str
    score: float
    corners: _Corners


class _LineRecord(_WordRecord, total=False):
    words: list[_WordRecord]
    outline: list[_Point]
    source: str


class _CellRecord(TypedDict):
    text: str
    row: Annotated[int, Meta(ge=0, le=10_000)]
    column: Annotated[int, Meta(ge=0, le=1000)]
    rowspan: _Span
    colspan: _Span


class _AnyBlockRecord(TypedDict):
    type: Annotated[str, Meta(pattern=r"^[a-z_]+\Z")]
    box: _Box
    text: str
    lines: list[Annotated[int, Meta(ge=0)]]


class _BlockRecord(_AnyBlockRecord, total=False):
    level: Annotated[int, Meta(ge=1, le=6)]
    cells: list[_CellRecord]
    latex: str
    has_latex: bool
    continues: bool
    runs_on: bool


class _PageRecord(TypedDict, total=False):
    """What the writers read. Any other key, such as `drawing`, is dropped."""

    input: str | None
    page: _Count
    error: str
    text: str
    lines: list[_LineRecord]
    size: Annotated[list[_Count], Meta(min_length=2, max_length=2)]
    dpi: Annotated[float, Meta(gt=0, le=_FARTHEST)]
    angle: Annotated[int, Meta(ge=0, le=270, multiple_of=90)]
    warning: str
    cells: list[_CellRecord]
    blocks: list[_BlockRecord]


_DECODER = msgspec.json.Decoder(_PageRecord)


def read_records(json_lines: bytes, is_trusted: bool = False) -> Iterator[Decoded]:
    for number, line in enumerate(io.BytesIO(json_lines), 1):
        if line := line.removeprefix(codecs.BOM_UTF8).strip():
            yield json.loads(line) if is_trusted else {"input": None, **_validated(line, number)}


def _validated(line: bytes, number: int) -> _PageRecord:
    if len(line) > _MOST_RECORD_BYTES:
        raise LimitError(
            f"line {number} of the records is over {_MOST_RECORD_BYTES:,} bytes; "
            "leave out any drawing"
        )
    try:
        return _DECODER.decode(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(
            f"line {number} of the records is not as /predict?format=jsonl gives it: {error}"
        ) from None


def check_records(json_lines: bytes, format: ExportFormat, most_pages: int) -> None:
    """They must be of one document, in order, and have what the format is written from."""
    count = last = 0
    for count, record in enumerate(read_records(json_lines), 1):
        if count > most_pages:
            raise LimitError(f"there are more records than --max-pages {most_pages}")
        if "error" in record and "page" not in record:
            raise InputError(f"the records end in an error: {record['error']}")
        if (page := record.get("page", 1)) <= last:
            raise InputError(f"the records must be in order, but page {page} follows page {last}")
        last = page
        _check_structure(record, page)
        if "error" not in record and not _is_complete(record, format):
            query = "".join(f"&{name}=true" for name in format.needs)
            raise InputError(
                f"page {page} lacks what {format.name} is written from; "
                f"take the records from /predict?format=jsonl{query}"
            )
    if not count:
        raise InputError("there are no records")


def _check_structure(record: Decoded, page: int) -> None:
    """Without these, a small record could ask for a huge file."""
    blocks = record.get("blocks", ())
    numbers = sorted(number for block in blocks for number in block["lines"])
    if numbers and (
        numbers[-1] >= len(record.get("lines", ())) or len(set(numbers)) < len(numbers)
    ):
        raise InputError(f"the blocks of page {page} name a line twice, or one that it lacks")
    for cells in filter(None, (table.get("cells") for table in (record, *blocks))):
        height = max(cell["row"] + cell["rowspan"] for cell in cells)
        width = max(cell["column"] + cell["colspan"] for cell in cells)
        if height * width > _MOST_PLACES_PER_CELL * len(cells):
            raise InputError(
                f"a table on page {page} is {height:,} by {width:,}, with only {len(cells):,} cells"
            )


def _is_complete(record: Decoded, format: ExportFormat) -> bool:
    keys = {"text", *(("lines", "size") if format.needs else ()), *format.needs} - {"words"}
    return keys <= record.keys() and (
        "words" not in format.needs or all("words" in line for line in record["lines"])
    )
