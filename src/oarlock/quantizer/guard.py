"""Measures what int8 costs on the test samples, and finds the layers that must stay in float."""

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
from oarlock.formats import AnyProgram
from oarlock.frontends.common.boundary import Lowered
from oarlock.frontends.programs import lower_program
from oarlock.quantizer.agreement import Agreement, Limits, agreement_of
from oarlock.quantizer.held_out import Shelf
from oarlock.quantizer.in_graph import with_switches
from oarlock.quantizer.layers import WeightedLayer, last_layers
from oarlock.quantizer.measures import (
    MEASURES,
    RELATIVE,
    Measure,
    Outputs,
    evident_task,
    is_legible,
    relative_error,
)
from oarlock.quantizer.networks import Network
from oarlock.quantizer.samples import CalibrationSample
from oarlock.quantizer.weights import Plan

Progress = Callable[[str, int, int], None]  # the stage, the work done, and all its work

# Each layer's harm takes a run of each of these samples, so large ones are fewer.
_HARM_SAMPLES, _HARM_ELEMENTS = 6, 400_000
_LEAST_READ = 1 / 4  # of a recognizer's test samples


@dataclass(frozen=True)
class Outcome:
    program: AnyProgram
    layers: frozenset[WeightedLayer]  # those in int8
    agreement: Agreement


class AccuracyCheck:
    def __init__(
        self,
        network: Network,
        samples: Shelf,
        perturbed: Iterable[CalibrationSample],
        task: str | None,
        folder: Path,
        options: Options,
        progress: Progress,
    ) -> None:
        self._network, self._samples = network, samples
        self._options, self._progress = options, progress
        self._expected = Shelf(folder, "expected")
        run = self._runner(network.lowered)
        for sample in samples:
            self._expected.append(run(sample))
        self._for_task = self._measure_of_task(task)
        # Where float32 finds nothing, any model that finds nothing would pass.
        is_telling = any(map(self._for_task.has_evidence, self._expected))
        self.measure = self._for_task if is_telling else RELATIVE
        self._perturbed = Shelf(folder, "perturbed")
        self._expected_perturbed = Shelf(folder, "expected-perturbed")
        # Faint detections change places at a touch, which the relative error would take for ruin.
        for sample in perturbed if is_telling else ():
            with suppress(InputError):  # The model need not take what the user never gave it.
                outputs = run(sample)
                if self.measure.fits(outputs[0]) and np.isfinite(outputs[0]).all():
                    self._perturbed.append(sample)
                    self._expected_perturbed.append(outputs)

    def _runner(self, lowered: Lowered) -> Callable[[CalibrationSample], Outputs]:
        engine = create_engine("native", lowered.graph, self._options)
        return lambda sample: sample.run(engine, lowered)[: len(lowered.output_lods)]

    def _measure_of_task(self, task: str | None) -> Measure:
        """Of the task that is named, or else of the one that the outputs' form tells."""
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
        """Samples without text show neither the ranges nor the accuracy of an OCR model."""
        task, count = self._for_task.task, len(self._expected)
        if task == "text-boxes" and self.measure is RELATIVE:
            return (
                f"the float model finds no text in any of the {count} test samples. Give pages "
                "like those of real use."
            )
        if task == "text" and (read := sum(map(is_legible, self._expected))) < _LEAST_READ * count:
            return (
                f"the float model reads text in {read} of the {count} test samples. A recognizer "
                "needs images of single lines; to cut them from pages, give the command a text "
                "detector with --detector MODEL."
            )
        return None

    def try_out(self, plan: Plan) -> Outcome:
        """What is measured is the model as it will be saved."""
        program = self._network.write(plan)
        run, compare = self._runner(lower_program(program)), self.measure.compare
        given = compare(zip(map(run, self._samples), self._expected))
        perturbed = compare(zip(map(run, self._perturbed), self._expected_perturbed))
        agreement = agreement_of(self.measure, given, perturbed, len(self._perturbed))
        return Outcome(program, frozenset(plan), agreement)

    def harms(self, plan: Plan) -> dict[WeightedLayer, float]:
        """They are measured at the last layers, where a decision has not yet hidden them."""
        network, graph = self._network, self._network.graph
        usable = [layer for layer in network.layers if layer.node in graph.nodes]
        ends = [layer.node.output for layer in last_layers(graph, usable)]
        switched = with_switches(Graph(graph.inputs, graph.nodes, ends), plan)
        engine = create_engine("native", switched, self._options)
        samples, elements = [], 0
        for sample in islice(self._samples, _HARM_SAMPLES):
            if elements < _HARM_ELEMENTS:
                samples.append(sample)
                elements += sum(x.size for x in sample.arrays)
        samples += islice(self._perturbed, (len(samples) + 1) // 2)

        def outputs(chosen: WeightedLayer | None) -> Iterator[Outputs]:
            switches = [np.array(layer is chosen) for layer in plan]
            for sample in samples:
                yield [np.array(y) for y in sample.run(engine, network.lowered, switches)]

        expected, harms = list(outputs(None)), {}
        for done, layer in enumerate(plan):
            self._progress("weighing layers", done, len(plan))
            harms[layer] = relative_error(zip(outputs(layer), expected))
        return harms

    def search(self, plan: Plan, harms: dict[WeightedLayer, float], limits: Limits) -> Outcome:
        """As many of the least harmful layers as keep within the limits."""
        order = sorted(plan, key=harms.__getitem__)
        best, most_passing, fewest_failing = None, 0, len(order) + 1
        count, tries = len(order), 0
        while count > most_passing:
            self._progress("testing accuracy", tries, 2 * len(order).bit_length())
            outcome = self.try_out({layer: plan[layer] for layer in order[:count]})
            if limits.breach(outcome.agreement) is None:
                best, most_passing = outcome, count
            else:
                fewest_failing = count
            # Few layers do most harm, and a test can fail by chance, so it steps back gently.
            middle = (most_passing + fewest_failing) // 2
            count, tries = middle if best else max(count - 2**tries, middle), tries + 1
        if best is None:
            breach = limits.breach(outcome.agreement)
            assert breach is not None
            raise InputError(
                f"only float32 keeps the {breach.meaning} within {breach.limit:g}: with just the "
                f"least harmful layer in int8 it is {breach.value:.3g}. Allow more with "
                "--max-error (max_error in Python), or give more samples, like those of real use."
            )
        return best
