"""Group launches into steps, and cut each step into tasks.

Threads meet after each step. Launches that only need each other's results for the same pixels
share a step, so that a strip of pixels passes through all of them while it is in cache.
"""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.engines.native.plan.launches import Launch
from oarlock.engines.native.plan.sizes import ceil_div, larger, round_up, smaller

_STRIP_BYTES = 192 << 10  # what a strip may touch, well inside any second-level cache
_TASK_CYCLES = 6000  # below this, sharing the work costs more than it saves
_TASKS_PER_THREAD = 4  # lets a thread that fell behind be helped
_LONGEST_CHAIN = 8


class Step:
    def __init__(self, launch: Launch) -> None:
        self.launches = [launch]
        self.pitches = dict(launch.pitches)
        self.written = {launch.written}
        self.unit = launch.work.pixels or 1  # a strip is a multiple of this many pixels
        self.pixels = launch.work.units * self.unit
        self.strip = self.pixels
        self.tasks = 1

    def take(self, launch: Launch) -> bool:
        """Add the launch to this step, if it can follow the others strip by strip."""
        work = launch.work
        shared = [buffer for buffer in launch.pitches if buffer in self.written]
        if not (
            shared
            and work.pixels
            and self.launches[0].work.pixels
            and len(self.launches) < _LONGEST_CHAIN
            and work.units * work.pixels == self.pixels
            and (work.pixels == 1 or self.unit == 1 or work.pixels == self.unit)
            and all(0 != launch.pitches[buffer] == self.pitches[buffer] for buffer in shared)
        ):
            return False
        self.launches.append(launch)
        self.unit = larger(self.unit, work.pixels)
        self.written.add(launch.written)
        for buffer, pitch in launch.pitches.items():
            if self.pitches.setdefault(buffer, pitch) != pitch:
                self.pitches[buffer] = 0
        return True

    def divide(self, threads: int) -> None:
        works = [launch.work for launch in self.launches]
        least = grain = 1
        for work in works:
            least = larger(least, work.least * (work.pixels or 1))
            grain = larger(grain, work.grain)
        tasks = 1
        if footprint := sum(self.pitches.values()):
            tasks = ceil_div(self.pixels, larger(_STRIP_BYTES // footprint, least))
        if threads > 1:
            worthwhile = sum(work.units * work.cycles for work in works) // _TASK_CYCLES
            spread = larger(smaller(threads * _TASKS_PER_THREAD, self.pixels // least), threads)
            tasks = larger(tasks, smaller(spread, worthwhile))
            tasks = round_up(tasks, smaller(tasks, threads))
        self.strip = round_up(ceil_div(self.pixels, tasks), grain if self.unit == 1 else self.unit)
        self.tasks = ceil_div(self.pixels, self.strip)


def make_steps(launches: Sequence[Launch], threads: int) -> list[Step]:
    steps: list[Step] = []
    for launch in launches:
        if not (steps and steps[-1].take(launch)):
            steps.append(Step(launch))
    for step in steps:
        step.divide(threads)
    return steps
