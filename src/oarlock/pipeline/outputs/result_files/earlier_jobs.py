"""A job that began before Oarlock read `model.yml` goes on without it.

Otherwise its later images would be preprocessed in another way than its first ones.
"""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterable
from pathlib import Path

from oarlock.model import Model
from oarlock.model.model import summary_of
from oarlock.pipeline.configuration.model_yml import MODEL_YML
from oarlock.pipeline.outputs.identity import ignores_model_yml


def drop_ignored_files(results: Path, models: Iterable[Model | None]) -> None:
    """Take `model.yml` from each model for which the job in `results` ignored it."""
    for model in filter(None, models):
        side_files = summary_of(model).side_files
        if MODEL_YML in side_files and ignores_model_yml(_saved_job(results), model):
            del side_files[MODEL_YML]


def _saved_job(results: Path) -> str:
    """That of the first record, or nothing. Resuming reports a damaged file."""
    suffix = {".npz": ".unfinished", ".txt": ".jsonl"}.get(results.suffix.lower(), "")
    lines = results.with_name(results.name + suffix)
    try:
        if lines.exists():
            with lines.open("rb") as stream:
                first = next(filter(bytes.strip, stream), b"")
            if first.endswith(b"\n"):
                return str(json.loads(first)["job"])
        with zipfile.ZipFile(results) as archive:
            return str(json.loads(archive.infolist()[0].comment)["job"])
    except (OSError, ValueError, LookupError, TypeError, zipfile.BadZipFile):
        return ""
