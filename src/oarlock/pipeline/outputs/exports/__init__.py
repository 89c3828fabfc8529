"""The formats that OCR results are exported in. Each is a module with a function `write`."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from dataclasses import dataclass

from oarlock.errors import InputError
from oarlock.pipeline.extras import require
from oarlock.pipeline.outputs.exports.document import ExportTarget, OcrDocument


@dataclass(frozen=True)
class ExportFormat:
    name: str  # also its files' suffix
    module: str
    media_type: str
    needs: tuple[str, ...] = ()  # the options that must be on
    imports: tuple[str, ...] = ()  # optional packages

    def check_packages(self) -> None:
        for module in self.imports:
            require(module, f"writing a .{self.name} file", module.lower())

    def write(self, documents: Iterable[OcrDocument], target: ExportTarget) -> None:
        self.check_packages()
        importlib.import_module(f"{__name__}.{self.module}").write(documents, target)


FORMATS = {
    each.name: each
    for each in (
        ExportFormat("txt", "text", "text/plain"),
        ExportFormat("pdf", "pdf.writer", "application/pdf", ("words",), ("pikepdf", "fontTools")),
        ExportFormat("md", "markdown", "text/markdown", ("blocks",)),
        ExportFormat("hocr", "hocr", "text/vnd.hocr+html", ("words", "blocks")),
        ExportFormat("csv", "tables", "text/csv"),
        ExportFormat("jsonl", "json_lines", "application/jsonl"),
    )
}
_OTHER_NAMES = {"text": "txt", "markdown": "md", "ndjson": "jsonl"}


def find_format(name: str) -> ExportFormat | None:
    """By its name or by a file's suffix."""
    plain = name.strip().lower().lstrip(".")
    return FORMATS.get(_OTHER_NAMES.get(plain, plain))


def format_named(name: str) -> ExportFormat:
    if (found := find_format(name)) is None:
        raise InputError(f"the formats are {', '.join(FORMATS)}; got {name!r}")
    return found
