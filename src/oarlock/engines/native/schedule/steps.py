"""Groups chains into steps, and cuts each step into tasks. A barrier follows each step.

Most steps are one chain. Where a chain makes a large image that only the next one reads, through a
sliding window, they form a band: both move down the image together, and only a few lines of it are
ever stored.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from oarlock.engines.native.base.sizes import (
    Size,
    ceil_div,
    larger,
    peek,
    round_up,
    smaller,
    softly_less,
    softly_unequal,
)
from oarlock.engines.native.base.slots import ARENA
from oarlock.engines.native.base.target import Budgets
from oarlock.engines.native.base.views import Buffer
from oarlock.engines.native.schedule.chains import Chain, make_chains
from oarlock.engines.native.schedule.launches import Launch, Launches, Reach, shared_tasks

_MAGNITUDES = 5


class Link(NamedTuple):
    """An image that one chain of a band passes to the next."""

    buffer: Buffer
    written: Reach
    read: Reach


class Step:
    def __init__(self, chain: Chain, budgets: Budgets, threads: Size) -> None:
        self.chains = [chain]
        self.links: list[Link] = []
        self.pitches = dict(chain.pitches)
        self.tasks: Size = 1
        self.pieces: Size = 1
        self._budgets, self._threads = budgets, threads
        self._lines: list[Size] = [1]  # for each chain, in the smallest task

    @property
    def launches(self) -> list[Launch]:
        return [launch for chain in self.chains for launch in chain.launches]

    @property
    def cycles(self) -> Size:
        return sum(launch.work.units * launch.work.cycles for launch in self.launches)

    def take(self, chain: Chain, users: dict[Buffer, list[Chain]]) -> bool:
        """Add the chain to this band, if it can follow the last one down the image."""
        link = self._link_to(chain, users)
        if link is None:
            return False
        made, read = self._lines[-1] * link.written.advance, link.read.advance
        if read % made == 0:
            lines = [*(count * (read // made) for count in self._lines), 1]
        elif made % read == 0:
            lines = [*self._lines, made // read]
        else:
            return False
        chains, links = [*self.chains, chain], [*self.links, link]
        tasks = chain.pixels // (lines[-1] * chain.line)
        if peek(_band_bytes(chains, links, lines)) > self._budgets.band_bytes or peek(
            tasks
        ) < self._budgets.band_tasks_per_thread * peek(self._threads):
            return False
        self.chains, self.links, self._lines = chains, links, lines
        self.pitches.update(chain.pitches)
        return True

    def _link_to(self, chain: Chain, users: dict[Buffer, list[Chain]]) -> Link | None:
        last = self.chains[-1]
        # Two threads compute the lines at their border, so those may only go to scratch.
        passed = [buffer for buffer in last.written if users.get(buffer) != [last]]
        if len(passed) != 1 or users.get(buffer := passed[0]) != [last, chain]:
            return None
        if buffer in chain.written or any(own.slot != ARENA for own in last.written):
            return None
        if peek(buffer.nbytes) < self._budgets.large_bytes * peek(self._threads):
            return None
        if any(not last.pitches[own] for own in last.written - {buffer}):
            return None
        written, read = last.reach(buffer), chain.reach(buffer)
        return Link(buffer, written, read) if written and read else None

    def divide(self) -> None:
        if self.links:
            self._divide_band()
        else:
            self._divide_chain(self.chains[0])

    def _divide_chain(self, chain: Chain) -> None:
        budgets, threads, cycles = self._budgets, self._threads, self.cycles
        least = _least_pixels(chain)
        tasks = cycles // budgets.max_task_cycles + 1
        if footprint := sum(chain.pitches.values()):
            strip = larger(budgets.strip_bytes // footprint, least)
            tasks = larger(tasks, ceil_div(chain.pixels, strip))
        spread = smaller(shared_tasks(budgets, threads), chain.pixels // least)
        worthwhile = cycles // budgets.min_task_cycles
        tasks = larger(tasks, smaller(larger(spread, threads), worthwhile))
        tasks = round_up(tasks, smaller(tasks, threads))
        chain.piece = chain.unit
        if not softly_unequal(chain.unit, 1):
            for launch in chain.launches:
                chain.piece = larger(chain.piece, launch.work.grain)
        self.pieces = ceil_div(chain.pixels, chain.piece)
        self.tasks = smaller(tasks, self.pieces)
        chain.strip = ceil_div(self.pieces, self.tasks) * chain.piece

    def _divide_band(self) -> None:
        budgets, last = self._budgets, self.chains[-1]
        fewest_tasks = budgets.band_tasks_per_thread * self._threads
        # A task takes this many times the lines of the smallest one.
        factor = smaller(
            budgets.band_strip_bytes // _band_bytes(self.chains, self.links, self._lines),
            last.pixels // (self._lines[-1] * last.line * fewest_tasks),
        )
        for chain, lines in zip(self.chains, self._lines):
            factor = larger(factor, ceil_div(_least_pixels(chain), lines * chain.line))
        lead: Size = 0  # in lines
        lag: Size = 0
        for index, chain in reversed(list(enumerate(self.chains))):
            chain.piece = chain.strip = factor * self._lines[index] * chain.line
            chain.lead, chain.lag = lead * chain.line, lag * chain.line
            if index:
                _, written, read = self.links[index - 1]
                lag = ceil_div(lag * read.advance + read.after, written.advance)
                lead = smaller((lead * read.advance - read.before) // written.advance, lag)
        self.tasks = self.pieces = ceil_div(last.pixels, last.strip)


def _least_pixels(chain: Chain) -> Size:
    least: Size = 1
    for launch in chain.launches:
        least = larger(least, launch.work.least * (launch.work.pixels or 1))
    return least


def _band_bytes(chains: Sequence[Chain], links: Sequence[Link], lines: Sequence[Size]) -> Size:
    passed = {link.buffer for link in links}
    total: Size = 0
    for chain, count in zip(chains, lines):
        own = sum(pitch for buffer, pitch in chain.pitches.items() if buffer not in passed)
        total = larger(total, count * chain.line * own)
    for link, count in zip(links, lines):
        total += count * link.written.advance + link.read.before + link.read.after
    return total


def make_steps(launches: Launches) -> list[Step]:
    budgets, threads, chains = launches.target.budgets, launches.threads, make_chains(launches)
    users: dict[Buffer, list[Chain]] = {}
    largest: Size = 0
    for chain in chains:
        for buffer in chain.pitches:
            users.setdefault(buffer, []).append(chain)
            largest = larger(largest, buffer.nbytes)
    # Heuristics use `peek`. These soft guards count how far other sizes are from the traced ones.
    for power in range(_MAGNITUDES):
        softly_less(budgets.large_bytes * threads * 4**power, largest)
        softly_less(2**power, threads)
    steps: list[Step] = []
    for chain in chains:
        if not (steps and launches.trace.attempt(partial(steps[-1].take, chain, users))):
            steps.append(Step(chain, budgets, threads))
    for step in steps:
        step.divide()
    return steps
