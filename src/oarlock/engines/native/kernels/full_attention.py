"""Flash attention: an online softmax over chunks of keys, between two GEMM microkernels.

Vectors run along the queries, so the softmax needs no horizontal step, and a chunk's weights are
already the packed operand of the second GEMM. A unit of work is one panel of one head's queries.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from oarlock.core.types import FLOAT32
from oarlock.engines.native.base.dtypes import FLOATS
from oarlock.engines.native.base.sizes import ceil_div, peek, round_up
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields, vector_math
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import F32, U32, element_of
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Index, Term
from oarlock.engines.native.kernels.gemm.vector import VectorMicrokernel
from oarlock.engines.native.schedule.launches import Launches, Work

_CHUNK_TILES = 16  # A chunk's scores then stay in the L1 cache.


class _FullAttention(Record):
    microkernel = fields.fixed(VectorMicrokernel)
    size = fields.fixed(int)  # of a head, in whole K steps
    queries = fields.tensor(FLOAT32, rank=3)  # [head, size, token]
    keys = fields.tensor(*FLOATS, rank=3)  # [head, token, size]
    values = fields.tensor(like="keys", rank=3)  # [head, size, token], with zeros to a whole K step
    out = fields.tensor(FLOAT32, rank=3)  # [head, size, token]


def full_attention(
    launches: Launches, microkernel: VectorMicrokernel, operands: Sequence[View], out: View
) -> None:
    (heads, size, tokens), (queries, keys, values) = out.shape, operands
    call = _full_attention(
        microkernel=microkernel, size=peek(size), queries=queries, keys=keys, values=values, out=out
    )
    cycles = tokens * math.ceil(2 * microkernel.cycles(microkernel.width, 1, peek(size)))
    work = Work(heads * ceil_div(tokens, microkernel.width), cycles)
    launches.add("attention", call, work, out, instructions=microkernel.dot.instructions)


@kernel(_FullAttention)
def _full_attention(code: KernelCode, args: _FullAttention) -> None:
    attention, width = _FlashAttention(code, args), args.microkernel.width
    panels = args.out.shape[2].ceil_div(width)
    with code.flushing():
        for unit in code.units():
            attention.attend(unit // panels, unit % panels * width)


class _FlashAttention:
    """Each of its buffers has rows of one number for each query."""

    def __init__(self, code: KernelCode, args: _FullAttention) -> None:
        self.code, self.args, microkernel = code, args, args.microkernel
        self.width, self.terms = microkernel.width, microkernel.k_step
        self.lanes = range(0, self.width, code.lanes)
        self.chunk = _CHUNK_TILES * microkernel.rows
        self.queries = code.stack(F32, args.size * self.width)
        self.scores = code.stack(F32, self.chunk * self.width)  # and then the weights
        self.sums = code.stack(F32, round_up(args.size, microkernel.rows) * self.width)

    def attend(self, head: Term, first: Term) -> None:
        code, args, tokens = self.code, self.args, self.args.out.shape[2]
        masks = [code.mask(tokens - first - lane) for lane in self.lanes]
        for row in code.range(0, args.size, self.terms):
            for lane, mask in zip(self.lanes, masks):
                rows = (args.queries.at(head, row + n) + first + lane for n in range(self.terms))
                self._pack(self.queries, row, lane, [x.load(mask) * args.size**-0.5 for x in rows])
        for place in code.range(
            0, round_up(args.size, args.microkernel.rows) * self.width, code.lanes
        ):
            (self.sums + place).store(code.vector(0))
        # Each query's highest score, and then its total weight.
        state = [code.vector(x) for x in (-math.inf, 0) for _ in self.lanes]
        for start in code.range(0, tokens, self.chunk, state, never_empty=True):
            count, (before, totals) = (tokens - start).at_most(self.chunk), _halves(state)
            highest = self._score(head, start, count, before)
            decays = [vector_math.exp(a - b, is_decay=True) for a, b in zip(before, highest)]
            totals = self._weigh(count, highest, [a * b for a, b in zip(totals, decays)])
            self._add_values(head, start, count, decays)
            state[:] = highest + totals
        factors = [1 / total for total in _halves(state)[1]]
        for row in code.range(0, args.size):
            for lane, factor, mask in zip(self.lanes, factors, masks):
                result = (self.sums + row * self.width + lane).load() * factor
                (args.out.at(head, row) + first + lane).store(result, mask)

    def _pack(self, panel: Pointer, row: Term, lane: int, terms: Sequence[Term]) -> None:
        """Stores one K step's vectors as the microkernel reads them."""
        place = panel + (row // self.terms * self.width + lane)
        if self.terms == 1:
            place.store(terms[0])
            return
        low, high = (x.to(element_of(self.args.keys.dtype)) for x in terms)
        order = [n // 2 + n % 2 * self.code.lanes for n in range(2 * self.code.lanes)]
        place.store(low.shuffle(high, order).bits_as(U32).bits_as(F32))

    def _multiply(
        self, sums: list[Term], rows: Sequence[Pointer], panel: Pointer, depth: Index
    ) -> None:
        code, microkernel = self.code, self.args.microkernel
        rows, panel = [row.opaque() for row in rows], panel.cast(element_of(microkernel.dot.right))
        for term in code.range(0, depth, self.terms, sums, never_empty=True):
            lefts = [row + term for row in rows]
            sums[:] = microkernel.accumulate(code, sums, lefts, panel + term * self.width)

    def _tile(self, buffer: Pointer, row: Term) -> Iterator[Pointer]:
        start = buffer + row * self.width
        return (
            start + (n * self.width + lane)
            for n in range(self.args.microkernel.rows)
            for lane in self.lanes
        )

    def _score(self, head: Term, start: Term, count: Term, before: list[Term]) -> list[Term]:
        """Returns the highest so far. A partial tile repeats its last key."""
        keys = self.args.keys
        code, height, highest = self.code, self.args.microkernel.rows, list(before)
        for row in code.range(0, count, height, highest, never_empty=True):
            rows = [keys.at(head, start + (row + n).at_most(count - 1)) for n in range(height)]
            sums = [code.vector(0)] * (height * len(self.lanes))
            self._multiply(sums, rows, self.queries, self.args.size)
            for number, (place, score) in enumerate(zip(self._tile(self.scores, row), sums)):
                place.store(score)
                highest[number % len(highest)] = highest[number % len(highest)].at_least(score)
        return highest

    def _weigh(self, count: Term, highest: Sequence[Term], totals: list[Term]) -> list[Term]:
        for row in self.code.range(0, count, self.terms, totals, never_empty=True):
            for number, lane in enumerate(self.lanes):
                weights = []
                for n in range(self.terms):
                    score = (self.scores + ((row + n) * self.width + lane)).load()
                    weight = vector_math.exp(score - highest[number], is_decay=True)
                    weights.append((row + n < count).select(weight, 0) if n else weight)
                totals[number] += sum(weights[1:], weights[0])
                self._pack(self.scores, row, lane, weights)
        return totals

    def _add_values(self, head: Term, start: Term, count: Term, decays: Sequence[Term]) -> None:
        args, height = self.args, self.args.microkernel.rows
        for row in self.code.range(0, args.size, height, never_empty=True):
            numbers = ((row + n).at_most(args.size - 1) for n in range(height))
            places = list(self._tile(self.sums, row))
            sums = [place.load() * decay for place, decay in zip(places, [*decays] * height)]
            self._multiply(
                sums, [args.values.at(head, n) + start for n in numbers], self.scores, count
            )
            for place, total in zip(places, sums):
                place.store(total)


def _halves(terms: list[Term]) -> tuple[list[Term], list[Term]]:
    return terms[: len(terms) // 2], terms[len(terms) // 2 :]
