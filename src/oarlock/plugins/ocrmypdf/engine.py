"""Oarlock behind OCRmyPDF's `OcrEngine` interface."""

from __future__ import annotations

import logging
import warnings
from pathlib import Path

import numpy as np
from ocrmypdf import OcrElement, OcrEngine, OcrOptions, OrientationConfidence
from ocrmypdf.font import MultiFontManager
from ocrmypdf.fpdf_renderer import Fpdf2PdfRenderer
from PIL import Image

from oarlock._version import __version__
from oarlock.core.types import Array
from oarlock.pipeline.inputs.images import Decoding
from oarlock.pipeline.outputs.exports import hocr
from oarlock.pipeline.outputs.exports.document import ExportTarget, OcrDocument
from oarlock.pipeline.postprocessing import Decoded
from oarlock.plugins.ocrmypdf.angles import page_orientation, page_skew
from oarlock.plugins.ocrmypdf.elements import page_element
from oarlock.plugins.ocrmypdf.models import pipelines_for

_log = logging.getLogger("ocrmypdf.oarlock")  # so it obeys --quiet, and gives the page's number
# A doubtful page is logged instead.
warnings.filterwarnings("ignore", category=UserWarning, module=r"oarlock\.plugins\.ocrmypdf\.")


class OarlockOcrEngine(OcrEngine):
    @staticmethod
    def version() -> str:
        return __version__

    @staticmethod
    def creator_tag(options: OcrOptions) -> str:
        return str(OarlockOcrEngine())

    def __str__(self) -> str:
        return f"Oarlock {__version__}"

    @staticmethod
    def languages(options: OcrOptions) -> set[str]:
        """`check_options` has refused those that no one recognizer reads."""
        return set(options.languages)

    @staticmethod
    def get_orientation(input_file: Path, options: OcrOptions) -> OrientationConfidence:
        return OrientationConfidence(*page_orientation(pipelines_for(options), _rgb(input_file)))

    @staticmethod
    def get_deskew(input_file: Path, options: OcrOptions) -> float:
        return page_skew(pipelines_for(options).find_lines(_rgb(input_file)))

    @staticmethod
    def supports_generate_ocr() -> bool:
        return True

    @staticmethod
    def generate_ocr(
        input_file: Path, options: OcrOptions, page_number: int = 0
    ) -> tuple[OcrElement, str]:
        record = _read(input_file, options)
        return page_element(record, page_number), _sidecar(record)

    @staticmethod
    def generate_pdf(
        input_file: Path, output_pdf: Path, output_text: Path, options: OcrOptions
    ) -> None:
        """For `--pdf-renderer sandwich`."""
        page, text = OarlockOcrEngine.generate_ocr(input_file, options)
        Fpdf2PdfRenderer(page, page.dpi, MultiFontManager()).render(output_pdf)
        output_text.write_text(text, "utf-8")

    @staticmethod
    def generate_hocr(
        input_file: Path, output_hocr: Path, output_text: Path, options: OcrOptions
    ) -> None:
        """Only OCRmyPDF's experimental `_pdf_to_hocr` asks for it."""
        record = _read(input_file, options)
        document = OcrDocument(input_file.name, input_file, Decoding(), lambda: iter([record]))
        with output_hocr.open("wb") as file:
            hocr.write([document], ExportTarget(file))
        output_text.write_text(_sidecar(record), "utf-8")


def _read(path: Path, options: OcrOptions) -> Decoded:
    with Image.open(path) as image:
        record = pipelines_for(options).read_page(image) | {"dpi": float(image.info["dpi"][0])}
    if "warning" in record:
        _log.warning("%s", record["warning"])
    return record


def _sidecar(record: Decoded) -> str:
    return "".join(f"{line['text']}\n" for line in record["lines"])


def _rgb(path: Path) -> Array:
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))
