"""Inputs, read as they are needed. A document gives an item for each page."""

from __future__ import annotations

import io
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import BinaryIO

from oarlock.core.types import Array
from oarlock.errors import InputError
from oarlock.pipeline.documents import HEAD_BYTES, Document, may_be_document, open_document
from oarlock.pipeline.settings import Settings
from oarlock.pipeline.sources import Sample, reading_files

# Is given a document's pages before any is read, and returns those to read.
PageFilter = Callable[[list[Sample]], list[Sample]]


@dataclass(frozen=True)
class Item:
    sample: Sample
    content: list[bytes] | Array | Exception  # its files, its RGB pixels, or why there are neither

    @property
    def nbytes(self) -> int:
        if isinstance(self.content, Exception):
            return 0
        return (
            sum(map(len, self.content)) if isinstance(self.content, list) else self.content.nbytes
        )


def read_items(sample: Sample, settings: Settings, wanted: PageFilter = list) -> Iterator[Item]:
    """Of a sample's files. A fault is an item too, so that the job goes on."""
    try:
        if not sample.is_picture:
            yield Item(sample, sample.read())
            return
        with reading_files(), open(sample.paths[0], "rb") as file:
            stream = file if file.seekable() else io.BytesIO(file.read())
            yield from items_in(stream, sample, settings, wanted)
    except Exception as error:
        yield Item(sample, error)


def items_in(
    stream: BinaryIO, sample: Sample, settings: Settings, wanted: PageFilter = list
) -> Generator[Item, None, None]:
    """Of a picture or a document. A fault of the whole file is raised."""
    head = stream.read(HEAD_BYTES)
    stream.seek(0)
    document = open_document(stream, head, settings.dpi) if may_be_document(head) else None
    if document is None:
        stream.seek(0)
        yield Item(sample, [stream.read()])
        return
    with closing(document):
        pages = [replace(sample, page=page) for page in _chosen(document.count, settings.pages)]
        for page in wanted(pages):
            yield _read_page(document, page, settings.most_pixels)


def _chosen(count: int, ranges: tuple[range, ...] | None) -> list[int]:
    pages = [n for n in range(1, count + 1) if ranges is None or any(n in part for part in ranges)]
    if not pages:
        raise InputError(f"it ends at page {count}, so it has none of the pages asked for")
    return pages


def _read_page(document: Document, sample: Sample, most_pixels: int) -> Item:
    assert sample.page is not None
    try:
        return Item(sample, document.pixels(sample.page, most_pixels))
    except Exception as error:
        return Item(sample, error)
