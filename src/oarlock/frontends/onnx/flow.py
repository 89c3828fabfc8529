"""Builds `If` and `Loop` nodes and lists, and infers their result types from their bodies."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from oarlock import limits
from oarlock.core.builder import Builder
from oarlock.core.graph import Graph, Value
from oarlock.core.ops.control import Loop, Require, truth
from oarlock.core.ops.lists import EmptyList, ListGet, ListJoin, ListLength, ListSet
from oarlock.core.ops.shape import ShapeOf
from oarlock.core.types import INT64, MAX_RANK, DType, Shape, TensorType, check_dtypes
from oarlock.errors import ModelError, OperandError, UnsupportedError
from oarlock.frontends.common.placeholders import placeholder
from oarlock.frontends.common.ranks import DynamicRanks

Emitter = Callable[[], Sequence[Value]]


class FlowBuilder(Builder):
    """A builder of branches, loops and lists, which keeps track of dynamic ranks through them."""

    def __init__(self) -> None:
        super().__init__()
        self.ranks = DynamicRanks()
        self._lowered_ops = 0

    def count_ops(self, count: int) -> None:
        self._lowered_ops += count
        limits.OPS.check(self._lowered_ops, "the program, with each pass over a loop")

    def ranks_of(self, x: Value) -> list[int] | None:
        shapes = self.ranks.shapes_of(x)
        return None if shapes is None else list(shapes)

    def note_ranks(self, x: Value, ranks: Iterable[int] | None) -> Value:
        return x if ranks is None else self.ranks.note(x, [(None,) * rank for rank in ranks])

    def shaped_by(self, x: Value, shape: Value) -> Value:
        """Record x's possible ranks, if `shape`, which gave x its rank, is another tensor's."""
        source = shape.producer
        is_shape = source and isinstance(source.op, ShapeOf)
        return self.note_ranks(x, self.ranks_of(source.inputs[0])) if source and is_shape else x

    def empty_list(self, dtype: DType) -> Value:
        return self.note_ranks(self.emit(EmptyList(dtype, None)), ())

    def appended(self, items: Value, x: Value) -> Value:
        grown = self.emit(ListSet(), items, x)
        form = self.ranks.covering(items, self._list_of(x))
        grown.type = form.type
        return self.ranks.note_any_of(grown, form)

    def member(self, items: Value, index: Value) -> Value:
        return self.ranks.note_any_of(self.emit(ListGet(), items, index), items)

    def _list_of(self, x: Value) -> Value:
        """A new value: a list whose members are like x."""
        return self.ranks.note_any_of(Value(TensorType(x.dtype, x.type.dims, is_list=True)), x)

    def branch(self, condition: Value, then: Emitter, otherwise: Emitter) -> list[Value]:
        """An `If`.

        A branch whose operands have invalid shapes fails only in a run that takes it.
        """
        check_dtypes(condition.type, kinds="b")
        if condition.constant is not None:
            return list(then() if truth(condition.constant) else otherwise())
        sides = [self._attempt(then), self._attempt(otherwise)]
        sound = [side for side in sides if isinstance(side, Graph)]
        if not sound:
            raise OperandError(sides[0])
        if len(sound[0].outputs) != len(sound[-1].outputs):
            raise ModelError("the branches give different numbers of results")
        regions = (s if isinstance(s, Graph) else self._failing(s, sound[0].outputs) for s in sides)
        return self.ranks.emit_if(self, condition, *regions)

    def _attempt(self, emit: Emitter) -> Graph | str:
        self.count_ops(1)
        origin = self.origin
        try:
            with self.region() as region:
                region.outputs = list(emit())
        except OperandError as error:
            return str(error)
        finally:
            self.origin = origin
        return region

    def _failing(self, message: str, forms: Sequence[Value]) -> Graph:
        """A region that stops the run. Its outputs add nothing to what `forms` may be."""
        with self.region() as region:
            for form in forms:
                member = placeholder(self, TensorType(form.dtype, form.type.dims))
                failed = self.emit(Require(message), member, self.constant(False))
                if form.type.is_list:
                    failed = self.appended(self.empty_list(form.dtype), failed)
                failed.type = self.ranks.covering(form, form).type
                region.outputs.append(self.ranks.note_any_of(failed, form))
        return region

    def choose(
        self, number: Value, choices: Sequence[int], emit: Callable[[int], Sequence[Value]]
    ) -> list[Value]:
        """`emit(number)` for a dynamic number among `choices`. Any other number takes the last."""
        first, *others = choices
        if not others:
            return list(emit(first))
        return self.branch(
            self.apply("equal", self.scalar(number), first),
            partial(emit, first),
            partial(self.choose, number, others, emit),
        )

    def repeat(
        self, condition: Value, carried: Sequence[Value], iterate: Callable[..., Sequence[Value]]
    ) -> list[Value]:
        """A loop. The body is lowered again until the carried types stop widening.

        `iterate(*carried)` gives the next condition, the next carried values, and any scan outputs.
        The results are the final carried values, then a list for each scan output.
        """
        forms = [self.ranks.covering(x, x) for x in carried]
        while True:
            self.count_ops(1)
            with self.region(forms) as body:
                going, *given = iterate(*forms)
            if len(given) < len(forms):
                raise ModelError(f"the body gives {len(given)} of its {len(forms)} carried values")
            wider = list(map(self.ranks.covering, forms, given))
            if list(map(self._outline, wider)) == list(map(self._outline, forms)):
                break
            forms = wider
        following, members = given[: len(forms)], given[len(forms) :]
        lists = list(map(self._list_of, members))
        outer, self.graph = self.graph, body
        body.inputs += lists
        body.outputs = [going, *following, *map(self.appended, lists, members)]
        self.graph = outer
        operands = [condition, *carried, *(self.empty_list(x.dtype) for x in members)]
        results = self.emit_regions(Loop(), operands, [body], [x.type for x in body.inputs])
        return list(map(self.ranks.note_any_of, results, body.inputs))

    def _outline(self, form: Value) -> tuple[Shape | None, dict[int, Shape] | None]:
        shapes = self.ranks.shapes_of(form)
        if shapes and max(shapes) > MAX_RANK:
            raise UnsupportedError("a carried value's rank grows without end")
        return form.type.dims, shapes

    def count_up(
        self, count: Value, carried: Sequence[Value], iterate: Callable[..., Sequence[Value]]
    ) -> list[Value]:
        """As `repeat`, with `iterate(index, *carried)` for each index below `count`."""
        count = self.scalar(count)

        def counted(index: Value, *held: Value) -> list[Value]:
            following = self.add(index, 1)
            return [self.apply("less", following, count), following, *iterate(index, *held)]

        first = self.constant(0, INT64)
        return self.repeat(self.apply("less", first, count), [first, *carried], counted)[1:]

    def stacked(self, items: Value, declared: Sequence[int] | None = None) -> Value:
        """Stack a list along a new first axis.

        If the list is empty, its members' dynamic sizes are taken from the file's `declared` dims.
        """
        known = items.type.dims
        if declared is None or (known is not None and len(known) != len(declared)):
            declared = [-1] * len(known or ())
        pairs = zip(known or [None] * len(declared), declared)
        dims = [max(stated, 0) if size is None else size for size, stated in pairs]
        (result,) = self.branch(
            self.apply("greater", self.emit(ListLength(), items), 0),
            lambda: [self.emit(ListJoin(0, stack=True), items)],
            lambda: [self.full([0, *dims], 0, items.dtype)],
        )
        return result
