"""Inputs, read as they are needed. A document gives an item for each page."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from oarlock.errors import InputError
from oarlock.pipeline.inputs.documents import Document, open_document
from oarlock.pipeline.inputs.images import Decoding
from oarlock.pipeline.inputs.page import Page
from oarlock.pipeline.inputs.sources import Sample, reading_files

# Is given a document's pages before any is read, and returns those to read.
PageFilter = Callable[[list[Sample]], list[Sample]]


@dataclass(frozen=True)
class Item:
    sample: Sample
    content: list[bytes] | Page | Exception  # its files, its pixels, or why there are neither

    @property
    def nbytes(self) -> int:
        if isinstance(self.content, Page):
            return self.content.nbytes
        return 0 if isinstance(self.content, Exception) else sum(map(len, self.content))


def read_items(sample: Sample, decoding: Decoding, wanted: PageFilter = list) -> Iterator[Item]:
    """Of a sample's files. A fault is an item too, so that the job goes on."""
    try:
        if not sample.is_image:
            yield Item(sample, sample.read())
            return
        with reading_files(), open(sample.paths[0], "rb") as file:
            if not file.seekable():
                yield from items_in(io.BytesIO(file.read()), sample, decoding, wanted)
                return
            path, opened = Path(sample.paths[0]), _version(os.fstat(file.fileno()))
            with closing(items_in(file, sample, decoding, wanted, path)) as items:
                for item in items:
                    if _version(path.stat()) != opened:
                        raise InputError("the file changed while it was being read")
                    yield item
    except Exception as error:
        yield Item(sample, error)


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def items_in(
    stream: BinaryIO,
    sample: Sample,
    decoding: Decoding,
    wanted: PageFilter = list,
    path: Path | None = None,
) -> Generator[Item, None, None]:
    """Of an image or a document, which may also be at `path`. A fault of the whole is raised."""
    document = open_document(stream, path, decoding)
    if document is None:
        stream.seek(0)
        yield Item(sample, [stream.read()])
        return
    with closing(document):
        pages = [replace(sample, page=page) for page in _chosen(document.count, decoding.pages)]
        for page in wanted(pages):
            yield _read_page(document, page)


def _chosen(count: int, ranges: tuple[range, ...] | None) -> list[int]:
    pages = [n for n in range(1, count + 1) if ranges is None or any(n in part for part in ranges)]
    if not pages:
        raise InputError(f"it ends at page {count}, so it has none of the pages asked for")
    return pages


def _read_page(document: Document, sample: Sample) -> Item:
    assert sample.page is not None
    try:
        return Item(sample, document.page(sample.page))
    except Exception as error:
        return Item(sample, error)
