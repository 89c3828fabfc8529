"""The pages of PDF and TIFF files, as pixels, one at a time."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from PIL import Image

from oarlock.pipeline.inputs.images import TIFF_MARKS, Decoding, page_of, reading_images
from oarlock.pipeline.inputs.page import Page
from oarlock.pipeline.inputs.pdf.document import Pdf

_HEAD_BYTES = 1024
# Viewers allow text before a PDF's mark, and scripts that serve PDFs often leave some.
_PDF_START = re.compile(rb"(\xef\xbb\xbf|[\t\n\r -~])*%PDF-")
_SUBFILE_TYPE, _THUMBNAIL_OR_MASK = 254, 0b101  # a TIFF tag, and its bits


class Document(Protocol):
    count: int  # of pages

    def page(self, number: int) -> Page:
        """Pages count from 1."""

    def close(self) -> None: ...


def is_pdf(source: Path | bytes) -> bool:
    if isinstance(source, bytes):
        return bool(_PDF_START.match(source[:_HEAD_BYTES]))
    try:
        with source.open("rb") as file:
            return bool(_PDF_START.match(file.read(_HEAD_BYTES)))
    except OSError:
        return False


def open_document(stream: BinaryIO, path: Path | None, decoding: Decoding) -> Document | None:
    """None for any other file, and for a TIFF file of one image."""
    head = stream.read(_HEAD_BYTES)
    stream.seek(0)
    if _PDF_START.match(head):
        return Pdf(path or stream.read(), decoding)
    if not head.startswith(TIFF_MARKS):
        return None
    with reading_images(head):
        image = Image.open(stream, formats=["TIFF"])
    return _Tiff(image, decoding) if getattr(image, "is_animated", False) else None


class _Tiff:
    def __init__(self, image: Any, decoding: Decoding) -> None:
        self._image, self._decoding = image, decoding
        self._frames: list[int] = []
        frame = 0
        while True:
            try:
                image.seek(frame)
                if not image.tag_v2.get(_SUBFILE_TYPE, 0) & _THUMBNAIL_OR_MASK:
                    self._frames.append(frame)
            except EOFError:
                break
            except Exception:  # The list of pages breaks off here. Reading this one says why.
                self._frames.append(frame)
                break
            frame += 1
        self.count = len(self._frames)

    def page(self, number: int) -> Page:
        with reading_images(b""):
            self._image.seek(0)  # after a failure, Pillow takes itself to be at that frame
            self._image.seek(self._frames[number - 1])
            return page_of(self._image, self._decoding)

    def close(self) -> None:
        self._image.close()
