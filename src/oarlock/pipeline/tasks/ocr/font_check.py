"""A PDF's font may give its glyphs the wrong characters. Recognizing a few of them tells."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass, field, replace
from itertools import compress

from oarlock.pipeline.direction import in_logical_order
from oarlock.pipeline.inputs.page import Page
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.text_boxes import cut_out
from oarlock.pipeline.tasks.ocr.recognition import LineRecognizer
from oarlock.pipeline.tasks.stages import Predictors

_LEAST_SIMILARITY = 0.5
_SURE_SCORE = 0.9
_MOST_REMEMBERED = 4096


@dataclass(frozen=True)
class FontCheck:
    recognizer: LineRecognizer
    _passed: set[str] = field(default_factory=set, compare=False)

    def __call__(self, predictors: Predictors, page: Page) -> Page:
        """Without the lines in fonts that fail, which are left to be recognized."""
        if page.layer is None:
            return page
        if len(self._passed) > _MOST_REMEMBERED:
            self._passed.clear()
        samples = [each for each in page.layer.samples if each["font"] not in self._passed]
        if not samples:
            return page
        verdicts = predictors.for_each(lambda own, each: self._agrees(own, page, each), samples)
        self._passed.update(each["font"] for each in compress(samples, verdicts))
        failed = {each["font"] for each, agrees in zip(samples, verdicts) if not agrees}
        if not failed:
            return page
        is_kept = [failed.isdisjoint(fonts) for fonts in page.layer.fonts]
        return replace(page, lines=tuple(compress(page.lines, is_kept)), layer=None)

    def _agrees(self, predictors: Predictors, page: Page, sample: Decoded) -> bool:
        from rapidfuzz.distance import Indel

        reading = self.recognizer(predictors, cut_out(page.rgb, sample["corners"]))
        stated, read = _plain(sample["text"]), _plain(in_logical_order(reading.text))
        if Indel.normalized_similarity(stated, read) >= _LEAST_SIMILARITY:
            return True
        if 2 * sum(map(self.recognizer.knows, stated)) > len(stated):
            return False
        # A script that the recognizer lacks is trusted, unless the pixels clearly show another.
        return reading.score < _SURE_SCORE or sum(map(str.isalnum, read)) < 0.8 * len(stated)


def _plain(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).lower().split())
