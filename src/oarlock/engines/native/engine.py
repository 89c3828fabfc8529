"""The native engine's entry points: they prepare a graph or restore it, to run with threads."""

from __future__ import annotations

import time
import warnings
from collections.abc import Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from oarlock.core.background import Background
from oarlock.core.graph import Graph
from oarlock.core.types import Array
from oarlock.engines.native import stored
from oarlock.engines.native.base.host import current_target
from oarlock.engines.native.plans import PlanCaches, Planner
from oarlock.engines.native.prepared import CompiledModel
from oarlock.engines.native.runner import Run
from oarlock.engines.native.runtime.arena import Arena
from oarlock.engines.native.runtime.entries import Entries
from oarlock.engines.native.runtime.walk import Walker
from oarlock.engines.protocol import FALLBACK_NOTICE, Engine, Options, Planning, StepTime
from oarlock.machine.cores import default_threads, usable_processors

if TYPE_CHECKING:
    from oarlock.engines.native.profiler import Profiler

_PROFILE_RUNS, _PROFILE_SECONDS = 9, 2  # at most


def create(graph: Graph, options: Options) -> NativeEngine:
    # A restored model needs none of this, and importing it is slow.
    from oarlock.engines.native.kernels.gemm.choice import multiplies_bfloat16
    from oarlock.engines.native.preparation import compile_runtime, is_runtime_compiled, prepare

    target = current_target()
    falls_back = options.precision == "bfloat16" and not multiplies_bfloat16(target)
    compiler = Background()
    if not is_runtime_compiled(target.isa):  # LLVM works while the weights are packed.
        compiler.now(partial(compile_runtime, target.isa))
    prepared, segments = prepare(graph, target, options.precision)
    compiler.finish()
    runtime = compile_runtime(target.isa)
    model = CompiledModel(prepared, runtime, options.precision, falls_back)
    return _engine(model, Planner(lambda: segments), options)


def restore(key: str, options: Options) -> NativeEngine | None:
    """The engine that `NativeEngine.store` left in the start-up cache, if it is still there."""
    found = stored.restore(key, current_target(), options.precision)
    return found and _engine(*found, options)


def _engine(model: CompiledModel, planner: Planner, options: Options) -> NativeEngine:
    if model.falls_back:
        warnings.warn(FALLBACK_NOTICE, stacklevel=6)  # at the caller of `compile`
    return NativeEngine(model, planner, options.threads)


class NativeEngine(Engine):
    """An execution context for a prepared model: a thread count, cached plans and arenas.

    It holds no weights or code, so it is cheap to make. Each concurrent run takes its own arena.
    """

    def __init__(self, model: CompiledModel, planner: Planner, threads: int | None) -> None:
        self._model, self.fresh_outputs = model, model.prepared.fresh_outputs
        target = model.prepared.target
        entries = Entries(model.runtime, target.isa)
        # Threads beyond the processors could only wait for each other.
        threads = min(threads, usable_processors()) if threads else default_threads()
        self._plans = PlanCaches(planner, entries, threads)
        self._walker = Walker(entries, target.budgets.watched_cycles)
        self._idle_arenas: list[Arena] = []

    def with_threads(self, threads: int) -> NativeEngine:
        return NativeEngine(self._model, self._plans.planner, threads)

    def store(self, key: str) -> None:
        """Puts the model into the start-up cache, and from now on its new templates too."""
        stored.store(key, self._model, self._plans.planner)

    def run(self, inputs: Sequence[Array], deadline: float | None = None) -> list[Any]:
        return self._run(inputs, deadline, None)

    def profile(self, inputs: Sequence[Array]) -> list[StepTime]:
        """Each step's best time in several runs."""
        from oarlock.engines.native.profiler import Profiler

        best: dict[Hashable, StepTime] = {}
        described: dict[Hashable, Any] = {}
        end = time.monotonic() + _PROFILE_SECONDS
        for _ in range(_PROFILE_RUNS):
            profiler = Profiler(self._model.prepared.target.isa.vectors.name, described)
            self._run(inputs, None, profiler)
            for key, step in profiler.steps.items():
                best[key] = min(best.get(key, step), step, key=lambda timed: timed.seconds)
            if time.monotonic() > end:
                break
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
            run = Run(self._plans, self._walker, arena, deadline, profiler)
            results = self._model.prepared.execute(run, inputs)
        finally:
            arena.end_run()
            self._idle_arenas.append(arena)
        self._plans.planner.save_any_news()
        return results
