"""The native engine's entry point: it compiles a graph, and runs it with threads and arenas."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

from oarlock.core.graph import Graph
from oarlock.core.types import Array
from oarlock.engines.native.base.host import current_target
from oarlock.engines.native.kernels.gemm.choice import multiplies_bfloat16
from oarlock.engines.native.plans import PlanCaches
from oarlock.engines.native.prepared import PreparedModel
from oarlock.engines.native.profiler import Profiler
from oarlock.engines.native.runner import Run
from oarlock.engines.native.runtime.arena import Arena
from oarlock.engines.protocol import FALLBACK_NOTICE, Engine, Options, Planning, StepTime
from oarlock.machine.cores import default_threads, usable_processors

_PROFILE_RUNS = 9


def create(graph: Graph, options: Options) -> NativeEngine:
    target = current_target()
    if options.precision == "bfloat16" and not multiplies_bfloat16(target):
        warnings.warn(FALLBACK_NOTICE, stacklevel=5)  # at the caller of `compile`
    return NativeEngine(PreparedModel(graph, target, options.precision), options.threads)


class NativeEngine(Engine):
    """An execution context for a `PreparedModel`: a thread count, cached plans and arenas.

    It holds no weights or code, so it is cheap to make. Each concurrent run takes its own arena.
    """

    def __init__(self, model: PreparedModel, threads: int | None) -> None:
        self._model, self.fresh_outputs = model, model.fresh_outputs
        # Threads beyond the processors could only wait for each other.
        self._plans = PlanCaches(
            min(threads, usable_processors()) if threads else default_threads()
        )
        self._idle_arenas: list[Arena] = []

    def with_threads(self, threads: int) -> NativeEngine:
        return NativeEngine(self._model, threads)

    def run(self, inputs: Sequence[Array], deadline: float | None = None) -> list[Any]:
        return self._run(inputs, deadline, None)

    def profile(self, inputs: Sequence[Array]) -> list[StepTime]:
        """Each step's best time in several runs."""
        best: dict[Hashable, StepTime] = {}
        for _ in range(_PROFILE_RUNS):
            profiler = Profiler(self._model.target.isa.vectors.name)
            self._run(inputs, None, profiler)
            for key, step in profiler.steps.items():
                best[key] = min(best.get(key, step), step, key=lambda timed: timed.seconds)
        return list(best.values())

    def plannings(self) -> list[Planning]:
        return list(self._plans.plannings.copy())

    def _run(
        self, inputs: Sequence[Array], deadline: float | None, profiler: Profiler | None
    ) -> list[Any]:
        try:
            arena = self._idle_arenas.pop()
        except IndexError:
            arena = Arena()
        try:
            return self._model.execute(Run(self._plans, arena, deadline, profiler), inputs)
        finally:
            arena.end_run()
            self._idle_arenas.append(arena)
