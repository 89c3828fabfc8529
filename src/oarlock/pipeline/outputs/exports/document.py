"""What every format is written from."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, TextIO

from oarlock.core.types import Array
from oarlock.pipeline.inputs.images import Decoding, decode_image
from oarlock.pipeline.inputs.items import items_in
from oarlock.pipeline.inputs.page import Page
from oarlock.pipeline.inputs.sources import IN_MEMORY, reading_files
from oarlock.pipeline.postprocessing import Decoded


@dataclass(frozen=True)
class OcrDocument:
    """One input, and what OCR made of it."""

    name: str  # as the user gave it
    source: Path | bytes  # the input's file, or its content
    decoding: Decoding
    # Gives its pages' records in order, one at a time. One that failed has `error`, and no `text`.
    records: Callable[[], Iterator[Decoded]]

    def open(self) -> BinaryIO:
        return io.BytesIO(self.source) if isinstance(self.source, bytes) else self.source.open("rb")

    def pixels(self, record: Decoded) -> Array:
        """Those in which the record's places are."""
        number = record.get("page", 1)
        decoding = replace(self.decoding, pages=(range(number, number + 1),), text_layer=False)
        path = self.source if isinstance(self.source, Path) else None
        with (
            reading_files(),
            self.open() as file,
            closing(items_in(file, IN_MEMORY, decoding, path=path)) as items,
        ):
            content = next(items).content
        if isinstance(content, Exception):
            raise content
        return content.rgb if isinstance(content, Page) else decode_image(content[0], decoding)


@dataclass(frozen=True)
class ExportTarget:
    stream: BinaryIO  # seekable and empty; the writer leaves it open
    # The stream's file, a draft: files that are written beside it are published with it.
    # None if the output goes to a pipe or a browser.
    path: Path | None = None
    has_several: bool = False  # inputs, so it should say where each one begins
    drop_signature: bool = False  # whether a signed PDF may lose its signature

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """The stream as UTF-8, with line ends as they are written."""
        wrapper = io.TextIOWrapper(self.stream, "utf-8", "backslashreplace", newline="")
        try:
            yield wrapper
        finally:
            wrapper.detach()
