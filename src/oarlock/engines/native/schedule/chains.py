"""Groups launches into chains, which run depth first.

In a chain, each launch needs the earlier ones' results only for the same pixels. So a strip of
pixels passes through all of them while it is in cache.
"""

from __future__ import annotations

from functools import partial

from oarlock.engines.native.base.sizes import Size, larger, peek
from oarlock.engines.native.base.target import Budgets
from oarlock.engines.native.base.views import Buffer
from oarlock.engines.native.schedule.launches import Launch, Launches, Reach


class Chain:
    def __init__(self, launch: Launch) -> None:
        self.launches = [launch]
        self.pitches = dict(launch.pitches)
        self.written = {launch.written}
        self.unit = launch.work.pixels or 1  # a strip is a multiple of this many pixels
        self.pixels = launch.work.units * self.unit
        self.piece = self.pixels  # the unit of division: a task is one or more pieces
        self.strip = self.pixels  # the most pixels in a task
        # In a band, a task's range of pixels is shifted by `lag`. If its thread did not run the
        # task before it, the range starts at `lead` instead, to recompute the halo.
        self.lead: Size = 0
        self.lag: Size = 0

    def can_take(self, launch: Launch) -> bool:
        """Whether the launch can follow the others strip by strip."""
        work = launch.work
        shared = [buffer for buffer in launch.pitches if buffer in self.written]
        return bool(
            shared
            and work.pixels
            and self.launches[0].work.pixels
            and work.units * work.pixels == self.pixels
            and (work.pixels == 1 or self.unit == 1 or work.pixels == self.unit)
            and all(0 != launch.pitches[buffer] == self.pitches[buffer] for buffer in shared)
        )

    def is_apart_from(self, launch: Launch) -> bool:
        return self.written.isdisjoint(launch.pitches) and launch.written not in self.pitches

    def take(self, launch: Launch) -> None:
        self.launches.append(launch)
        self.unit = larger(self.unit, launch.work.pixels)
        self.written.add(launch.written)
        for buffer, pitch in launch.pitches.items():
            if self.pitches.setdefault(buffer, pitch) != pitch:
                self.pitches[buffer] = 0

    @property
    def line(self) -> Size:
        """The pixels in a line of the image, if a launch says, or else in a unit."""
        lines = (reach.line for launch in self.launches for reach in launch.reaches.values())
        return next(lines, self.unit)

    def reach(self, buffer: Buffer) -> Reach | None:
        """The bytes of the buffer that each image line touches, if they form a sliding window."""
        line = self.line
        if not self.launches[0].work.pixels or line % self.unit:
            return None
        if pitch := self.pitches[buffer]:
            return Reach(line, line * pitch, 0, 0)
        users = [launch for launch in self.launches if buffer in launch.pitches]
        reach = users[0].reaches.get(buffer)
        return reach if len(users) == 1 and reach and reach.line == line else None


def make_chains(launches: Launches) -> list[Chain]:
    budgets, threads, attempt = (
        launches.target.budgets,
        peek(launches.threads),
        launches.trace.attempt,
    )
    chains: list[Chain] = []
    for launch, following in zip(launches.items, [*launches.items[1:], None]):
        last = chains[-1] if chains and len(chains[-1].launches) < budgets.longest_chain else None
        if last and attempt(partial(_joins, last, launch, budgets, threads)):
            last.take(launch)
        elif last and following and attempt(partial(_only_prepares, launch, following, last)):
            chains.insert(-1, Chain(launch))
        else:
            chains.append(Chain(launch))
    return chains


def _joins(chain: Chain, launch: Launch, budgets: Budgets, threads: int) -> bool:
    return chain.can_take(launch) and not _leaves_idle(chain, launch, budgets, threads)


def _leaves_idle(chain: Chain, launch: Launch, budgets: Budgets, threads: int) -> bool:
    """Whether the chain has too few lines for threads to share the launch evenly."""
    if peek(launch.work.pixels) >= peek(chain.unit):
        return False
    lines = peek(chain.pixels) // peek(chain.unit)
    line_cycles = peek(chain.unit) * peek(launch.work.cycles)
    waited = line_cycles * (-lines % threads) // threads
    # Ending the chain here costs a trip through memory and one more barrier.
    passed = sum(peek(buffer.nbytes) for buffer in chain.written if buffer in launch.pitches)
    return waited > budgets.min_task_cycles + passed // 8


def _only_prepares(launch: Launch, following: Launch, chain: Chain) -> bool:
    """Whether `launch` only prepares an operand for the next one, as in packing attention's V.

    It can then go before the chain and not break it, so attention's scores are never materialized.
    """
    reads_whole = launch.written in following.pitches and not following.pitches[launch.written]
    is_one_op = launch.node == following.node
    return is_one_op and reads_whole and chain.is_apart_from(launch) and chain.can_take(following)
