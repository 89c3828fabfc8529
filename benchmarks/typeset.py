"""PDF files of known wording, on A4 pages. The same seed gives the same pages."""

import ctypes
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .drawn_lines import WORDS

WIDTH, HEIGHT, MARGIN, GUTTER = 595, 842, 60, 24  # in points
FONTS = ("Times-Roman", "Helvetica")  # every reader of PDF has them


@dataclass(frozen=True)
class Line:
    text: str
    left: float
    top: float
    size: float


@dataclass(frozen=True)
class Page:
    lines: Sequence[Line]  # in reading order
    angle: int  # how far clockwise it lies
    font: str


def page_of(columns: int, angle: int, seed: int) -> Page:
    """A title and a paragraph across the page, then the columns, then a footer."""
    rng = random.Random(seed)
    across = WIDTH - 2 * MARGIN
    lines = [Line(_words(rng, 36).capitalize(), 170, MARGIN, 17)]
    lines += _paragraphs(rng, MARGIN, across, range(100, 148, 16))
    width = (across - GUTTER * (columns - 1)) / columns
    for column in range(columns):
        tops = range(165, 740 - 90 * column, 16)
        lines += _paragraphs(rng, MARGIN + column * (width + GUTTER), width, tops)
    lines.append(Line(f"Sheet {seed + 11} of the annual report", MARGIN, 790, 10))
    return Page(lines, angle, FONTS[seed % len(FONTS)])


def _paragraphs(rng: random.Random, left: float, width: float, tops: range) -> list[Line]:
    size = 11
    full = int(width / (0.5 * size))  # letters
    # Now and then a paragraph ends, with a short line.
    lengths = [full if rng.random() > 0.15 else rng.randint(15, full) for _ in tops]
    return [Line(_words(rng, letters), left, top, size) for top, letters in zip(tops, lengths)]


def _words(rng: random.Random, letters: int) -> str:
    text = rng.choice(WORDS.split())
    while True:
        word = rng.choice(WORDS.split()) if rng.random() > 0.05 else str(rng.randrange(2000))
        if len(longer := f"{text} {word}") > letters:
            return text
        text = longer


def save_pdf(pages: Sequence[Page], path: Path) -> None:
    import pypdfium2
    from pypdfium2 import raw

    with pypdfium2.PdfDocument.new() as document:
        for page in pages:
            sheet = document.new_page(WIDTH, HEIGHT)
            for line in page.lines:
                text = raw.FPDFPageObj_NewTextObj(document, page.font.encode(), line.size)
                letters = ctypes.create_string_buffer(f"{line.text}\0".encode("utf-16-le"))
                raw.FPDFText_SetText(text, ctypes.cast(letters, raw.FPDF_WIDESTRING))
                raw.FPDFPageObj_Transform(text, 1, 0, 0, 1, line.left, HEIGHT - line.top)
                raw.FPDFPage_InsertObject(sheet, text)
            sheet.gen_content()
            sheet.set_rotation(page.angle)
        document.save(path)
