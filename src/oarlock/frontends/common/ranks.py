"""Tensors of dynamic rank: each has one of a few known ranks, and the run decides which.

Paddle's `squeeze` makes them, and so does an ONNX `If` whose branches differ in rank. Most rules
need static ranks. So an op that reads such a tensor is lowered once for each rank, as a
`RankCase`, and `dispatch` joins the cases with `If` nodes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from oarlock.core.builder import Builder
from oarlock.core.graph import Graph, Value
from oarlock.core.ops.control import If
from oarlock.core.ops.shape import ExpectRank
from oarlock.core.types import Shape, TensorType, join


class RankCase(NamedTuple):
    """An op, lowered into a region of its own for one choice of its operands' ranks."""

    ranks: dict[Value, int]
    ranked: dict[Value, Value]  # each of those operands, with its rank made static
    region: Graph


class DynamicRanks:
    """The shapes that each value of unknown rank may have: one for each possible rank.

    A list has the shapes of its members, so one that is still empty has none.
    """

    def __init__(self) -> None:
        self._shapes: dict[Value, dict[int, Shape]] = {}
        self._lowest: dict[Value, Callable[[], Value]] = {}

    def __bool__(self) -> bool:
        return bool(self._shapes)

    def shapes_of(self, x: Value) -> dict[int, Shape] | None:
        """By rank, from the lowest. None if the rank could be any."""
        return self._shapes.get(x) if x.type.dims is None else {x.rank: x.shape}

    def choices(self, x: Value) -> list[int]:
        """The ranks to branch on, which are none unless x is a tensor of dynamic rank."""
        return [] if x.type.is_list else list(self._shapes.get(x, ()))

    def note(
        self, x: Value, shapes: Iterable[Shape], lowest: Callable[[], Value] | None = None
    ) -> Value:
        """Record that x has one of `shapes`. `lowest` rebuilds it cheaply at its lowest rank."""
        if x.type.dims is None:
            by_rank = self._shapes[x] = {}
            for dims in sorted(shapes, key=len):
                earlier = by_rank.get(len(dims), dims)
                by_rank[len(dims)] = tuple(a if a == b else None for a, b in zip(earlier, dims))
            if lowest:
                self._lowest[x] = lowest
        return x

    def note_any_of(self, x: Value, *sources: Value) -> Value:
        """Record that x has the shape of one of `sources`."""
        known = [shapes for shapes in map(self.shapes_of, sources) if shapes is not None]
        if len(known) < len(sources):
            return x
        return self.note(x, [dims for shapes in known for dims in shapes.values()])

    def covering(self, a: Value, b: Value) -> Value:
        """A new value whose type and possible shapes admit both."""
        joined = join(a.type, b.type)
        for empty, other in (b, a), (a, b):
            if self.shapes_of(empty) == {}:
                joined = TensorType(joined.dtype, other.type.dims, is_list=joined.is_list)
        return self.note_any_of(Value(joined), a, b)

    def emit_if(self, g: Builder, condition: Value, then: Graph, otherwise: Graph) -> list[Value]:
        """An `If` whose results keep the possible shapes of both regions' outputs."""
        forms = list(map(self.covering, then.outputs, otherwise.outputs))
        results = g.emit_regions(If(), [condition], [then, otherwise], [x.type for x in forms])
        return list(map(self.note_any_of, results, forms))

    @contextmanager
    def assume(self, g: Builder, ranks: dict[Value, int]) -> Iterator[RankCase]:
        """Inside this, the caller lowers an op on `ranked` and sets the region's outputs."""
        origin = g.origin
        try:
            with g.region() as region:
                ranked = {x: self._at_rank(g, x, rank) for x, rank in ranks.items()}
                yield RankCase(ranks, ranked, region)
        finally:
            g.origin = origin

    def _at_rank(self, g: Builder, x: Value, rank: int) -> Value:
        """x with this rank and its known sizes. A run in which x has another rank fails here."""
        shapes = self._shapes[x]
        if x in self._lowest and rank == min(shapes):
            return self._lowest[x]()
        x, dims = g.emit(ExpectRank(rank), x), shapes[rank]
        return g.reshape(x, [size or 0 for size in dims]) if any(dims) else x

    def dispatch(self, g: Builder, cases: Sequence[RankCase]) -> list[Value]:
        """The results of the case whose ranks hold in the run.

        The last case needs no branch, since it checks its own ranks. That check also stops a run
        at ranks for which the op could not be lowered.
        """
        first, *others = cases
        if not others:
            g.graph.nodes += first.region.nodes
            return first.region.outputs
        found = g.ints([g.dim(g.shape(x), 0) for x in first.ranks])
        holds = g.reduce("all", g.apply("equal", found, g.ints(list(first.ranks.values()))))
        with g.region() as otherwise:
            otherwise.outputs = self.dispatch(g, others)
        return self.emit_if(g, holds, first.region, otherwise)
