"""Results as files that grow while a job runs, and from which a killed job can go on."""

from __future__ import annotations

from pathlib import Path

from oarlock.errors import InputError
from oarlock.pipeline.outputs.identity import Identity
from oarlock.pipeline.outputs.result_files.base import ResultFile
from oarlock.pipeline.outputs.result_files.json_lines import JsonLines, as_json
from oarlock.pipeline.outputs.result_files.npz import Npz
from oarlock.pipeline.outputs.result_files.plain_text import PlainText
from oarlock.pipeline.runners.job import Job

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
