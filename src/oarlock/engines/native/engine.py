"""The native engine, as the rest of the package sees it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.core.graph import Graph
from oarlock.core.types import Array
from oarlock.engines import Options
from oarlock.engines.native.codegen.target import current_target
from oarlock.engines.native.context import Context
from oarlock.engines.native.executor import Executor
from oarlock.engines.native.prepare import prepare
from oarlock.engines.native.profile import Profiler, StepTime
from oarlock.engines.native.runtime.arena import Arena
from oarlock.engines.native.runtime.cores import default_threads
from oarlock.engines.native.runtime.runner import Call

_PROFILE_RUNS = 9


class NativeEngine:
    def __init__(self, graph: Graph, options: Options) -> None:
        prepare(graph)
        self.threads = options.threads or default_threads()
        context = Context(graph, current_target(), self.threads)
        self._executor = Executor(graph, context)
        self._constants = context.constants
        self._idle_arenas: list[Arena] = []

    def run(self, inputs: Sequence[Array], deadline: float | None = None) -> list[Any]:
        return self._run(inputs, deadline, None)

    def profile(self, inputs: Sequence[Array]) -> list[StepTime]:
        """Each step's best time in several runs."""
        best: dict[Any, StepTime] = {}
        for _ in range(_PROFILE_RUNS):
            profiler = Profiler()
            self._run(inputs, None, profiler)
            for key, step in profiler.steps.items():
                best[key] = min(best.get(key, step), step, key=lambda timed: timed.seconds)
        return list(best.values())

    def _run(
        self, inputs: Sequence[Array], deadline: float | None, profiler: Profiler | None
    ) -> list[Any]:
        try:
            arena = self._idle_arenas.pop()
        except IndexError:
            arena = Arena()
        try:
            with np.errstate(all="ignore"):
                call = Call(arena, deadline, profiler)
                return self._executor.run(dict(self._constants), call, inputs)
        finally:
            arena.end_run()
            self._idle_arenas.append(arena)
