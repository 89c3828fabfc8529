"""What a page is made of: whether it is a scan, and whether that scan is whole.

PDFium draws what it can of a damaged page and reports nothing, so damage has to be looked for.
"""

from __future__ import annotations

import ctypes
import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from oarlock.errors import InputError
from oarlock.pipeline.extras import require
from oarlock.pipeline.inputs.pdf.library import POINTS_PER_INCH, pdfium

# Shares of the page's area.
_SCAN = 0.25  # that images cover on a scanned page
_ORNAMENT = 0.02  # below which an image does not count
_DEEPEST_FORM = 15


@dataclass(frozen=True)
class _Image:
    handle: Any
    share: float  # of the page
    dpi: float


class Contents:
    def __init__(self, page: Any) -> None:
        raw = pdfium().raw
        self._images: list[_Image] = []
        self.fonts: dict[int, Any] = {}  # of the visible text, by address
        self.is_empty = True
        self._has_drawings = raw.FPDFPage_GetAnnotCount(page) > 0
        for handle, kind, matrix in _objects(page.raw, None):
            self.is_empty = False
            if kind == raw.FPDF_PAGEOBJ_IMAGE:
                self._add_image(pdfium().PdfObject(handle, page=page, pdf=page.pdf), matrix, page)
            elif kind == raw.FPDF_PAGEOBJ_TEXT and is_visible(handle):
                font = raw.FPDFTextObj_GetFont(handle)
                self.fonts[address_of(font)] = font
            elif kind == raw.FPDF_PAGEOBJ_PATH:
                self._has_drawings = True

    def _add_image(self, image: Any, outer: Any, page: Any) -> None:
        matrix = image.get_matrix() if outer is None else image.get_matrix().multiply(outer)
        sides = math.hypot(matrix.a, matrix.b), math.hypot(matrix.c, matrix.d)
        if min(sides) > 0:
            dpi = max(POINTS_PER_INCH * n / side for n, side in zip(image.get_px_size(), sides))
            self._images.append(_Image(image, math.prod(sides) / math.prod(page.get_size()), dpi))

    def scan_dpi(self, usual: float) -> float | None:
        """The resolution of a scanned page: the finest at which much of it is covered."""
        covered = 0.0
        for image in sorted(self._images, key=lambda image: -image.dpi):
            if (covered := covered + image.share) >= _SCAN:
                # Type on a coarse background must not become coarse too.
                return max(image.dpi, usual) if self.fonts or self._has_drawings else image.dpi
        return None

    def check_images(self) -> None:
        for image in self._images:
            if (image.share >= _ORNAMENT or not self.fonts) and not _is_whole(image.handle):
                raise InputError("the page is damaged: an image on it cannot be decoded")


def address_of(handle: Any) -> int:
    return ctypes.cast(handle, ctypes.c_void_p).value or 0


def is_visible(text: Any) -> bool:
    raw = pdfium().raw
    hidden = raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP
    return raw.FPDFTextObj_GetTextRenderMode(text) not in hidden


def _objects(parent: Any, matrix: Any, depth: int = 0) -> Iterator[tuple[Any, int, Any]]:
    """Each object of a page or a form, its kind, and the matrix of the forms around it."""
    raw = pdfium().raw
    count, get = raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject
    if depth:
        count, get = raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject
    for number in range(count(parent)):
        handle = get(parent, number)
        if (kind := raw.FPDFPageObj_GetType(handle)) != raw.FPDF_PAGEOBJ_FORM:
            yield handle, kind, matrix
        elif depth < _DEEPEST_FORM:
            raw.FPDFPageObj_GetMatrix(handle, stated := raw.FS_MATRIX())
            own = pdfium().PdfMatrix.from_raw(stated)
            yield from _objects(handle, own if matrix is None else own.multiply(matrix), depth + 1)


def _is_whole(image: Any) -> bool:
    filters = image.get_filters(skip_simple=True)
    data = image.get_data(decode_simple=True)
    if not filters:
        width, height = image.get_px_size()
        if len(data) >= width * height * 4:  # spares the decoding that its depth takes
            return True
        bits = image.get_metadata().bits_per_pixel
        # PDFium gives the depth after decoding, where the file may have a palette of 2 bits.
        return bits > 0 and any(
            len(data) >= size if depth >= bits else len(data) == size
            for depth in (1, 2, 3, 4, 6, 8, 12, 24, 32)
            if (size := height * math.ceil(width * depth / 8))
        )
    if filters[0] in ("DCTDecode", "DCT") and _is_cut_short(bytes(data)):
        return False
    bitmap = pdfium().raw.FPDFImageObj_GetBitmap(image)
    pdfium().raw.FPDFBitmap_Destroy(bitmap)
    return len(data) > 0 and bool(bitmap)


def _is_cut_short(jpeg: bytes) -> bool:
    """Some scanners leave out only the mark that ends the file, so then decoding has to tell."""
    if jpeg.rstrip(b"\0\r\n ").endswith(b"\xff\xd9"):
        return False
    try:
        with Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as image:
            image.draft(None, (1, 1))
            image.load()
    except (OSError, SyntaxError):
        return True
    return False


def check_empty_page(source: Path | bytes, number: int) -> None:
    """A page in which PDFium finds nothing is blank, or else its contents are lost."""
    pikepdf = require("pikepdf", "reading a PDF")
    try:
        with pikepdf.open(io.BytesIO(source) if isinstance(source, bytes) else source) as file:
            page = file.pages[number - 1]
            file.get_warnings()
            operators = pikepdf.parse_content_stream(page, "Do")
            forms = page.get("/Resources", {}).get("/XObject", {})
            drawn = [forms.get(operands[0]) for operands, _ in operators]
            is_whole = all(each is not None and each.read_bytes() is not None for each in drawn)
            is_whole = is_whole and not file.get_warnings()
    except (pikepdf.PdfError, IndexError, TypeError, AttributeError):
        is_whole = False
    if not is_whole:
        raise InputError("the page is damaged: its contents cannot be decoded")
