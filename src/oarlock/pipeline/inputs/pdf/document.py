"""An open PDF file."""

from __future__ import annotations

import math
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oarlock.core.types import Array
from oarlock.errors import InputError
from oarlock.pipeline.inputs.images import Decoding, check_pixels
from oarlock.pipeline.inputs.page import Page
from oarlock.pipeline.inputs.pdf.characters import Characters, TextPage
from oarlock.pipeline.inputs.pdf.contents import Contents, check_empty_page
from oarlock.pipeline.inputs.pdf.library import PDFIUM_LOCK, POINTS_PER_INCH, pdfium
from oarlock.pipeline.inputs.pdf.right_to_left import in_visual_order
from oarlock.pipeline.inputs.pdf.text_layer import with_text_layer, with_undrawn_lines

DEFAULT_DPI = 200
# PDFium keeps all that it has parsed until the file is closed, a scan's images too. But opening it
# again takes time for each page that comes before.
_BYTES_PER_OPENING = 8 << 20
_MOST_MISSING = 20  # pages in a row, after which there are taken to be no more
_HAIR = 1e-5  # keeps a side of whole pixels from being rounded up


class OwnText(NamedTuple):
    characters: Characters  # but for those that are set invisible
    has_invisible_text: bool
    to_page: list[float]  # the matrix from the bitmap's pixels to the page's own space


class Pdf:
    """PDFium reads the file itself, since it would swallow a Ctrl-C in a callback to Python."""

    def __init__(self, source: Path | bytes, decoding: Decoding) -> None:
        self._source, self._decoding = source, decoding
        self._token = uuid.uuid4().hex  # tells its fonts from those of other files
        with PDFIUM_LOCK:
            self._open()
            self._claimed = len(self._file)
            self.count = self._count_pages()
        size = len(source) if isinstance(source, bytes) else source.stat().st_size
        self._pages_per_opening = max(_BYTES_PER_OPENING * self.count // size, 4)

    def _open(self) -> None:
        library = pdfium()
        try:
            self._file = library.PdfDocument(self._source)
            self._file.init_forms()  # or what was typed into a form would not show
        except library.PdfiumError as error:
            if error.err_code in (library.raw.FPDF_ERR_PASSWORD, library.raw.FPDF_ERR_SECURITY):
                raise InputError("the PDF is encrypted; save a copy with no password") from None
            raise InputError("the PDF is damaged, or has no pages") from None
        self._pages_read = 0

    def _count_pages(self) -> int:
        """A file may claim many more than it has. Then the first of those stands for them all."""
        raw = pdfium().raw

        def exists(index: int) -> bool:
            return bool(raw.FPDF_GetPageSizeByIndexF(self._file, index, raw.FS_SIZEF()))

        if self._claimed <= _MOST_MISSING or exists(self._claimed - 1):
            return self._claimed
        count = 0
        for index in range(self._claimed):
            if exists(index):
                count = index + 1
            elif index - count == _MOST_MISSING:
                return count + 1
        return self._claimed

    def page(self, number: int) -> Page:
        if number == self.count < self._claimed:
            raise InputError(
                f"the PDF is damaged: it claims {self._claimed:,} pages, but has {number - 1:,}"
            )
        with self._opened_page(number) as page:
            return self._render(page, number)

    def own_text(self, number: int, size: tuple[int, int]) -> OwnText:
        """Placed on a bitmap of `size`."""
        with self._opened_page(number) as page, closing(TextPage(page, size)) as text:
            contents = Contents(page)
            characters = in_visual_order(text.characters(contents.texts))
            return OwnText(characters, contents.has_invisible_text, text.to_page)

    @contextmanager
    def _opened_page(self, number: int) -> Iterator[Any]:
        with PDFIUM_LOCK:
            if self._pages_read == self._pages_per_opening:
                self._file.close()
                self._open()
            self._pages_read += 1
            try:
                with closing(self._file[number - 1]) as page:
                    yield page
            except pdfium().PdfiumError:
                raise InputError("the page is damaged") from None

    def _render(self, page: Any, number: int) -> Page:
        contents, most = Contents(page), self._decoding.most_pixels
        finest = POINTS_PER_INCH * math.sqrt(most / math.prod(n + 1 for n in page.get_size()))
        own = None if self._decoding.dpi else contents.scan_dpi(min(DEFAULT_DPI, finest))
        own = own and min(own, max(finest, DEFAULT_DPI))
        dpi = self._decoding.dpi or own or DEFAULT_DPI
        scale = dpi / POINTS_PER_INCH * (1 - _HAIR)
        width, height = (math.ceil(side * scale) for side in page.get_size())
        check_pixels(width, height, most, f"at {dpi:g} dpi, the page")
        contents.check_images()
        if contents.is_empty:
            check_empty_page(self._source, number)

        def draw() -> Array:
            # The bitmap's memory is Python's, so the array may outlive it.
            with closing(page.render(scale, rev_byteorder=True)) as bitmap:
                return np.asarray(bitmap.to_numpy())

        drawn, decoding = Page(draw(), dpi=round(dpi, 3) if own else None), self._decoding
        if decoding.text_layer and contents.texts:
            return with_text_layer(drawn, page, contents, decoding.words, draw, self._token)
        return (
            with_undrawn_lines(drawn, page, contents, decoding.words) if decoding.for_ocr else drawn
        )

    def close(self) -> None:
        with PDFIUM_LOCK:
            self._file.close()
