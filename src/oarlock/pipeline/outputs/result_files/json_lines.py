"""Results as one line of JSON each."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from oarlock.pipeline.inputs.paths import writing
from oarlock.pipeline.inputs.sources import Samples
from oarlock.pipeline.outputs.folders import ImageFolders
from oarlock.pipeline.outputs.result_files.base import ResultFile
from oarlock.pipeline.runners.job import Result
from oarlock.staging import staged


def as_json(result: Result, ascii_only: bool = False, **extra: str) -> str:
    return json.dumps(result.record() | extra, ensure_ascii=ascii_only)


class JsonLines(ResultFile):
    def resume(self, samples: Samples, folders: ImageFolders) -> Samples:
        left = super().resume(samples, folders)
        if self._stale:
            with staged(self.path) as draft, writing(self.path), draft.open("wb") as kept:
                with self.path.open("rb") as stream:
                    whole = (line for line in stream if line.endswith(b"\n") and line.strip())
                    kept.writelines(line for line in whole if not self._is_stale(json.loads(line)))
                self._kept_bytes = kept.tell()
        return left

    def _saved(self) -> Iterator[Any]:
        if self.path.exists():
            with self.path.open("rb") as stream:
                for line in stream:
                    if line.endswith(b"\n"):
                        if line.strip():
                            yield json.loads(line)
                        self._kept_bytes += len(line)

    def _encode(self, result: Result) -> bytes:
        extra = {"cwd": self._cwd} if result.images else {}
        line = as_json(result, False, **extra, **self._provenance(result.sample))
        # A file name that is not valid text becomes JSON's own escapes.
        return f"{line}\n".encode(errors="backslashreplace")
