"""Records that are kept so that another file can be made from them, and so that a job resumes."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oarlock.pipeline.inputs.paths import path_key
from oarlock.pipeline.outputs.identity import Identity
from oarlock.pipeline.outputs.result_files.json_lines import JsonLines
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.runners.job import Result


class Journal(JsonLines):
    """Gives each input's records in the order of its pages, in whatever order they came."""

    def __init__(self, path: Path, identity: Identity) -> None:
        super().__init__(path, identity)
        # By input and page: where its record starts in the file, or the record of its failure.
        self._places: dict[str, dict[int, Any]] = {}
        self._indexed_bytes = 0
        self._failed: list[Decoded] = []  # since the last indexing

    def note_failure(self, result: Result) -> None:
        self._failed.append(result.sample.record() | {"error": result.error})

    def _index(self) -> dict[str, dict[int, Any]]:
        if self._kept_bytes or self._stream is not None:  # Otherwise the file is an earlier job's.
            with self.path.open("rb") as stream:
                stream.seek(self._indexed_bytes)
                while (line := stream.readline()).endswith(b"\n"):
                    if line.strip():
                        self._place(json.loads(line), self._indexed_bytes)
                    self._indexed_bytes += len(line)
        for record in self._failed:
            self._place(record, record)
        self._failed.clear()
        return self._places

    def _place(self, record: Decoded, place: Any) -> None:
        self._places.setdefault(path_key(record["input"]), {})[record.get("page", 0)] = place

    def _records_of(self, key: str) -> Iterator[Decoded]:
        for _, place in sorted(self._places.get(key, {}).items()):
            if isinstance(place, int):
                with self.path.open("rb") as stream:
                    stream.seek(place)
                    place = json.loads(stream.readline())
            yield place
