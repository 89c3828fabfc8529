"""The hooks of `ocrmypdf --plugin oarlock.plugins.ocrmypdf`.

It has no entry point, since OCRmyPDF would load that into every run.
"""

from __future__ import annotations

from argparse import ArgumentParser
from typing import Any

from ocrmypdf import OcrOptions, hookimpl
from ocrmypdf.builtin_plugins import tesseract_ocr
from ocrmypdf.exceptions import BadArgsError

from oarlock.machine.cores import default_threads
from oarlock.plugins.ocrmypdf.engine import OarlockOcrEngine
from oarlock.plugins.ocrmypdf.models import MODEL_FLAGS, chosen_models


@hookimpl
def initialize(plugin_manager: Any) -> None:
    # That plugin insists on Tesseract's program, whichever engine is used.
    plugin_manager.set_blocked(tesseract_ocr.__name__)


@hookimpl
def register_options() -> dict[str, Any]:
    """OCRmyPDF's own checks read `options.tesseract`."""
    return {"tesseract": tesseract_ocr.TesseractOptions}


@hookimpl
def add_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("Oarlock", "A MODEL is a path, or a published model's name")
    for name, (metavar, purpose) in MODEL_FLAGS.items():
        group.add_argument(f"--oarlock-{name}", metavar=metavar, help=purpose)


@hookimpl
def check_options(options: OcrOptions) -> None:
    if options.ocr_engine == "none":
        return
    if options.ocr_engine == "tesseract":
        raise BadArgsError("Oarlock's plugin replaces Tesseract. To use Tesseract, leave it out")
    for name in options.model_dump(exclude_defaults=True, include=_tesseract_fields()):
        raise BadArgsError(f"{name} is an option of Tesseract, which Oarlock's plugin replaces")
    _, *classifier, _ = chosen_models(options)
    if options.rotate_pages and not classifier:
        raise BadArgsError("--rotate-pages needs a line classifier; give --oarlock-classifier")


def _tesseract_fields() -> set[str]:
    return {name for name in OcrOptions.model_fields if name.startswith(("tesseract_", "user_"))}


@hookimpl
def validate(pdfinfo: Any, options: OcrOptions) -> None:
    """Each worker keeps to one thread, unless there are too few pages to fill `--jobs`."""
    jobs = min(options.jobs or default_threads(), default_threads())
    pages = len(options.pages or pdfinfo)
    can_take_turns = options.use_threads or pages == 1
    options.extra_attrs["oarlock_threads"] = jobs if pages < jobs and can_take_turns else 1


@hookimpl
def get_ocr_engine(options: OcrOptions | None) -> OarlockOcrEngine | None:
    return None if options is not None and options.ocr_engine == "none" else OarlockOcrEngine()
