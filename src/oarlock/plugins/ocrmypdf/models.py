"""The models that OCRmyPDF's options ask for, loaded once for all of its workers."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from typing import Any

from ocrmypdf import OcrOptions
from ocrmypdf.exceptions import BadArgsError, ExitCodeException

from oarlock.core.types import Array
from oarlock.errors import OarlockError, with_flags
from oarlock.pipeline.api import Pipeline
from oarlock.pipeline.ocr_models import OCR_DEFAULTS, choose_ocr_models
from oarlock.pipeline.postprocessing import Decoded

MODEL_FLAGS = {
    "models": ("NAME", "Another size or generation, such as tiny or PP-OCRv5."),
    "detector": ("MODEL", "Find lines with this model."),
    "recognizer": ("MODEL", "Recognize lines with this model, whatever -l says."),
    "classifier": ("MODEL", "Turn lines upright with this model, or with none."),
    "labels": ("FILE", "The dictionary, for a recognizer that has none of its own."),
}
_PAGE_OPTIONS = OCR_DEFAULTS | {"words": True, "blocks": True}


class SharedPipelines:
    """`models` are a detector, any line classifier, and a recognizer."""

    def __init__(self, models: tuple[Any, ...], labels: Any, threads: int) -> None:
        self._models, self._labels, self._threads = models, labels, threads
        self._loading = threading.Lock()
        self._loaded: dict[tuple[Any, ...], Pipeline] = {}
        # With several threads one page keeps them all busy, so pages take turns.
        self._turn = threading.Lock() if threads > 1 else nullcontext()

    def read_page(self, image: Any) -> Decoded:
        return self._run(image, self._models, labels=self._labels, **_PAGE_OPTIONS)

    def find_lines(self, rgb: Array) -> list[Decoded]:
        return list(self._run(rgb, self._models[:1], task="text-boxes")["lines"])

    def read_line(self, rgb: Array) -> Decoded:
        return self._run(rgb, self._models[-1:], task="text", labels=self._labels)

    def _run(self, image: Any, models: tuple[Any, ...], **options: Any) -> Decoded:
        with _reported_as(ExitCodeException):
            with self._loading:
                if models not in self._loaded:
                    self._loaded[models] = Pipeline(*models, threads=self._threads, **options)
            with self._turn:
                return self._loaded[models](image)


_cached_pipelines = lru_cache(maxsize=4)(SharedPipelines)  # A program may run many jobs.
_cache_lock = threading.Lock()


def pipelines_for(options: OcrOptions) -> SharedPipelines:
    models, given = chosen_models(options), options.extra_attrs
    with _cache_lock:
        return _cached_pipelines(
            models, given.get("oarlock_labels"), given.get("oarlock_threads", 1)
        )


def chosen_models(options: OcrOptions) -> tuple[Any, ...]:
    given = {name: options.extra_attrs.get(f"oarlock_{name}") for name in MODEL_FLAGS}
    del given["labels"]
    # -l always has a value, and also states the PDF's language.
    lang = "+".join(options.languages) if given["recognizer"] is None else None
    with _reported_as(BadArgsError):
        return tuple(choose_ocr_models(lang=lang, **given))


@contextmanager
def _reported_as(kind: type[Exception]) -> Iterator[None]:
    """OCRmyPDF prints its own errors without a traceback."""
    try:
        yield
    except OarlockError as error:
        flags = rf"--({'|'.join(MODEL_FLAGS)})\b"
        raise kind(re.sub(flags, r"--oarlock-\1", with_flags(str(error)))) from error
