"""Give each temporary buffer a place: in the arena, or in a thread's scratch space."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.engines.native.codegen.code import ARENA, SCRATCH
from oarlock.engines.native.plan.sizes import larger, round_up
from oarlock.engines.native.plan.steps import Step
from oarlock.engines.native.plan.views import Buffer

ALIGNMENT = 64


def place_buffers(steps: Sequence[Step]) -> tuple[int, int]:
    """The bytes needed in the arena, and in each thread's scratch space."""
    last_step = {buffer: step for step in steps for buffer in step.pitches}
    live: list[Buffer] = []  # in the order of their places
    placed: set[Buffer] = set()
    arena = scratch = 0
    for step in steps:
        used = 0
        for buffer, pitch in step.pitches.items():
            if buffer.slot != ARENA or buffer in placed:
                continue
            placed.add(buffer)
            if pitch and last_step[buffer] is step:
                # Made and used up within a strip, so only one strip of it ever exists.
                buffer.slot, buffer.start, buffer.shift = SCRATCH, used, -step.strip * pitch
                used += round_up(step.strip * pitch, ALIGNMENT)
            else:
                arena = larger(arena, _first_fit(buffer, live))
        scratch = larger(scratch, used)
        live = [buffer for buffer in live if last_step[buffer] is not step]
    return round_up(arena, ALIGNMENT), scratch


def _first_fit(buffer: Buffer, live: list[Buffer]) -> int:
    position = buffer.start = 0
    for neighbour in live:
        if buffer.start + buffer.nbytes <= neighbour.start:
            break
        position += 1
        buffer.start = round_up(neighbour.start + neighbour.nbytes, ALIGNMENT)
    live.insert(position, buffer)
    return buffer.start + buffer.nbytes
