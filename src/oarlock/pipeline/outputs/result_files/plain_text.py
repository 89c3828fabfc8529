"""Results as the text that was read."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from oarlock.errors import InputError
from oarlock.pipeline.inputs.paths import path_key, writing
from oarlock.pipeline.inputs.sources import Sample, Samples
from oarlock.pipeline.outputs.folders import ImageFolders
from oarlock.pipeline.outputs.identity import Identity
from oarlock.pipeline.outputs.result_files.json_lines import JsonLines
from oarlock.pipeline.runners.job import Result


class PlainText(JsonLines):
    """The text alone, with a form feed between pages.

    Text cannot say whose it is, so a job resumes from the records that are kept beside it.
    """

    def __init__(self, path: Path, identity: Identity, headed: bool) -> None:
        super().__init__(path.with_name(f"{path.name}.jsonl"), identity)
        self._text_path, self._headed = path, headed
        self._text: BinaryIO | None = None
        self._failed: list[dict[str, Any]] = []  # pages that are not yet in the text

    def resume(self, samples: Samples, folders: ImageFolders) -> Samples:
        if self._text_path.exists() and not self.path.exists():
            raise InputError(f"{self._text_path} cannot be resumed without {self.path}")
        return super().resume(samples, folders)

    def note_failure(self, sample: Sample) -> None:
        """Its page is left empty, or the later ones would each move up a place."""
        if sample.page is not None:
            self._failed.append(sample.record() | {"text": ""})

    def write(self, result: Result) -> None:
        super().write(result)
        if not self._kept_bytes:  # a resumed job writes all the text as it ends, in order
            self._add_failed()
            self._add_text(result.record())

    def close(self, finished: bool) -> None:
        super().close(finished)
        try:
            if self._kept_bytes or (self._stale and self._text is None):
                self._start_text()
                for record in self._in_order():
                    self._add_text(record)
            elif self._text is not None:
                self._add_failed()
        finally:
            if self._text is not None:
                with writing(self._text_path):
                    self._text.close()

    def _in_order(self) -> Iterator[Any]:
        """A page that failed at first goes back among the others of its document."""
        documents: dict[str, dict[int, Any]] = {}  # each page's record, or where that starts
        with self.path.open("rb") as stream:
            while (line := stream.readline()).endswith(b"\n"):
                if line.strip():
                    record = json.loads(line)
                    pages = documents.setdefault(path_key(record["input"]), {})
                    pages[record.get("page", 0)] = stream.tell() - len(line)
            for record in self._failed:
                documents.setdefault(path_key(record["input"]), {})[record["page"]] = record
            for pages in documents.values():
                for _, saved in sorted(pages.items()):
                    if isinstance(saved, int):
                        stream.seek(saved)
                        saved = json.loads(stream.readline())
                    yield saved

    def _add_failed(self) -> None:
        for record in self._failed:
            self._add_text(record)
        self._failed.clear()

    def _start_text(self) -> BinaryIO:
        with writing(self._text_path):
            self._text = self._text or self._text_path.open("wb")
        return self._text

    def _add_text(self, record: Any) -> None:
        label = Sample((record["input"],), page=record.get("page")).label
        heading = f"==> {label} <==\n" if self._headed else ""
        text = self._start_text()
        feed = "\f" if text.tell() else ""
        with writing(self._text_path):
            text.write(f"{feed}{heading}{record['text']}\n".encode(errors="backslashreplace"))
            text.flush()
