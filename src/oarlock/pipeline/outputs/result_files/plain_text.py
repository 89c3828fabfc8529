"""Results as one file of text, which grows while the job runs."""

from __future__ import annotations

from pathlib import Path
from typing import BinaryIO

from oarlock.errors import InputError
from oarlock.pipeline.inputs.paths import writing
from oarlock.pipeline.inputs.sources import Samples
from oarlock.pipeline.outputs.exports.text import page_text
from oarlock.pipeline.outputs.folders import ImageFolders
from oarlock.pipeline.outputs.identity import Identity
from oarlock.pipeline.outputs.result_files.journal import Journal
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.runners.job import Result


class PlainText(Journal):
    """Text cannot say whose it is, so a job resumes from the records that are kept beside it."""

    def __init__(self, path: Path, identity: Identity, headed: bool) -> None:
        super().__init__(path.with_name(f"{path.name}.jsonl"), identity)
        self._text_path, self._headed = path, headed
        self._text: BinaryIO | None = None

    @property
    def paths(self) -> list[Path]:
        return [self._text_path, self.path]

    def resume(self, samples: Samples, folders: ImageFolders) -> Samples:
        if self._text_path.exists() and not self.path.exists():
            raise InputError(f"{self._text_path} cannot be resumed without {self.path}")
        return super().resume(samples, folders)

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
                for key in self._index():
                    for record in self._records_of(key):
                        self._add_text(record)
            elif self._text is not None:
                self._add_failed()
        finally:
            if self._text is not None:
                with writing(self._text_path):
                    self._text.close()

    def _add_failed(self) -> None:
        for record in self._failed:
            self._add_text(record)
        self._failed.clear()

    def _start_text(self) -> BinaryIO:
        with writing(self._text_path):
            self._text = self._text or self._text_path.open("wb")
        return self._text

    def _add_text(self, record: Decoded) -> None:
        if "error" in record and "page" not in record:
            return
        text = self._start_text()
        page = page_text(record, not text.tell(), self._headed)
        with writing(self._text_path):
            text.write(page.encode(errors="backslashreplace"))
            text.flush()
