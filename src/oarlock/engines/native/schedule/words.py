"""Encodes steps as 64-bit words: the command buffer that the dispatcher executes.

A step is a `StepHeader`, then for each launch a `LaunchHeader` and the kernel's arguments.
"""

from __future__ import annotations

from typing import NamedTuple

from oarlock.engines.native.base.sizes import Size
from oarlock.engines.native.base.traced_arrays import LookupTable
from oarlock.engines.native.base.views import Constant, View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import F32
from oarlock.engines.native.codegen.jit import Request
from oarlock.engines.native.codegen.kernel import KernelCall, kernel
from oarlock.engines.native.codegen.records import Record, address_words
from oarlock.engines.native.schedule.steps import Step


class StepHeader(NamedTuple):
    """Task t takes the pieces from t * pieces // tasks on, so that threads get equal shares."""

    length: Size  # in words, with its launches
    tasks: Size
    pieces: Size


class LaunchHeader(NamedTuple):
    """The pieces from a up to b are the units from a * chunk + lead up to b * chunk + lag.

    If a task follows the one before it on one thread, it starts where that one ended.
    """

    length: Size  # in words, with its arguments
    kernel: Size
    chunk: Size
    lead: Size
    lag: Size
    units: Size


class StepEncoder:
    def __init__(self) -> None:
        self.words: list[Size] = []
        # For each symbol, the places of the words that its address is to be added to.
        self.kernels: dict[Request, list[int]] = {}
        self.constants: dict[Constant, list[int]] = {}
        self.tables: dict[LookupTable, list[int]] = {}

    def add(self, step: Step) -> None:
        start = len(self.words)
        self.words += StepHeader(0, step.tasks, step.pieces)
        for link, writer, reader in zip(step.links, step.chains, step.chains[1:]):
            # The halo that the previous task computed moves to the front of the scratch buffer.
            first = link.read.bytes_of(reader.lag) - link.read.before
            move = _carry(
                start=link.buffer.start + first,
                distance=-link.buffer.shift,
                count=link.written.bytes_of(writer.lag) - first,
            )
            # With this lead, it runs only when a task follows another.
            self._add_launch(move, chunk=1, lead=1, lag=0, units=step.pieces)
        for chain in step.chains:
            for launch in chain.launches:
                unit = launch.work.pixels or 1
                chunk, lead, lag = chain.piece // unit, chain.lead // unit, chain.lag // unit
                self._add_launch(launch.call, chunk, lead, lag, launch.work.units)
        self.words[start] = len(self.words) - start

    def _add_launch(
        self, call: KernelCall, chunk: Size, lead: Size, lag: Size, units: Size
    ) -> None:
        words, start = self.words, len(self.words)
        self.kernels.setdefault(call.request(), []).append(start + 1)
        words += LaunchHeader(0, 0, chunk, lead, lag, units)
        for word in call.arguments.words:
            if not isinstance(word, View):
                words.append(word)
                continue
            if isinstance(word.buffer, LookupTable):
                self.tables.setdefault(word.buffer, []).append(len(words) + 1)
            elif isinstance(word.buffer, Constant):
                self.constants.setdefault(word.buffer, []).append(len(words) + 1)
            words += address_words(word)
        words[start] = len(words) - start


class _Carry(Record):
    """Moves `count` bytes of scratch down by `distance`, to `start`."""

    start = fields.integer()
    distance = fields.integer()
    count = fields.integer()


@kernel(_Carry)
def _carry(code: KernelCode, args: _Carry) -> None:
    target = code.scratch + args.start
    source, count = target + args.distance, args.count.at_least(0)
    code.copy(source.cast(F32), target.cast(F32), count >> 2)
    for byte in code.range(count & -4, count):
        (target + byte).set((source + byte).get())


CARRY = _carry(start=0, distance=0, count=0).request()
