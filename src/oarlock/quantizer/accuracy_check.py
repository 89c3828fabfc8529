"""Compares int8 with float32 on the test samples, and leaves sensitive layers in float."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from oarlock.core.graph import Graph
from oarlock.engines import Options, create_engine
from oarlock.errors import InputError
from oarlock.frontends.common.boundary import Lowered
from oarlock.passes.qdq import Int8Layers, with_switches
from oarlock.passes.weighted_layers import WeightedLayer
from oarlock.quantizer.agreement import Agreement, Limits, agreement_of
from oarlock.quantizer.float_graph import FloatGraph
from oarlock.quantizer.held_out import DiskList
from oarlock.quantizer.measures import (
    MEASURES,
    RELATIVE,
    Measure,
    Outputs,
    evident_task,
    is_legible,
    relative_error,
)
from oarlock.quantizer.samples import CalibrationSample

Progress = Callable[[str, int, int], None]  # the stage's name, its steps done, and its total

# Each layer's sensitivity takes one run per sample, so fewer are used if they are large.
_SENSITIVITY_SAMPLES, _SENSITIVITY_ELEMENTS = 6, 400_000
_LEAST_READ = 1 / 4  # of a recognizer's test samples


@dataclass(frozen=True)
class Trial:
    int8_layers: Int8Layers
    agreement: Agreement


class AccuracyCheck:
    def __init__(
        self,
        source: FloatGraph,
        samples: DiskList,
        perturbed: Iterable[CalibrationSample],
        task: str | None,
        folder: Path,
        options: Options,
        progress: Progress,
    ) -> None:
        self._source, self._samples = source, samples
        self._options, self._progress = options, progress
        self._expected = DiskList(folder, "expected")
        run = self._runner(source.lowered)
        for sample in samples:
            self._expected.append(run(sample))
        self._for_task = self._measure_of_task(task)
        # Where float32 finds nothing, any model that finds nothing would pass.
        has_evidence = any(map(self._for_task.has_evidence, self._expected))
        self.measure = self._for_task if has_evidence else RELATIVE
        self._perturbed = DiskList(folder, "perturbed")
        self._expected_perturbed = DiskList(folder, "expected-perturbed")
        # Weak detections are reordered by any noise, which would inflate the relative error.
        for sample in perturbed if has_evidence else ():
            with suppress(InputError):  # The model need not take what the user never gave it.
                outputs = run(sample)
                if self.measure.fits(outputs[0]) and np.isfinite(outputs[0]).all():
                    self._perturbed.append(sample)
                    self._expected_perturbed.append(outputs)

    def _runner(self, lowered: Lowered) -> Callable[[CalibrationSample], Outputs]:
        engine = create_engine("native", lowered.graph, self._options)
        return lambda sample: sample.run(engine, lowered)[: len(lowered.output_lods)]

    def _measure_of_task(self, task: str | None) -> Measure:
        """The named task's measure, or else that of the task inferred from the outputs."""
        if task is None:
            ((evident, votes),) = Counter(map(evident_task, self._expected)).most_common(1)
            if evident is None or votes <= len(self._expected) / 2:
                return RELATIVE
        measure = MEASURES[task or evident or ""]
        misfit = next((x[0] for x in self._expected if not measure.fits(x[0])), None)
        if task and misfit is not None:
            raise InputError(
                f"the model's first output is {misfit.dtype}{list(misfit.shape)}, which does not "
                f"suit the task {task!r}. Name another task, or none."
            )
        return measure if misfit is None else RELATIVE

    def lack_of_text(self) -> str | None:
        """A message if the samples hold too little text to calibrate or test an OCR model."""
        task, count = self._for_task.task, len(self._expected)
        if task == "text-boxes" and self.measure is RELATIVE:
            return (
                f"the float model finds no text in any of the {count} test samples. Give pages "
                "like those of real use."
            )
        if task == "text" and (read := sum(map(is_legible, self._expected))) < _LEAST_READ * count:
            return (
                f"the float model reads text in {read} of the {count} test samples. A recognizer "
                "needs images of single lines; `oarlock quantize` cuts them from pages if it is "
                "given a text detector with --detector MODEL."
            )
        return None

    def evaluate(self, int8_layers: Int8Layers) -> Trial:
        run, compare = self._runner(self._source.with_int8(int8_layers)), self.measure.compare
        given = compare(zip(map(run, self._samples), self._expected))
        perturbed = compare(zip(map(run, self._perturbed), self._expected_perturbed))
        agreement = agreement_of(self.measure, given, perturbed, len(self._perturbed))
        return Trial(int8_layers, agreement)

    def sensitivities(self, int8_layers: Int8Layers) -> dict[WeightedLayer, float]:
        """The relative error with each layer alone in int8.

        It is measured at the last layers, before an argmax or NMS can hide it.
        """
        source, graph = self._source, self._source.graph
        ends = [layer.node.output for layer in source.last_layers()]
        switched = with_switches(Graph(graph.inputs, graph.nodes, ends), int8_layers)
        engine = create_engine("native", switched, self._options)
        samples, elements = [], 0
        for sample in islice(self._samples, _SENSITIVITY_SAMPLES):
            if elements < _SENSITIVITY_ELEMENTS:
                samples.append(sample)
                elements += sum(x.size for x in sample.arrays)
        samples += islice(self._perturbed, (len(samples) + 1) // 2)

        def outputs(chosen: WeightedLayer | None) -> Iterator[Outputs]:
            switches = [np.array(layer is chosen) for layer in int8_layers]
            for sample in samples:
                yield [np.array(y) for y in sample.run(engine, source.lowered, switches)]

        expected, sensitivities = list(outputs(None)), {}
        for done, layer in enumerate(int8_layers):
            self._progress("measuring sensitivity", done, len(int8_layers))
            sensitivities[layer] = relative_error(zip(outputs(layer), expected))
        return sensitivities

    def search(
        self, int8_layers: Int8Layers, sensitivities: dict[WeightedLayer, float], limits: Limits
    ) -> Trial:
        """As many of the least sensitive layers as keep within the limits."""
        order = sorted(int8_layers, key=sensitivities.__getitem__)
        best, most_passing, fewest_failing = None, 0, len(order) + 1
        count, tries = len(order), 0
        while count > most_passing:
            self._progress("testing accuracy", tries, 2 * len(order).bit_length())
            trial = self.evaluate({layer: int8_layers[layer] for layer in order[:count]})
            if limits.breach(trial.agreement) is None:
                best, most_passing = trial, count
            else:
                fewest_failing = count
            # A few layers cause most of the error, and a trial can fail by chance: back off slowly.
            middle = (most_passing + fewest_failing) // 2
            count, tries = middle if best else max(count - 2**tries, middle), tries + 1
        if best is None:
            breach = limits.breach(trial.agreement)
            assert breach is not None
            raise InputError(
                f"only float32 keeps the {breach.meaning} within {breach.limit:g}: with just the "
                f"least sensitive layer in int8 it is {breach.value:.3g}. Allow more with "
                "`max_error=`, or give more samples, like those of real use."
            )
        return best
