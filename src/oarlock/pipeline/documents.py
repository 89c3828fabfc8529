"""The pages of PDF and TIFF files, as pixels, one at a time."""

from __future__ import annotations

import math
import os
import re
import threading
from typing import Any, BinaryIO, Protocol

from PIL import Image

from oarlock.core.types import Array
from oarlock.errors import InputError
from oarlock.pipeline.extras import require
from oarlock.pipeline.pictures import check_pixels, pixels_of, reading_pictures

HEAD_BYTES = 1024  # enough for `may_be_document`
# Viewers allow text before a PDF's mark, and scripts that serve PDFs often leave some.
_PDF_START = re.compile(rb"(\xef\xbb\xbf|[\t\n\r -~])*%PDF-")
_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SUBFILE_TYPE, _THUMBNAIL_OR_MASK = 254, 0b101  # a TIFF tag, and its bits
_POINTS_PER_INCH = 72
# PDFium keeps all that it has parsed, a scan's pictures too, until the file is closed.
_PAGES_PER_OPENING = 4

# PDFium may be in only one thread at a time, even for different files.
_PDFIUM = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_PDFIUM.acquire, after_in_parent=_PDFIUM.release, after_in_child=_PDFIUM.release
    )


class Document(Protocol):
    count: int  # of pages

    def pixels(self, page: int, most_pixels: int) -> Array:
        """Pages count from 1."""

    def close(self) -> None: ...


def may_be_document(head: bytes) -> bool:
    return head.startswith(_TIFF_MARKS) or _PDF_START.match(head) is not None


def open_document(stream: BinaryIO, head: bytes, dpi: float) -> Document | None:
    """For a file that `may_be_document`. A TIFF file of one picture is none."""
    if not head.startswith(_TIFF_MARKS):
        return _Pdf(stream, dpi)
    with reading_pictures(head):
        picture = Image.open(stream, formats=["TIFF"])
    return _Tiff(picture) if getattr(picture, "is_animated", False) else None


class _Tiff:
    def __init__(self, picture: Any) -> None:
        self._picture = picture
        self._frames: list[int] = []
        frame = 0
        while True:
            try:
                picture.seek(frame)
                if not picture.tag_v2.get(_SUBFILE_TYPE, 0) & _THUMBNAIL_OR_MASK:
                    self._frames.append(frame)
            except EOFError:
                break
            except Exception:  # The list of pages breaks off here. Reading this one says why.
                self._frames.append(frame)
                break
            frame += 1
        self.count = len(self._frames)

    def pixels(self, page: int, most_pixels: int) -> Array:
        with reading_pictures(b""):
            self._picture.seek(0)  # after a failure, Pillow takes itself to be at that frame
            self._picture.seek(self._frames[page - 1])
            return pixels_of(self._picture, most_pixels)

    def close(self) -> None:
        self._picture.close()


class _Pdf:
    def __init__(self, stream: BinaryIO, dpi: float) -> None:
        self._stream, self._dpi = stream, dpi
        with _PDFIUM:
            self._open()
            self.count = len(self._file)

    def _open(self) -> None:
        pdfium = _pdfium()
        try:
            self._file = pdfium.PdfDocument(self._stream)
            self._file.init_forms()  # or what was typed into a form would not show
        except pdfium.PdfiumError as error:
            if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
                raise InputError("the PDF is encrypted; save a copy with no password") from None
            raise InputError("the PDF is damaged, or has no pages") from None
        self._pages_read = 0

    def pixels(self, page: int, most_pixels: int) -> Array:
        with _PDFIUM:
            if self._pages_read == _PAGES_PER_OPENING:
                self._file.close()
                self._open()
            self._pages_read += 1
            try:
                return self._render(self._file[page - 1], most_pixels)
            except _pdfium().PdfiumError:
                raise InputError("the page is damaged") from None

    def _render(self, page: Any, most_pixels: int) -> Array:
        scale = self._dpi / _POINTS_PER_INCH
        try:
            width, height = (math.ceil(side * scale) for side in page.get_size())
            check_pixels(width, height, most_pixels, f"at --dpi {self._dpi:g}, the page")
            bitmap = page.render(scale, rev_byteorder=True)
            rgb: Array = bitmap.to_numpy().copy()
            bitmap.close()
            return rgb
        finally:
            page.close()

    def close(self) -> None:
        with _PDFIUM:
            self._file.close()


def _pdfium() -> Any:
    return require("pypdfium2", "reading a PDF")
