"""The native engine, as the rest of the package sees it."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from oarlock.core.graph import Graph
from oarlock.core.types import Array
from oarlock.engines.native.base.host import current_target
from oarlock.engines.native.base.memory import WeightStore
from oarlock.engines.native.context import Context
from oarlock.engines.native.executor import Executor
from oarlock.engines.native.kernels.matrix.choice import multiplies_bfloat16
from oarlock.engines.native.prepare import prepared
from oarlock.engines.native.profiler import Profiler
from oarlock.engines.native.runner import Run
from oarlock.engines.native.runtime.arena import Arena
from oarlock.engines.native.runtime.cores import default_threads, usable_processors
from oarlock.engines.native.selection.launcher import Setup
from oarlock.engines.protocol import FALLBACK_NOTICE, Engine, Options, Planning, StepTime

_PROFILE_RUNS = 9


class NativeEngine(Engine):
    def __init__(self, graph: Graph, options: Options) -> None:
        target = current_target()
        bfloat16 = options.precision == "bfloat16"
        if bfloat16 and not multiplies_bfloat16(target):
            warnings.warn(FALLBACK_NOTICE, stacklevel=5)  # at the caller of `compile`
        setup = Setup(target, WeightStore(), bfloat16)
        graph = prepared(graph, target)
        # Threads beyond the processors could only wait for each other.
        threads = (
            min(options.threads, usable_processors()) if options.threads else default_threads()
        )
        context = Context(graph, setup, threads)
        self._executor = Executor(graph, context)
        self._constants, self._plannings = context.constants, context.plannings
        self._instructions = target.isa.vectors.name
        self._idle_arenas: list[Arena] = []
        fresh = context.fresh.intersection(graph.outputs)
        self.fresh_outputs = frozenset(map(graph.outputs.index, fresh))

    def run(self, inputs: Sequence[Array], deadline: float | None = None) -> list[Any]:
        return self._run(inputs, deadline, None)

    def profile(self, inputs: Sequence[Array]) -> list[StepTime]:
        """Each step's best time in several runs."""
        best: dict[Hashable, StepTime] = {}
        for _ in range(_PROFILE_RUNS):
            profiler = Profiler(self._instructions)
            self._run(inputs, None, profiler)
            for key, step in profiler.steps.items():
                best[key] = min(best.get(key, step), step, key=lambda timed: timed.seconds)
        return list(best.values())

    def plannings(self) -> list[Planning]:
        return list(self._plannings.copy())

    def _run(
        self, inputs: Sequence[Array], deadline: float | None, profiler: Profiler | None
    ) -> list[Any]:
        try:
            arena = self._idle_arenas.pop()
        except IndexError:
            arena = Arena()
        try:
            with np.errstate(all="ignore"):
                run = Run(arena, deadline, profiler)
                return self._executor.execute(self._constants.copy(), run, inputs)
        finally:
            arena.end_run()
            self._idle_arenas.append(arena)
