"""Memory planning: places each temporary buffer in the arena, or in per-thread scratch."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from oarlock.engines.native.base.memory import ALIGNMENT
from oarlock.engines.native.base.sizes import Size, larger, peek, round_up
from oarlock.engines.native.base.slots import ARENA, SCRATCH
from oarlock.engines.native.base.views import Buffer
from oarlock.engines.native.schedule.chains import Chain
from oarlock.engines.native.schedule.launches import Reach
from oarlock.engines.native.schedule.steps import Step


def place_buffers(steps: Sequence[Step]) -> tuple[Size, Size]:
    """The bytes needed in the arena, and in each thread's scratch space."""
    last_step = {buffer: step for step in steps for buffer in step.pitches}
    arena, placed = _Packer(), set[Buffer]()
    scratch: Size = 0
    for step in steps:
        kept: Size = 0  # what passes between chains lasts from one task to the next
        for link, chain in zip(step.links, step.chains):
            kept = _in_scratch(link.buffer, chain, link.written, kept)
        for chain in step.chains:
            used = kept
            for buffer, pitch in chain.pitches.items():
                if buffer.slot != ARENA or buffer in placed:
                    continue
                placed.add(buffer)
                if pitch and last_step[buffer] is step:
                    used = _in_scratch(buffer, chain, Reach(1, pitch, 0, 0), used)
                else:
                    arena.add(buffer)
            scratch = larger(scratch, used)
        arena.live = [buffer for buffer in arena.live if last_step[buffer] is not step]
    return arena.finish(), scratch


def _in_scratch(buffer: Buffer, writer: Chain, reach: Reach, start: Size) -> Size:
    """Give the buffer scratch for one task's part only, from `start`. Returns where that ends."""
    strip, lead, lag = (reach.bytes_of(n) for n in (writer.strip, writer.lead, writer.lag))
    buffer.slot, buffer.start, buffer.shift = SCRATCH, start - lead, -reach.bytes_of(writer.piece)
    return start + round_up(strip + lag - lead, ALIGNMENT)


class _Packer:
    """A first-fit allocator that records only which buffer lies below which.

    Offsets follow from that order, so the layout stays valid when a trace is replayed.
    """

    def __init__(self) -> None:
        self.live: list[Buffer] = []  # from the lowest
        self._spans: dict[Buffer, tuple[int, int]] = {}
        self._below: dict[Buffer, list[Buffer]] = {}

    def add(self, buffer: Buffer) -> None:
        size = round_up(max(peek(buffer.nbytes), 1), ALIGNMENT)
        position = start = 0
        for neighbor in self.live:
            if start + size <= self._spans[neighbor][0]:
                self._below[neighbor].append(buffer)
                break
            position, start = position + 1, self._spans[neighbor][1]
        self._spans[buffer] = start, start + size
        self._below[buffer] = self.live[:position][-1:]
        self.live.insert(position, buffer)

    def finish(self) -> Size:
        ends: dict[Buffer, Size] = {}
        for buffer in sorted(self._spans, key=self._spans.__getitem__):
            buffer.start = reduce(larger, [ends[below] for below in self._below[buffer]] or [0])
            ends[buffer] = buffer.start + round_up(buffer.nbytes, ALIGNMENT)
        return reduce(larger, [*ends.values()] or [0])
