"""Greedy generation as a graph: all prompts in one pass, then a loop with a row for each sequence.

A sequence's row is dropped when it ends. No other shape changes from one token to the next.
"""

from __future__ import annotations

from typing import NamedTuple

from oarlock.core.graph import Value
from oarlock.core.ops.indexing import GatherElements, NonZero, ScatterNd
from oarlock.core.ops.kv_cache import Reserve
from oarlock.core.ops.reduction import ArgReduce
from oarlock.core.ops.slicing import SetSlice
from oarlock.core.types import INT64
from oarlock.frontends.common.axes import positions
from oarlock.frontends.common.checks import require
from oarlock.frontends.transformers.layers import LayerBuilder
from oarlock.frontends.transformers.llama import Decoder
from oarlock.frontends.transformers.prompts import FEWEST_REPEATS, LONGEST_CYCLE, Packed, TokenFacts
from oarlock.frontends.transformers.settings import Settings

_FOR_SAMPLING = """do_sample temperature top_k top_p min_p typical_p epsilon_cutoff eta_cutoff
max_length max_new_tokens cache_implementation length_penalty early_stopping"""


def read_stops(config: Settings) -> tuple[tuple[int, ...], int]:
    """The tokens that end a sequence, and the one that pads it. Other changes are refused."""
    config.ignore(_FOR_SAMPLING.split())
    config.expect(repetition_penalty=1, no_repeat_ngram_size=0, min_length=0, min_new_tokens=0)
    config.expect(num_beams=1, num_return_sequences=1)
    ends = config.integers("eos_token_id")
    is_padded = config.get("pad_token_id") not in (None, -1)
    pads = config.integers("pad_token_id") if is_padded else []
    return tuple(ends), [*pads, *ends, -1][0]


class _Sequences(NamedTuple):
    """Each has a row for each sequence that has not been dropped."""

    number: Value
    token: Value  # its newest, which has no entry yet
    position: Value  # of that token
    entry: Value  # of the token before
    recent: Value  # [sequence, cycle]: the tokens so far, newest first
    runs: Value  # [sequence, cycle]: how many in a row have equaled the one a cycle back
    limit: Value
    goes_on: Value


class Generation:
    def __init__(self, g: LayerBuilder, decoder: Decoder, facts: TokenFacts, most: Value) -> None:
        self._g, self._decoder, self._facts, self._most = g, decoder, facts, most

    def tokens(self, prompts: Packed[Value], hidden: Value, caches: list[Value]) -> Value:
        """[sequence, step]. `hidden` and `caches` are the decoder's for the prompts' tokens."""
        g, count = self._g, self._g.dim(prompts.lasts, 0)
        logits = g.named(
            "next_token_logits", self._decoder.logits(g, g.gather(hidden, prompts.lasts))
        )
        g.begin("Generate", "tokens")
        rows = _Sequences(
            number=positions(g, count),
            token=prompts.lasts,
            position=prompts.next_positions,
            entry=prompts.lasts,
            recent=g.full([count, LONGEST_CYCLE], -1, INT64),
            runs=g.full([count, LONGEST_CYCLE], 0, INT64),
            limit=prompts.repetition_limits,
            goes_on=prompts.lasts,
        )
        rows, log = self._choose(rows, logits, g.constant(0, INT64))
        counters = g.constant(1, INT64), g.scalar(count), g.scalar(g.dim(prompts.ids, 0))
        carried = [*counters, log, prompts.previous, *rows, *caches]
        steps, logged, _, log, *_ = g.loop(g.reduce("any", rows.goes_on), carried, self._step)
        log = g.narrow(log, 0, 0, logged)
        padding = g.full([count, steps], self._facts.pad, INT64)
        return g.emit(ScatterNd(), padding, g.narrow(log, 1, 0, 2), g.gather(log, g.constant(2), 1))

    def _step(
        self, step: Value, logged: Value, entries: Value, log: Value, previous: Value, *rest: Value
    ) -> list[Value]:
        g, fields = self._g, len(_Sequences._fields)
        rows, caches = _Sequences(*rest[:fields]), list(rest[fields:])
        at_most = g.scalar(g.dim(rows.token, 0))
        log = g.emit(Reserve(), g.add(logged, at_most), log)
        previous, *caches = g.emit_all(Reserve(), g.add(entries, at_most), previous, *caches)
        kept = g.flatten(g.emit(NonZero(), rows.goes_on))
        rows = _Sequences(*(g.gather(each, kept) for each in rows))
        count = g.scalar(g.dim(kept, 0))

        def remember(layer: int, new: Value) -> Value:
            caches[layer] = self._appended(caches[layer], new, entries)
            return caches[layer]

        previous = self._appended(previous, rows.entry, entries)
        own = g.add(positions(g, count), entries)
        x, position = self._decoder.embed(g, rows.token), g.unsqueeze(rows.position, [1])
        x = self._decoder.transform(g, x, position, (previous, own), remember)
        rows = rows._replace(position=g.add(rows.position, 1), entry=own)
        rows, chosen = self._choose(rows, self._decoder.logits(g, x), step)
        counters = g.add(step, 1), g.add(logged, count), g.add(entries, count)
        log = self._appended(log, chosen, logged)
        return [g.reduce("any", rows.goes_on), *counters, log, previous, *rows, *caches]

    def _appended(self, buffer: Value, new: Value, start: Value) -> Value:
        g = self._g
        bounds = (g.ints([bound]) for bound in (start, g.add(start, g.scalar(g.dim(new, 0))), 1))
        return g.emit(SetSlice((0,)), buffer, new, *bounds)

    def _choose(self, rows: _Sequences, logits: Value, step: Value) -> tuple[_Sequences, Value]:
        """Also gives rows for the log: each sequence's number, the step, and the token."""
        g = self._g
        g.begin("Generate", "tokens")
        best = g.emit(ArgReduce("max", 1, keepdims=True), logits)
        score = g.emit(GatherElements(1), logits, best)
        is_finite = g.apply("equal", g.sub(score, score), 0)
        best = require(
            g, best, is_finite, "the logits are not finite: a weight or a pixel is damaged"
        )
        runs = g.where(g.apply("equal", rows.recent, best), g.add(rows.runs, 1), 0)
        fewest = g.constant([FEWEST_REPEATS * (n + 1) for n in range(LONGEST_CYCLE)], INT64)
        needed = g.apply("max", fewest, g.unsqueeze(rows.limit, [1]))
        goes_on = g.reduce("all", g.apply("less", runs, needed), [1])
        goes_on = g.apply("and", goes_on, g.apply("less", g.add(step, 1), self._most))
        ends = g.constant(self._facts.ends or [-1], INT64)
        goes_on = g.apply("and", goes_on, g.reduce("all", g.apply("not_equal", best, ends), [1]))
        recent = g.concat([best, g.narrow(rows.recent, 1, 0, -1)], 1)
        log = g.concat([g.unsqueeze(rows.number, [1]), g.expand(step, g.shape(best)), best], 1)
        token = g.squeeze(best, [1])
        return rows._replace(token=token, recent=recent, runs=runs, goes_on=goes_on), log
