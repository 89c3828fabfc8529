"""Results as files that grow while a job runs, and from which a killed job can go on."""

from __future__ import annotations

from pathlib import Path

from oarlock.errors import InputError
from oarlock.pipeline.identity import Identity
from oarlock.pipeline.job import Job
from oarlock.pipeline.saving.base import ResultFile
from oarlock.pipeline.saving.json_lines import JsonLines, as_json
from oarlock.pipeline.saving.npz import Npz
from oarlock.pipeline.saving.plain_text import PlainText

__all__ = ["ResultFile", "as_json", "result_file"]


def result_file(path: Path, job: Job, several: bool) -> ResultFile:
    """With `several` inputs, the keys of a .npz file and the headings of a .txt file name them."""
    identity = Identity(job)
    if path.suffix.lower() == ".npz":
        return Npz(path, identity, prefixed=several)
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return JsonLines(path, identity)
    if path.suffix.lower() == ".txt":
        if not job.gives_text:
            raise InputError("a .txt file holds text, but this run reads none; save it as .jsonl")
        return PlainText(path, identity, headed=several)
    raise InputError(f"results are saved as .jsonl, .npz or .txt, not as {path.name}")
