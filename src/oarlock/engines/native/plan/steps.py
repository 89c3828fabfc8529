"""Group chains into steps, and cut each step into tasks. Threads meet after each step.

Most steps are one chain. Where a chain makes a large image that only the next one reads, through a
sliding window, both go down the image together and only a few lines of it ever exist.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from oarlock.engines.native.codegen.code import ARENA
from oarlock.engines.native.plan.chains import Chain, make_chains
from oarlock.engines.native.plan.launches import Launch, Reach
from oarlock.engines.native.plan.sizes import ceil_div, larger, peek, round_up, smaller
from oarlock.engines.native.plan.views import Buffer

_STRIP_BYTES = 192 << 10  # what a strip may touch, well inside any second-level cache
_BAND_BYTES = 2048 << 10  # the most for the lines that several chains pass on
_BAND_STRIP_BYTES = 320 << 10  # and what they aim for
_LARGE_BYTES = 1024 << 10  # a tensor that would not stay in that cache
_TASK_CYCLES = 6000  # below this, sharing the work costs more than it saves
_TASKS_PER_THREAD = 4  # lets a thread that fell behind be helped
_LEAST_TASKS = 4  # for each thread, since it starts by redoing some lines of its neighbour


class Link(NamedTuple):
    """An image that one chain passes to the next."""

    buffer: Buffer
    written: Reach
    read: Reach


class Step:
    def __init__(self, chain: Chain) -> None:
        self.chains = [chain]
        self.links: list[Link] = []
        self.pitches = dict(chain.pitches)
        self.tasks = 1
        self._lines = [1]  # for each chain, in the smallest task

    def take(self, chain: Chain, users: dict[Buffer, list[Chain]], threads: int) -> bool:
        """Add the chain, if it can follow the last one down the image."""
        last = self.chains[-1]
        # Lines are done twice where threads meet, so they may only go to a thread's own memory.
        passed = [buffer for buffer in last.written if users.get(buffer) != [last]]
        if len(passed) != 1 or users.get(buffer := passed[0]) != [last, chain]:
            return False
        if buffer in chain.written or any(own.slot != ARENA for own in last.written):
            return False
        if peek(buffer.nbytes) < _LARGE_BYTES * threads:
            return False
        if any(not last.pitches[own] for own in last.written - {buffer}):
            return False
        written, read = last.reach(buffer), chain.reach(buffer)
        if not (written and read) or written.advance % 4:
            return False
        made = self._lines[-1] * written.advance
        if read.advance % made == 0:
            lines = [*(count * (read.advance // made) for count in self._lines), 1]
        elif made % read.advance == 0:
            lines = [*self._lines, made // read.advance]
        else:
            return False
        chains, links = [*self.chains, chain], [*self.links, Link(buffer, written, read)]
        tasks = chain.pixels // (lines[-1] * chain.line)
        if (
            peek(_band_bytes(chains, links, lines)) > _BAND_BYTES
            or peek(tasks) < _LEAST_TASKS * threads
        ):
            return False
        self.chains, self.links, self._lines = chains, links, lines
        self.pitches.update(chain.pitches)
        return True

    def divide(self, threads: int) -> None:
        if self.links:
            self._divide_band(threads)
            return
        (chain,) = self.chains
        works = [launch.work for launch in chain.launches]
        least, grain, tasks = _least(chain), 1, 1
        for work in works:
            grain = larger(grain, work.grain)
        if footprint := sum(chain.pitches.values()):
            tasks = ceil_div(chain.pixels, larger(_STRIP_BYTES // footprint, least))
        if threads > 1:
            worthwhile = sum(work.units * work.cycles for work in works) // _TASK_CYCLES
            spread = larger(smaller(threads * _TASKS_PER_THREAD, chain.pixels // least), threads)
            tasks = larger(tasks, smaller(spread, worthwhile))
            tasks = round_up(tasks, smaller(tasks, threads))
        multiple = grain if chain.unit == 1 else chain.unit
        chain.strip = round_up(ceil_div(chain.pixels, tasks), multiple)
        self.tasks = ceil_div(chain.pixels, chain.strip)

    def _divide_band(self, threads: int) -> None:
        last = self.chains[-1]
        most = last.pixels // (self._lines[-1] * last.line * _LEAST_TASKS * threads)
        factor = smaller(
            _BAND_STRIP_BYTES // _band_bytes(self.chains, self.links, self._lines), most
        )
        for chain, lines in zip(self.chains, self._lines):
            factor = larger(factor, ceil_div(_least(chain), lines * chain.line))
        lead = lag = 0  # in lines
        for index, chain in reversed(list(enumerate(self.chains))):
            chain.strip = factor * self._lines[index] * chain.line
            chain.lead, chain.lag = lead * chain.line, lag * chain.line
            if index:
                _, written, read = self.links[index - 1]
                lag = ceil_div(lag * read.advance + read.after, written.advance)
                lead = smaller((lead * read.advance - read.before) // written.advance, lag)
        self.tasks = ceil_div(last.pixels, last.strip)


def _least(chain: Chain) -> int:
    least = 1
    for launch in chain.launches:
        least = larger(least, launch.work.least * (launch.work.pixels or 1))
    return least


def _band_bytes(chains: Sequence[Chain], links: Sequence[Link], lines: Sequence[int]) -> int:
    passed = {link.buffer for link in links}
    own = 0
    for chain, count in zip(chains, lines):
        pitches = (pitch for buffer, pitch in chain.pitches.items() if buffer not in passed)
        own = larger(own, count * chain.line * sum(pitches))
    return own + sum(
        count * written.advance + read.before + read.after
        for (_, written, read), count in zip(links, lines)
    )


def make_steps(launches: Sequence[Launch], threads: int) -> list[Step]:
    chains = make_chains(launches)
    users: dict[Buffer, list[Chain]] = {}
    largest = 0
    for chain in chains:
        for buffer in chain.pitches:
            users.setdefault(buffer, []).append(chain)
            largest = larger(largest, buffer.nbytes)
    # Choices made by peeking suit sizes of this order, so a trace is tied to that much.
    order = _LARGE_BYTES
    while largest > order:
        order *= 4
    steps: list[Step] = []
    for chain in chains:
        if not (steps and steps[-1].take(chain, users, threads)):
            steps.append(Step(chain))
    for step in steps:
        step.divide(threads)
    return steps
