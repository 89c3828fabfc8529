"""The records themselves, one a line."""

from __future__ import annotations

import json
from collections.abc import Iterable

from oarlock.pipeline.outputs.exports.document import ExportTarget, OcrDocument


def write(documents: Iterable[OcrDocument], target: ExportTarget) -> None:
    with target.text() as file:
        for document in documents:
            file.writelines(f"{json.dumps(r, ensure_ascii=False)}\n" for r in document.records())
