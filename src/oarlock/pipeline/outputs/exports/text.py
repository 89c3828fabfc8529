"""Plain text, with a form feed between pages."""

from __future__ import annotations

from collections.abc import Iterable

from oarlock.pipeline.inputs.sources import Sample
from oarlock.pipeline.outputs.exports.document import ExportTarget, OcrDocument
from oarlock.pipeline.postprocessing import Decoded


def page_text(record: Decoded, is_first: bool, headed: bool) -> str:
    """A page that failed is left empty, or the later ones would each move up a place."""
    label = Sample((record["input"] or "",), page=record.get("page")).label
    heading = f"==> {label} <==\n" if headed else ""
    return ("" if is_first else "\f") + f"{heading}{record.get('text', '')}\n"


def write(documents: Iterable[OcrDocument], target: ExportTarget) -> None:
    records = (record for document in documents for record in document.records())
    with target.text() as file:
        for number, record in enumerate(each for each in records if each.keys() & {"text", "page"}):
            file.write(page_text(record, number == 0, target.has_several))
