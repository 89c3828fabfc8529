"""Measures what int8 costs on the test samples, and finds the layers that must stay in float."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from oarlock.core.graph import Graph
from oarlock.engines import Options, create_engine
from oarlock.errors import InputError
from oarlock.formats import AnyProgram
from oarlock.lower.boundary import Lowered
from oarlock.lower.programs import lower_program
from oarlock.quantiser.held_out import Shelf
from oarlock.quantiser.in_graph import with_switches
from oarlock.quantiser.layers import Layer, last_layers
from oarlock.quantiser.measures import (
    MEASURES,
    RELATIVE,
    Measure,
    Outputs,
    evident_task,
    relative_error,
)
from oarlock.quantiser.networks import Network
from oarlock.quantiser.weights import Plan

Progress = Callable[[str, int, int], None]  # the stage, the work done, and all its work

# Each layer's harm takes a run of each of these samples, so large ones are fewer.
_HARM_SAMPLES, _HARM_ELEMENTS = 6, 400_000


@dataclass(frozen=True)
class Outcome:
    program: AnyProgram
    layers: frozenset[Layer]  # those in int8
    error: float


class Guard:
    def __init__(
        self,
        network: Network,
        samples: Shelf,
        task: str | None,
        folder: Path,
        options: Options,
        progress: Progress,
    ) -> None:
        self._network, self._samples = network, samples
        self._options, self._progress = options, progress
        self._expected = Shelf(folder, "expected")
        for outputs in self._outputs(network.lowered):
            self._expected.append(outputs)
        self.measure = self._choose_measure(task)

    def _outputs(self, lowered: Lowered) -> Iterator[Outputs]:
        engine = create_engine("native", lowered.graph, self._options)
        for sample in self._samples:
            yield sample.run(engine, lowered)[: len(lowered.output_lods)]

    def _choose_measure(self, task: str | None) -> Measure:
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
        # Where float32 finds nothing, any model that finds nothing would pass.
        is_telling = misfit is None and any(map(measure.has_evidence, self._expected))
        return measure if is_telling else RELATIVE

    def try_out(self, plan: Plan) -> Outcome:
        """What is measured is the model as it will be saved."""
        program = self._network.write(plan)
        error = self.measure.error(zip(self._outputs(lower_program(program)), self._expected))
        return Outcome(program, frozenset(plan), error)

    def harms(self, plan: Plan) -> dict[Layer, float]:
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

        def outputs(chosen: Layer | None) -> Iterator[Outputs]:
            switches = [np.array(layer is chosen) for layer in plan]
            for sample in samples:
                yield [np.array(y) for y in sample.run(engine, network.lowered, switches)]

        expected, harms = list(outputs(None)), {}
        for done, layer in enumerate(plan):
            self._progress("weighing layers", done, len(plan))
            harms[layer] = relative_error(zip(outputs(layer), expected))
        return harms

    def search(self, plan: Plan, harms: dict[Layer, float], limit: float) -> Outcome:
        """As many of the least harmful layers as keep the error within the limit."""
        order = sorted(plan, key=harms.__getitem__)
        best, most_passing, fewest_failing = None, 0, len(order) + 1
        count, tries = len(order), 0
        while count > most_passing:
            self._progress("testing accuracy", tries, len(order).bit_length() + 1)
            outcome = self.try_out({layer: plan[layer] for layer in order[:count]})
            if outcome.error <= limit:
                best, most_passing = outcome, count
            else:
                fewest_failing = count
            count, tries = (most_passing + fewest_failing) // 2, tries + 1
        if best is None:
            raise InputError(
                f"only float32 keeps the {self.measure.meaning} within {limit:g}: with just the "
                f"least harmful layer in int8 it is {outcome.error:.3g}. Allow more with "
                "--max-error (max_error in Python), or give more samples, like those of real use."
            )
        return best
