"""Check engines against Paddle, then time them in alternating rounds."""

import os
import statistics
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from .agreement import disagreement
from .engines import Engines, Setup
from .environments import Failure
from .models import Job
from .process import Worker


@dataclass
class Outcome:
    ms: float | None = None
    fault: str | None = None
    """Why the engine did not run or, if it has a time, how its outputs are wrong."""
    turns_ms: list[float] = field(default_factory=list)
    """Its time in each round."""

    @property
    def valid_ms(self) -> float | None:
        return None if self.fault else self.ms

    def __str__(self) -> str:
        if self.ms is None:
            return "fails"
        return f"{self.ms:.{2 if self.ms < 10 else 1}f}" + (" (wrong)" if self.fault else "")


@dataclass(frozen=True)
class Entrant:
    """A loaded and frozen engine, or the reason that there is none."""

    worker: Worker | None
    setup: Setup | None
    fault: str | None
    outputs: Sequence[np.ndarray] = ()

    def checked(self, expected: Sequence[np.ndarray]) -> "Entrant":
        assert self.setup
        return replace(self, fault=disagreement(self.outputs, expected, self.setup.l2_limit))


@dataclass(frozen=True)
class Contest:
    engines: Engines
    rounds: int
    round_seconds: float
    fastest_run: bool = False

    def hold(self, entries: Mapping[str, Iterable[Setup]], threads: int) -> dict[str, Outcome]:
        """Time the first setup of each entry that gives Paddle's outputs."""
        with ExitStack() as stack:
            entrants = {name: self.enter(ways, threads, stack) for name, ways in entries.items()}
            return self.time(entrants)

    def hold_on(
        self, job: Job, names: Iterable[str], threads: int, fixed_shapes: bool
    ) -> dict[str, Outcome]:
        """`hold` for several engines on one job."""
        with ExitStack() as stack:
            return self.time(self.enter_all(job, names, threads, fixed_shapes, stack))

    def enter_all(
        self, job: Job, names: Iterable[str], threads: int, fixed_shapes: bool, stack: ExitStack
    ) -> dict[str, Entrant]:
        """`enter` for several engines. They load side by side, which saves minutes."""
        self.expected(job)
        lanes: dict[bool, list[str]] = {True: [], False: []}
        for name in names:  # Engines that share an environment or a file share a lane.
            lanes[name.startswith(("paddle33", "oarlock"))].append(name)
        entrants = dict.fromkeys(names, Entrant(None, None, None))

        def load(lane: list[str]) -> None:
            for name in lane:
                setups = self.engines.setups(name, job, fixed_shapes)
                entrants[name] = self.enter(setups, threads, stack)

        with ThreadPoolExecutor() as pool:
            list(pool.map(load, lanes.values()))
        return entrants

    def enter(
        self,
        setups: Iterable[Setup],
        threads: int,
        stack: ExitStack,
        expected: Sequence[np.ndarray] | None = None,
    ) -> Entrant:
        """Load the first setup that gives `expected` (by default, Paddle's outputs).

        If none does, load the first that runs at all.
        """
        wrong, reason = None, None
        try:
            for setup in setups:
                try:
                    entrant = self.enter_unchecked(setup, threads, stack)
                except Failure as failure:
                    reason = reason or str(failure)
                    continue
                entrant = entrant.checked(expected or self.expected(setup.job))
                if entrant.fault is None:
                    return entrant
                wrong = wrong or entrant
        except Failure as failure:
            reason = reason or str(failure)
        return wrong or Entrant(None, None, reason)

    def enter_unchecked(self, setup: Setup, threads: int, stack: ExitStack) -> Entrant:
        """Load a setup whose outputs others will be held to. Raises Failure if it does not run."""
        worker = stack.enter_context(setup.spawn(self.engines.environments, threads))
        setup.load(worker, threads)
        entrant = Entrant(worker, setup, None, outputs_of(worker))
        worker.freeze()
        return entrant

    def time(self, entrants: Mapping[str, Entrant], warm_up: bool = True) -> dict[str, Outcome]:
        outcomes = {name: Outcome(fault=entrant.fault) for name, entrant in entrants.items()}
        workers = {name: entrant.worker for name, entrant in entrants.items() if entrant.worker}
        for number in range(self.rounds):
            turns = list(workers.items())
            # Going back and forth cancels a steady drift, and any gain from going first.
            for name, worker in reversed(turns) if number % 2 else turns:
                try:
                    times = worker.call("time_runs", seconds=self.round_seconds, warm_up=warm_up)
                except Failure as failure:
                    outcomes[name].fault = str(failure)
                    del workers[name]
                    continue
                worker.freeze()
                outcomes[name].turns_ms.append(1000 * self.typical(times))
        for name in workers:
            outcomes[name].ms = self.typical(outcomes[name].turns_ms)
        return outcomes

    def typical(self, times: Iterable[float]) -> float:
        return min(times) if self.fastest_run else statistics.median(times)

    def expected(self, job: Job) -> list[np.ndarray]:
        """What Paddle gives with its optimizations off; recorded once for a model and input."""
        record = self.engines.work / f"{job.digest}.npz"
        if not record.exists():
            scratch = record.with_suffix(f".{os.getpid()}.npz")
            self._record(job, scratch)
            scratch.rename(record)
        return _read(record)

    def _record(self, job: Job, path: Path) -> None:
        reasons = []
        for setup in self.engines.oracles(job):
            try:
                with setup.spawn(self.engines.environments, 1) as worker:
                    setup.load(worker, 1)
                    worker.call("save_outputs", path=path)
                return
            except Failure as failure:
                reasons.append(f"\n  {setup.environment}: {failure}")
        raise SystemExit(f"Paddle cannot run {job.folder.name} on this input:{''.join(reasons)}")


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator and denominator else None


def paired_ratio(numerator: Outcome, denominator: Outcome) -> float | None:
    """The median of each round's ratio, which drift between the rounds does not reach."""
    if not (numerator.valid_ms and denominator.valid_ms):
        return None
    return statistics.median(a / b for a, b in zip(numerator.turns_ms, denominator.turns_ms))


def fastest(outcomes: Mapping[str, Outcome], besides: str) -> tuple[str | None, float | None]:
    """The name and time of the fastest right answer whose name does not start with `besides`."""
    times = {
        name: o.valid_ms
        for name, o in outcomes.items()
        if o.valid_ms and not name.startswith(besides)
    }
    return min(times.items(), key=lambda item: item[1], default=(None, None))


def outputs_of(worker: Worker) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        worker.call("save_outputs", path=Path(folder, "outputs.npz"))
        return _read(Path(folder, "outputs.npz"))


def _read(path: Path) -> list[np.ndarray]:
    with np.load(path) as arrays:
        return [arrays[name] for name in arrays]
