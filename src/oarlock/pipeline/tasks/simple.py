"""How a job's models work together on one page."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from oarlock.core.types import Array
from oarlock.pipeline.direction import in_logical_order
from oarlock.pipeline.inputs.page import Page
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.tasks.ocr.recognition import LineRecognizer
from oarlock.pipeline.tasks.orientation import Orienter, turned_back, turned_page
from oarlock.pipeline.tasks.stages import Predictors, Stage

Task = Callable[[Predictors, Page], Decoded]


@dataclass(frozen=True)
class OneModel:
    stage: Stage

    def __call__(self, predictors: Predictors, page: Page) -> Decoded:
        return predictors.predict(self.stage, page.rgb)


@dataclass(frozen=True)
class DetectLines:
    detect: Callable[[Predictors, Array], list[Decoded]]

    def __call__(self, predictors: Predictors, page: Page) -> Decoded:
        return {"lines": self.detect(predictors, page.rgb)}


@dataclass(frozen=True)
class RecognizeLine:
    recognizer: LineRecognizer

    def __call__(self, predictors: Predictors, page: Page) -> Decoded:
        reading = self.recognizer(predictors, page.rgb)
        return {"text": in_logical_order(reading.text), "score": reading.score}


@dataclass(frozen=True)
class UprightFirst:
    """Turns the page as a classifier says, before another task sees it."""

    orienter: Orienter
    task: Task

    def __call__(self, predictors: Predictors, page: Page) -> Decoded:
        turns = self.orienter.turns(predictors, page.rgb)
        upright = turned_page(page, turns)
        return turned_back(self.task(predictors, upright), upright.rgb, turns)
