"""OCR engines with their default settings, each as a function from a page's file to its text."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # Python 3.7 imports this file too.
    from collections.abc import Callable

    PageReader = Callable[[str], str]


def _oarlock(detector: str, recognizer: str, **options: bool) -> PageReader:
    import oarlock

    pipeline = oarlock.Pipeline(detector, recognizer, **options)
    return lambda path: pipeline(path)["text"]


def _faster_paddle(detector: str, recognizer: str) -> PageReader:
    """Its wheel holds the same two models."""
    from faster_paddle import OcrEngine

    engine = OcrEngine(model_size="small")
    return lambda path: engine.ocr(Path(path).read_bytes())["text"]


def _rapidocr(detector: str, recognizer: str) -> PageReader:
    from rapidocr import EngineType, RapidOCR

    params = {"Global.log_level": "error", "Global.use_cls": False}
    params |= {f"{part}.engine_type": EngineType.OPENVINO for part in ("Det", "Rec")}
    engine = RapidOCR(params=params | {"Det.model_path": detector, "Rec.model_path": recognizer})
    return lambda path: "\n".join(engine(path).txts or ())


PAGE_READERS = {
    "oarlock": _oarlock,
    "oarlock_fast": partial(_oarlock, fast=True),
    "faster_paddle": _faster_paddle,
    "rapidocr": _rapidocr,
}
