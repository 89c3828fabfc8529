"""A model with its configuration, and the compiled models as one input meets them."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from oarlock.core.ops.ctc import GreedyCtc
from oarlock.core.types import Array
from oarlock.errors import InputError, LimitError
from oarlock.model import Model, Predictor
from oarlock.model.model import with_last_op
from oarlock.pipeline.configuration.processor import Processor
from oarlock.pipeline.configuration.settled import Configuration
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.text import Text
from oarlock.pipeline.preprocessing.steps import Frame

Line = TypeVar("Line")
Outcome = TypeVar("Outcome")
Progress = Callable[[int, int], None]  # told how many of a page's regions are read, of how many


def pools_take_work() -> bool:
    """They take none once the main thread has ended, though other threads may go on."""
    return threading.main_thread().is_alive()


@dataclass(frozen=True, eq=False)
class Stage:
    model: Model
    configuration: Configuration | None  # None if no sample is an image
    per_line: bool = False  # compiled for one thread, since a page's lines are spread over them
    precision: str | None = None  # if not the job's
    processor: Processor | None = None  # in place of a configuration, if the model generates

    def compile(self, engine: str, threads: int | None, precision: str) -> Predictor:
        postprocessor = self.configuration and self.configuration.postprocessor
        is_fused = isinstance(postprocessor, Text) and postprocessor.fused_classes
        model = with_last_op(self.model, GreedyCtc()) if is_fused else self.model
        threads = 1 if self.per_line else threads
        return model.compile(engine, threads, precision=self.precision or precision)

    def feed(self, rgb: Array) -> dict[str, Array]:
        """The model's inputs for an image."""
        if self.processor:
            inputs = self.processor.feed([self.processor.question(rgb)])
            return {name: inputs[name] for name in self.input_names}
        assert self.configuration is not None
        return self.configuration.feed(self.configuration.preprocess(rgb), self.input_names)

    @property
    def input_names(self) -> list[str]:
        return [info.name for info in self.model.inputs]


@dataclass(frozen=True)
class Predictors:
    """Runs a job's stages. `deadline` and `turn` belong to one caller; the rest is shared."""

    by_stage: Mapping[Stage, Predictor]
    threads: int
    deadline: float | None = None  # by time.monotonic
    turn: AbstractContextManager[Any] = field(default_factory=nullcontext)  # held while models run
    spreading: threading.Lock = field(default_factory=threading.Lock)
    progress: Progress = field(default=lambda done, total: None)

    def run(self, stage: Stage, inputs: Mapping[str, Any]) -> list[Any]:
        with self.turn:
            return self.by_stage[stage].run(inputs, self._seconds_left())

    def infer(
        self, stage: Stage, rgb: Array, configuration: Configuration | None = None
    ) -> tuple[list[Array], Frame]:
        """Preprocess an image, by this configuration or the stage's own, and run the model."""
        configuration = configuration or stage.configuration
        assert configuration is not None
        frame = configuration.preprocess(rgb)
        outputs = self.run(stage, configuration.feed(frame, stage.input_names))
        arrays = [np.asarray(output) for output in outputs]
        if configuration.batch > 1:
            arrays = [array[:1] for array in arrays]
        if arrays[0].size and np.isnan(arrays[0].max()):
            raise InputError("the model gave NaN for it; `raw=True` shows the arrays")
        return arrays, frame

    def predict(self, stage: Stage, rgb: Array) -> Decoded:
        assert stage.configuration is not None and stage.configuration.postprocessor is not None
        return stage.configuration.postprocessor(*self.infer(stage, rgb))

    def for_each(
        self,
        work: Callable[[Predictors, Line], Outcome],
        lines: Sequence[Line],
        cost: Callable[[Line], float] = lambda line: 0,
    ) -> list[Outcome]:
        """Spread lines over the threads, unless another caller's lines have them."""
        in_turn = replace(self, turn=nullcontext())
        with self.turn:
            is_worthwhile = min(self.threads, len(lines)) > 1 and pools_take_work()
            if not (is_worthwhile and self.spreading.acquire(blocking=False)):
                return [work(in_turn, line) for line in lines]
            pool = ThreadPoolExecutor(self.threads, "oarlock-line")
            try:
                # The cheapest go last, so that the threads finish together.
                order = sorted(range(len(lines)), key=lambda number: -cost(lines[number]))
                futures = {number: pool.submit(work, in_turn, lines[number]) for number in order}
                wait(futures.values(), return_when=FIRST_EXCEPTION)  # Waking for each takes a core.
                done = {number: future.result() for number, future in futures.items()}
                return [done[number] for number in range(len(lines))]
            finally:
                self.spreading.release()
                pool.shutdown(cancel_futures=True)

    def _seconds_left(self) -> float | None:
        if self.deadline is None:
            return None
        if (left := self.deadline - time.monotonic()) <= 0:
            raise LimitError("the run went past its timeout")
        return left
