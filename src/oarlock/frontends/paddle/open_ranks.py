"""Tensors whose rank the run decides, from a few that are known beforehand.

`squeeze` makes them, since Paddle drops a free axis only if its size turns out to be 1. Most rules
need ranks, so an op that reads such a tensor is lowered for each rank, and the run picks one.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from oarlock import limits
from oarlock.core.builder import Builder
from oarlock.core.graph import Graph, Value
from oarlock.core.ops.control import If
from oarlock.core.ops.shape import ExpectRank
from oarlock.core.types import Shape, join
from oarlock.errors import NAMED_ERRORS, LimitError
from oarlock.formats.program import Block, Operation
from oarlock.frontends.paddle.scope import Binding, LodValue, OpenRank, Scope

Lowering = Callable[[Scope], None]  # lowers one op, in the scope that it is given
Ranks = dict[Value, int]
# Where operands' ranks combine in more ways than this, they are taken to have the same one.
_MOST_BRANCHES = 16


class _Trial(NamedTuple):
    """An op, lowered into a region of its own."""

    ranks: Ranks
    region: Graph
    writes: dict[str, Binding | None]


def open_rank(
    scope: Scope, x: Value, shapes: Sequence[Shape], lowest: Callable[[], Value] | None = None
) -> None:
    """Note that `x`, of unknown rank, has one of these shapes."""
    by_rank: dict[int, Shape] = {}
    for dims in sorted(shapes, key=len):
        earlier = by_rank.get(len(dims), dims)
        by_rank[len(dims)] = tuple(a if a == b else None for a, b in zip(earlier, dims))
    scope.shared.open_ranks[x] = OpenRank(by_rank, lowest)


def lower_at_each_rank(
    operation: Operation, any_rank: bool, scope: Scope, g: Builder, lower: Lowering
) -> bool:
    """Lower the op and return True if it reads such tensors; otherwise leave it."""
    known = scope.shared.open_ranks
    if not known or operation.blocks:
        return False
    operands = {name: scope.read(name) for names in operation.inputs.values() for name in names}
    opened = {t.value: known[t.value] for t in _tensors(operands) if t.value in known}
    if not opened:
        return False

    def attempt(ranks: Ranks) -> _Trial | None:
        given = scope.child(Block())
        inner = given.child(Block())  # holds nothing but what the op writes
        scope.shared.lowered_ops += 1
        limits.OPS.check(scope.shared.lowered_ops, "the program, with each rank of its tensors")
        try:
            with g.region() as region:
                ranked = {x: _at_rank(g, x, opened[x], rank) for x, rank in ranks.items()}
                for name, binding in operands.items():
                    given.write(name, _replaced(binding, ranked))
                lower(inner)
        except LimitError:
            raise
        except NAMED_ERRORS:  # A run at these ranks is stopped by another trial's check.
            return None
        return _Trial(ranks, region, inner.bindings)

    trials = list(filter(None, map(attempt, _combinations(opened))))
    if not trials:
        return False
    trials = [trial for trial in trials if _are_alike(trials[0], trial)]
    plain = attempt({}) if any_rank and len(trials) > 1 else None
    if plain and not any(isinstance(node.op, ExpectRank) for node in plain.region.walk()):
        chosen, results = plain, _inlined(g, plain)
    else:
        chosen, results = trials[0], _branches(g, trials)
    for result, *cases in zip(results, *map(_results, trials)):
        shapes = [_shapes(scope, case) for case in cases]
        if result.type.dims is None and result not in known and all(shapes):
            open_rank(scope, result, list(itertools.chain(*shapes)))
    remaining = iter(results)
    for name, binding in chosen.writes.items():
        scope.write(name, _mapped(binding, lambda _: next(remaining)))
    return True


def _combinations(opened: dict[Value, OpenRank]) -> Iterator[Ranks]:
    choices = [list(rank.shapes) for rank in opened.values()]
    if len(choices) == 1 or math.prod(map(len, choices)) <= _MOST_BRANCHES:
        return (dict(zip(opened, ranks)) for ranks in itertools.product(*choices))
    shared = set(choices[0]).intersection(*choices)
    return (dict.fromkeys(opened, rank) for rank in sorted(shared))


def _at_rank(g: Builder, x: Value, known: OpenRank, rank: int) -> Value:
    """`x` with this rank's known sizes. At another rank it stops the run."""
    if known.lowest and rank == min(known.shapes):
        return known.lowest()
    x, dims = g.emit(ExpectRank(rank), x), known.shapes[rank]
    return g.reshape(x, [size or 0 for size in dims]) if any(dims) else x


def _shapes(scope: Scope, x: Value) -> list[Shape]:
    if x.type.is_list:
        return []
    if x.type.dims is not None:
        return [x.type.dims]
    known = scope.shared.open_ranks.get(x)
    return list(known.shapes.values()) if known else []


def _inlined(g: Builder, trial: _Trial) -> list[Value]:
    g.graph.nodes += trial.region.nodes
    return _results(trial)


def _branches(g: Builder, trials: Sequence[_Trial]) -> list[Value]:
    """The results of the trial whose ranks hold. The last one checks its own."""
    first, *others = trials
    if not others:
        return _inlined(g, first)
    found = g.ints([g.dim(g.shape(x), 0) for x in first.ranks])
    holds = g.reduce("all", g.apply("equal", found, g.ints(list(first.ranks.values()))))
    first.region.outputs = _results(first)
    with g.region() as otherwise:
        otherwise.outputs = _branches(g, others)
    types = [join(a.type, b.type) for a, b in zip(first.region.outputs, otherwise.outputs)]
    return g.emit_regions(If(), [holds], [first.region, otherwise], types)


def _are_alike(a: _Trial, b: _Trial) -> bool:
    """Whether only the results' values differ, which is all that the branches hand out."""

    def outline(trial: _Trial) -> list[object]:
        tensors = _tensors(trial.writes)
        return [*trial.writes, *((t.value.dtype, t.lod, t.written) for t in tensors)]

    return outline(a) == outline(b)


def _results(trial: _Trial) -> list[Value]:
    return [tensor.value for tensor in _tensors(trial.writes)]


def _tensors(bindings: dict[str, Binding | None]) -> Iterator[LodValue]:
    for binding in bindings.values():
        yield from [binding] if isinstance(binding, LodValue) else binding or ()


def _replaced(binding: Binding | None, values: dict[Value, Value]) -> Binding | None:
    return _mapped(binding, lambda x: values.get(x, x))


def _mapped(binding: Binding | None, function: Callable[[Value], Value]) -> Binding | None:
    if isinstance(binding, list):
        return [tensor._replace(value=function(tensor.value)) for tensor in binding]
    return None if binding is None else binding._replace(value=function(binding.value))
