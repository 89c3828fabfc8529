"""What every format is written from."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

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
    path: Path
    decoding: Decoding
    # Gives its pages' records in order, one at a time. One that failed has `error`, and no `text`.
    records: Callable[[], Iterator[Decoded]]

    def pixels(self, record: Decoded) -> Array:
        """Those in which the record's places are."""
        number = record.get("page", 1)
        decoding = replace(self.decoding, pages=(range(number, number + 1),), text_layer=False)
        with (
            reading_files(),
            self.path.open("rb") as file,
            closing(items_in(file, IN_MEMORY, decoding, path=self.path)) as items,
        ):
            content = next(items).content
        if isinstance(content, Exception):
            raise content
        return content.rgb if isinstance(content, Page) else decode_image(content[0], decoding)


@dataclass(frozen=True)
class ExportTarget:
    path: Path  # a draft. Files that are written beside it are published with it
    is_alone: bool = False  # it goes to a pipe or a browser, so nothing may be written beside it
    has_several: bool = False  # inputs, so it should say where each one begins
    drop_signature: bool = False  # whether a signed PDF may lose its signature
