"""Attention over a KV cache, by an online softmax that follows each row's links in chunks.

A unit of work is a few heads of one row that share a KV head, so each key is loaded once for them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from oarlock.core.ops.kv_cache import BAD_LINK
from oarlock.core.types import FLOAT32, INT64
from oarlock.engines.native.base.sizes import ceil_div, peek, round_up
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields, vector_math
from oarlock.engines.native.codegen.code import CACHE_LINE, KernelCode
from oarlock.engines.native.codegen.elements import F32, I64
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.pointers import LaneMask, Pointer
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term, each_combined
from oarlock.engines.native.schedule.launches import Launches, Work

LARGEST_HEAD = 512  # The code is unrolled over a head, and keeps its sums on the stack.
_CHUNK = 32  # entries
_LINE = CACHE_LINE // FLOAT32.itemsize
_USUAL_ENTRIES = 256  # that a row sees


class _CachedAttention(Record):
    queries = fields.tensor(FLOAT32, rank=3)
    cache = fields.tensor(FLOAT32, rank=4)
    previous = fields.tensor(INT64, rank=1)
    lasts = fields.tensor(INT64, rank=1)
    out = fields.tensor(FLOAT32, rank=3)
    heads = fields.fixed(int)  # in a unit
    size = fields.fixed(int)
    fault = fields.integer()


def cached_attention(
    launches: Launches, queries: View, cache: View, previous: View, lasts: View, out: View
) -> None:
    """The numbers of heads and their size must be static."""
    rows, (heads, size) = out.shape[0], map(peek, out.shape[1:])
    together = next(n for n in (4, 3, 2, 1) if heads // peek(cache.shape[2]) % n == 0)
    call = _cached_attention(
        queries=queries,
        cache=cache,
        previous=previous,
        lasts=lasts,
        out=out,
        heads=together,
        size=size,
        fault=launches.fault(BAD_LINK),
    )
    cycles = _USUAL_ENTRIES * together * (3 + ceil_div(size, launches.target.lanes))
    launches.add("cached attention", call, Work(rows * (heads // together), cycles), out)


@kernel(_CachedAttention)
def _cached_attention(code: KernelCode, args: _CachedAttention) -> None:
    attention, units = _OnlineAttention(code, args), args.out.shape[1] // args.heads
    with code.flushing():
        for unit in code.units():
            attention.attend(unit // units, unit % units * args.heads)


class _OnlineAttention:
    def __init__(self, code: KernelCode, args: _CachedAttention) -> None:
        self.code, self.args, self.heads = code, args, range(args.heads)
        self.starts = range(0, args.size, code.lanes)  # of a head's vectors
        self.tile = 4 if code.isa.vectors.registers >= 8 * args.heads else 2  # sums for each head
        self.places = code.stack(I64, _CHUNK)  # of the chunk's keys, within their KV head
        self.following = code.stack(I64, _CHUNK)  # those of the next, which are prefetched
        for start in range(0, _CHUNK, code.lanes):
            (self.following + start).store(code.vector(0, I64))
        self.products = self._stacks(code.lanes * code.lanes)
        self.scores = self._stacks(_CHUNK)
        self.sums = self._stacks(round_up(args.size, code.lanes))

    def _stacks(self, count: int) -> list[Pointer]:
        return [self.code.stack(F32, count) for _ in self.heads]

    def _mask(self, start: int) -> LaneMask | None:
        left = self.args.size - start
        return self.code.mask(self.code.number(left)) if left < self.code.lanes else None

    def attend(self, row: Term, head: Term) -> None:
        code, args = self.code, self.args
        keys = args.cache.at(0, 0, head // (args.out.shape[1] // args.cache.shape[2]))
        values = keys + args.cache.strides[1]
        queries = [args.queries.at(row, head + n) for n in self.heads]
        for sums in self.sums:
            for start in self.starts:
                (sums + start).store(code.vector(0))
        entry, entries = args.lasts.at(row).get(), args.cache.shape[0]
        code.report(entry.equals(-1), args.fault, entry, entries)
        # Each head's highest score and its total weight, then what `_gather` last gave.
        state = [code.vector(-math.inf), code.vector(0)] * args.heads
        state += self._gather(entry, entries)
        with code.repeat(state, enter=state[-3] > 0) as again:
            count = state[-3]
            code.copy(self.following, self.places, count)
            state[-3:] = self._gather(*state[-2:])
            self._score(count, queries, keys, values)
            decays = []
            for scores, n in zip(self.scores, range(0, len(state), 2)):
                state[n], state[n + 1], decay = self._weigh(count, scores, *state[n : n + 2])
                decays.append(decay)
            self._add_values(count, values, decays, keys)
            again.append(state[-3] > 0)
        code.report(state[-2].differs(-1), args.fault, *state[-2:])
        for n, (sums, total) in enumerate(zip(self.sums, state[1::2])):
            factor = 1 / total.across_lanes(Term.__add__)
            for start in self.starts:
                result = (sums + start).load() * factor
                (args.out.at(row, head + n) + start).store(result, self._mask(start))

    def _gather(self, entry: Term, bound: Term) -> list[Term]:
        """Follows the links for the next chunk. Returns its count, the next entry and its bound."""
        code, args = self.code, self.args
        walk = [code.number(0), entry, bound]
        with code.repeat(walk, enter=entry.within(bound)) as again:
            count, entry, _ = walk
            (self.following + count).set(entry * args.cache.strides[0])
            walk[:] = count + 1, args.previous.at(entry).get(), entry
            again.append(walk[1].within(entry) & (walk[0] < _CHUNK))
        return walk

    def _score(
        self, count: Term, queries: Sequence[Pointer], keys: Pointer, values: Pointer
    ) -> None:
        """Places past the count repeat the last key."""
        code, lanes = self.code, self.code.lanes
        for first in code.range(0, count, lanes):
            for lane in code.range(0, lanes, self.tile, never_empty=True):
                numbers = ((first + lane + n).at_most(count - 1) for n in range(self.tile))
                places = [(self.places + number).get() for number in numbers]
                own = [keys + place for place in places]
                dots = [[code.vector(0)] * self.tile for _ in self.heads]
                for start in self.starts:
                    loaded = [(key + start).load(self._mask(start)) for key in own]
                    for place in places if start % _LINE == 0 else ():
                        code.prefetch(values + place + start, level=2)
                    for query, totals in zip(queries, dots):
                        part = (query + start).load(self._mask(start))
                        totals[:] = [part.fma(key, total) for key, total in zip(loaded, totals)]
                    code.fence()
                for products, totals in zip(self.products, dots):
                    for n, total in enumerate(totals):
                        (products + (lane + n) * lanes).store(total)
            for products, scores in zip(self.products, self.scores):
                vectors = [(products + n * lanes).load() for n in range(lanes)]
                (scores + first).store(each_combined(vectors, Term.__add__) * self.args.size**-0.5)

    def _weigh(self, count: Term, scores: Pointer, before: Term, total: Term) -> list[Term]:
        """Turns scores into weights. Returns the highest, the total, and how earlier sums decay."""
        code, best = self.code, [before]
        for lane in code.range(0, count, code.lanes, best):
            best[0] = best[0].at_least((scores + lane).load())
        highest = best[0].across_lanes(Term.at_least)
        decay = vector_math.exp(before - highest, is_decay=True)
        totals = [total * decay]
        for lane in code.range(0, count, code.lanes, totals):
            power = vector_math.exp((scores + lane).load() - highest, is_decay=True)
            (scores + lane).store(power)
            totals[0] += code.mask(count - lane).bits.select(power, 0)
        return [highest, totals[0], decay]

    def _add_values(
        self, count: Term, values: Pointer, decays: Sequence[Term], keys: Pointer
    ) -> None:
        for first in range(0, len(self.starts), self.tile):
            starts = self.starts[first : first + self.tile]
            places = [(n, start) for n in self.heads for start in starts]
            sums = [(self.sums[n] + start).load() * decays[n] for n, start in places]
            for number in self.code.range(0, count, carry=sums):
                value = values + (self.places + number).get()
                later = keys + (self.following + number).get() + starts[0]
                self.code.prefetch(later, len(starts) * self.code.lanes, level=2)
                loaded = {start: (value + start).load(self._mask(start)) for start in starts}
                weights = [(scores + number).get().splat() for scores in self.scores]
                sums[:] = [weights[n].fma(loaded[at], x) for (n, at), x in zip(places, sums)]
            for (n, start), total in zip(places, sums):
                (self.sums[n] + start).store(total)
