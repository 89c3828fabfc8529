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
from oarlock.pipeline.inputs.pdf.library import (
    ADDRESS,
    INT,
    POINTS_PER_INCH,
    address_of,
    pdfium,
    quick_call,
)

# Shares of the page's area.
_SCAN = 0.25  # that images cover on a scanned page
_ORNAMENT = 0.02  # below which an image does not count
_DEEPEST_FORM = 15
_RECTANGLE = 5  # segments
_MANY_PATHS = 200  # A plotter's letters are made of single strokes.


@dataclass(frozen=True)
class _Image:
    handle: Any
    share: float  # of the page
    dpi: float


class Contents:
    def __init__(self, page: Any) -> None:
        raw = pdfium().raw
        self._images: list[_Image] = []
        self.texts: dict[int, int] = {}  # the address of each visible text object, and its font's
        self.is_empty, self.has_invisible_text = True, False
        self._has_drawings = raw.FPDFPage_GetAnnotCount(page) > 0
        self.may_draw_text = _has_marks(page)  # in any way but with a font
        mode_of = quick_call("FPDFTextObj_GetTextRenderMode", INT, ADDRESS)
        font_of = quick_call("FPDFTextObj_GetFont", ADDRESS, ADDRESS)
        count_segments = quick_call("FPDFPath_CountSegments", INT, ADDRESS)
        hidden, shapes = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP), 0
        for address, kind, matrix in _objects(address_of(page.raw), None):
            self.is_empty = False
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                if mode_of(address) not in hidden:
                    self.texts[address] = font_of(address)
                else:
                    self.has_invisible_text = True
            elif kind == raw.FPDF_PAGEOBJ_IMAGE:
                handle = ctypes.cast(address, raw.FPDF_PAGEOBJECT)
                self._add_image(pdfium().PdfObject(handle, page=page, pdf=page.pdf), matrix, page)
            else:
                shapes += 1
                self._has_drawings |= kind == raw.FPDF_PAGEOBJ_PATH
                self.may_draw_text = self.may_draw_text or count_segments(address) > _RECTANGLE
        self.may_draw_text |= bool(self._images) or shapes > _MANY_PATHS
        self.has_more_than_text = self.may_draw_text or shapes > 0
        self.fonts = {
            at: ctypes.cast(at, raw.FPDF_FONT) for at in dict.fromkeys(self.texts.values())
        }
        self.absent_fonts = [
            at for at in self.fonts if not raw.FPDFFont_GetIsEmbedded(self.fonts[at])
        ]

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


def _has_marks(page: Any) -> bool:
    """Whether it has annotations other than links, such as stamps and the fields of a form."""
    raw = pdfium().raw
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        raw.FPDFPage_CloseAnnot(annotation)
        if kind != raw.FPDF_ANNOT_LINK:
            return True
    return False


def _objects(parent: int, matrix: Any, depth: int = 0) -> Iterator[tuple[int, int, Any]]:
    """Each object of a page or a form, its kind, and the matrix of the forms around it."""
    raw, prefix = pdfium().raw, "FPDFFormObj" if depth else "FPDFPage"
    get = quick_call(f"{prefix}_GetObject", ADDRESS, ADDRESS, ctypes.c_ulong if depth else INT)
    kind_of, form = quick_call("FPDFPageObj_GetType", INT, ADDRESS), raw.FPDF_PAGEOBJ_FORM
    for number in range(quick_call(f"{prefix}_CountObjects", INT, ADDRESS)(parent)):
        address = get(parent, number)
        if (kind := kind_of(address)) != form:
            yield address, kind, matrix
        elif depth < _DEEPEST_FORM:
            stated = raw.FS_MATRIX()
            raw.FPDFPageObj_GetMatrix(ctypes.cast(address, raw.FPDF_PAGEOBJECT), stated)
            own = pdfium().PdfMatrix.from_raw(stated)
            yield from _objects(address, own if matrix is None else own.multiply(matrix), depth + 1)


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
