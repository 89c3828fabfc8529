"""Results as the text that was read."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from oarlock.errors import InputError
from oarlock.pipeline.folders import PictureFolders
from oarlock.pipeline.identity import Identity
from oarlock.pipeline.job import Result
from oarlock.pipeline.paths import path_key, writing
from oarlock.pipeline.saving.json_lines import JsonLines
from oarlock.pipeline.sources import Sample, Samples


class PlainText(JsonLines):
    """The text alone, with a form feed between pages.

    Text cannot say whose it is, so a job resumes from the records that are kept beside it.
    """

    def __init__(self, path: Path, identity: Identity, headed: bool) -> None:
        super().__init__(path.with_name(f"{path.name}.jsonl"), identity)
        self._text_path, self._headed = path, headed
        self._text: BinaryIO | None = None

    def resume(self, samples: Samples, folders: PictureFolders) -> Samples:
        if self._text_path.exists() and not self.path.exists():
            raise InputError(f"{self._text_path} cannot be resumed without {self.path}")
        return super().resume(samples, folders)

    def write(self, result: Result) -> None:
        super().write(result)
        if not self._kept_bytes:  # a resumed job writes all the text as it ends, in order
            self._add_text(result.record())

    def close(self, finished: bool) -> None:
        super().close(finished)
        try:
            for record in self._in_order() if self._kept_bytes else ():
                self._add_text(record)
        finally:
            if self._text is not None:
                with writing(self._text_path):
                    self._text.close()

    def _in_order(self) -> Iterator[Any]:
        """A page that failed at first goes back among the others of its document."""
        documents: dict[str, list[tuple[int, int]]] = {}
        with self.path.open("rb") as stream:
            while (line := stream.readline()).endswith(b"\n"):
                if line.strip():
                    record = json.loads(line)
                    place = record.get("page", 0), stream.tell() - len(line)
                    documents.setdefault(path_key(record["input"]), []).append(place)
            for places in documents.values():
                for _, start in sorted(places):
                    stream.seek(start)
                    yield json.loads(stream.readline())

    def _add_text(self, record: Any) -> None:
        label = Sample((record["input"],), page=record.get("page")).label
        heading = f"==> {label} <==\n" if self._headed else ""
        feed = "" if self._text is None else "\f"
        with writing(self._text_path):
            self._text = self._text or self._text_path.open("wb")
            self._text.write(f"{feed}{heading}{record['text']}\n".encode(errors="backslashreplace"))
            self._text.flush()
