"""The samples of `oarlock quantize`: arrays, images, pages, or the lines cut from pages."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from PIL import Image

from oarlock.core.types import Array
from oarlock.errors import InputError
from oarlock.pipeline.api import Pipeline
from oarlock.pipeline.inputs.images import Decoding, decode_image
from oarlock.pipeline.inputs.items import Item, read_items
from oarlock.pipeline.inputs.sources import Sample, Samples
from oarlock.pipeline.postprocessing.text_boxes import cut_out
from oarlock.pipeline.runners.plan import read_inputs
from oarlock.pipeline.tasks.stages import Stage

LabeledSample = tuple[str, dict[str, Any]]  # a name for messages, and a model's inputs

_LOWEST_BLOCK, _LOWEST_PAGE = 96, 480  # pixels of height
_MOST_STROKES = 10  # that lie above each other in one line; a dense Chinese character has nine
_PAGES_TO_BE_SURE = 8  # It stops early once pages outnumber lines by this many.


class SampleReader:
    """Preprocesses samples one at a time, and skips those that cannot be used."""

    def __init__(
        self, stage: Stage, files: Samples, takes_lines: bool, detector: Pipeline | None
    ) -> None:
        self.first: dict[str, Any] = {}
        self._stage, self._files = stage, files
        self._takes_lines, self._detector = takes_lines, detector
        self._first_fault = self._first_page = ""
        self._tried = self._faults = self._pages = 0

    def read(self, progress: Callable[[str, int, int], None]) -> Iterator[LabeledSample]:
        for done, file in enumerate(self._files):
            progress("calibrating", done, len(self._files))
            for label, inputs in self._samples_of(file):
                self.first = self.first or inputs
                yield label, inputs
        self._refuse_pages(1)
        if not self.first:
            raise InputError(
                f"no sample is usable. The first fault is {self._first_fault}\n"
                "Give images or arrays that `oarlock run` takes."
            )

    def warnings(self) -> Iterator[str]:
        if self._faults:
            count = f"{self._faults} of {self._tried} {'pages' if self._detector else 'samples'}"
            yield f"{count} were left out, such as {self._first_fault}"

    def _samples_of(self, file: Sample) -> Iterator[LabeledSample]:
        if not file.is_image:
            with self._trying(file.label):
                yield file.label, read_inputs(self._stage, file)
            return
        for item in read_items(file, Decoding()):
            with self._trying(item.sample.label):
                yield from self._images_in(item.sample.label, _pixels(item))
            self._refuse_pages(_PAGES_TO_BE_SURE)

    @contextmanager
    def _trying(self, label: str) -> Iterator[None]:
        self._tried += 1
        try:
            yield
        except InputError as error:
            self._first_fault = self._first_fault or f"{label}: {error}"
            self._faults += 1

    def _images_in(self, label: str, rgb: Array) -> Iterator[LabeledSample]:
        if self._detector is not None:
            if not (lines := self._detector(rgb)["lines"]):
                raise InputError("the detector finds no text in it")
            for number, line in enumerate(lines, 1):
                yield f"{label}, line {number}", self._inputs(cut_out(rgb, line["corners"]))
        elif self._takes_lines and is_page(rgb):
            self._first_page = self._first_page or label
            self._pages += 1
            raise InputError("it is a page, not one line of text")
        else:
            yield label, self._inputs(rgb)

    def _inputs(self, rgb: Array) -> dict[str, Any]:
        configuration = self._stage.configuration
        assert configuration is not None
        return configuration.feed(configuration.preprocess(rgb), self._stage.input_names)

    def _refuse_pages(self, excess: int) -> None:
        if self._pages - (self._tried - self._faults) >= excess:
            raise InputError(
                f"a recognizer reads single lines, but the samples are pages, such as "
                f"{self._first_page}. Name a text detector with --detector MODEL to cut the lines "
                "from them, or give images of lines."
            )


def _pixels(item: Item) -> Array:
    if isinstance(item.content, Exception):
        raise item.content
    return decode_image(item.content[0]) if isinstance(item.content, list) else item.content.rgb


def is_page(rgb: Array) -> bool:
    """Whether it is too tall for one line of text, or has too many strokes above each other."""
    height, width = rgb.shape[:2]
    if height < _LOWEST_BLOCK:
        return False
    if height >= _LOWEST_PAGE and width < 3 * height:
        return True
    gray = np.asarray(Image.fromarray(rgb).convert("L").reduce(math.ceil(height / _LOWEST_PAGE)))
    darkest, brightest = np.quantile(gray, [0.005, 0.995])
    levels = (gray - darkest) / (brightest - darkest or 1)
    # Middle grays count as neither ink nor paper, so that noise makes no strokes.
    columns = (column[abs(column - 0.5) > 0.2] > 0.5 for column in levels.T)
    strokes = [np.count_nonzero(np.diff(column)) / 2 for column in columns]
    return bool(np.quantile(strokes, 0.9) > _MOST_STROKES)
