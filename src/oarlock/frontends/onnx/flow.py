"""Branches and loops, whose results' types are worked out from what they hold."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from oarlock import limits
from oarlock.core.builder import Builder
from oarlock.core.graph import Graph, Value
from oarlock.core.ops.control import If, Loop, Require, truth
from oarlock.core.ops.lists import EmptyList, ListGet, ListJoin, ListLength, ListSet
from oarlock.core.ops.shape import ShapeOf
from oarlock.core.types import INT64, MAX_RANK, DType, Shape, TensorType, check_dtypes, join
from oarlock.errors import ModelError, OperandError, UnsupportedError
from oarlock.frontends.paddle.regions.forms import placeholder

Emitter = Callable[[], Sequence[Value]]
Ranks = frozenset[int]


class FlowBuilder(Builder):
    """It also knows, of a value of unknown rank, the few ranks that it may have, if there are few.

    For a list these are its members' ranks, so a list that is still empty has none.
    """

    def __init__(self) -> None:
        super().__init__()
        self._ranks: dict[Value, Ranks] = {}
        self._lowered_ops = 0

    def count_ops(self, count: int) -> None:
        self._lowered_ops += count
        limits.OPS.check(self._lowered_ops, "the program, with each pass over a loop")

    def ranks_of(self, x: Value) -> Ranks | None:
        return self._ranks.get(x) if x.type.dims is None else frozenset([x.rank])

    def note_ranks(self, x: Value, ranks: Iterable[int] | None) -> Value:
        if ranks is not None and x.type.dims is None:
            self._ranks[x] = frozenset(ranks)
        return x

    def shaped_by(self, x: Value, shape: Value) -> Value:
        """Notes that `x` has that shape, which may be another tensor's."""
        source = shape.producer
        is_shape = source and isinstance(source.op, ShapeOf)
        return self.note_ranks(x, self.ranks_of(source.inputs[0])) if source and is_shape else x

    def empty_list(self, dtype: DType) -> Value:
        return self.note_ranks(self.emit(EmptyList(dtype, None)), ())

    def appended(self, items: Value, x: Value) -> Value:
        grown = self.emit(ListSet(), items, x)
        as_list = Value(TensorType(x.dtype, x.type.dims, is_list=True))
        return self._like(grown, self._covering(items, self.note_ranks(as_list, self.ranks_of(x))))

    def member(self, items: Value, index: Value) -> Value:
        return self.note_ranks(self.emit(ListGet(), items, index), self.ranks_of(items))

    def _covering(self, a: Value, b: Value) -> Value:
        """A new value that could be either."""
        joined, first, second = join(a.type, b.type), self.ranks_of(a), self.ranks_of(b)
        if frozenset() in (first, second):
            dims = (b if first == frozenset() else a).type.dims
            joined = TensorType(joined.dtype, dims, is_list=joined.is_list)
        ranks = None if first is None or second is None else first | second
        return self.note_ranks(Value(joined), ranks)

    def _like(self, x: Value, form: Value) -> Value:
        x.type = form.type
        return self.note_ranks(x, self.ranks_of(form))

    def branch(self, condition: Value, then: Emitter, otherwise: Emitter) -> list[Value]:
        """A side that cannot take its operands' shapes is an error only in a run that takes it."""
        check_dtypes(condition.type, kinds="b")
        if condition.constant is not None:
            return list(then() if truth(condition.constant) else otherwise())
        sides = [self._attempt(then), self._attempt(otherwise)]
        sound = [side for side in sides if isinstance(side, Graph)]
        if not sound:
            raise OperandError(sides[0])
        if len(sound[0].outputs) != len(sound[-1].outputs):
            raise ModelError("the branches give different numbers of results")
        forms = list(map(self._covering, sound[0].outputs, sound[-1].outputs))
        regions = [s if isinstance(s, Graph) else self._failing(s, forms) for s in sides]
        results = self.emit_regions(If(), [condition], regions, [form.type for form in forms])
        return list(map(self._like, results, forms))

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
        with self.region() as region:
            for form in forms:
                member = placeholder(self, TensorType(form.dtype, form.type.dims))
                failed = self.emit(Require(message), member, self.constant(False))
                is_list = form.type.is_list
                region.outputs.append(
                    self.appended(self.empty_list(form.dtype), failed) if is_list else failed
                )
        return region

    def choose(
        self, number: Value, choices: Sequence[int], emit: Callable[[int], Sequence[Value]]
    ) -> list[Value]:
        """`emit(number)`, for a number that the run tells. Any other is taken for the last."""
        first, *others = choices
        if not others:
            return list(emit(first))
        return self.branch(
            self.apply("equal", self.scalar(number), first),
            partial(emit, first),
            partial(self.choose, number, others, emit),
        )

    def repeat(
        self, condition: Value, carried: Sequence[Value], turn: Callable[..., Sequence[Value]]
    ) -> list[Value]:
        """`turn(*carried)` gives whether to go on, the next carried values, and values to list.

        The results are the last carried values, then those lists.
        """
        forms = [self._covering(x, x) for x in carried]
        while True:
            self.count_ops(1)
            with self.region(forms) as body:
                going, *given = turn(*forms)
            if len(given) < len(forms):
                raise ModelError(f"the body gives {len(given)} of its {len(forms)} carried values")
            wider = list(map(self._covering, forms, given))
            if list(map(self._outline, wider)) == list(map(self._outline, forms)):
                break
            forms = wider
        following, members = given[: len(forms)], given[len(forms) :]
        lists = [Value(TensorType(x.dtype, x.type.dims, is_list=True)) for x in members]
        outer, self.graph = self.graph, body
        body.inputs += map(self.note_ranks, lists, map(self.ranks_of, members))
        body.outputs = [going, *following, *map(self.appended, lists, members)]
        self.graph = outer
        operands = [condition, *carried, *(self.empty_list(x.dtype) for x in members)]
        results = self.emit_regions(Loop(), operands, [body], [x.type for x in body.inputs])
        return list(map(self._like, results, body.inputs))

    def _outline(self, form: Value) -> tuple[Shape | None, Ranks | None]:
        ranks = self.ranks_of(form)
        if ranks and max(ranks) > MAX_RANK:
            raise UnsupportedError("a carried value's rank grows without end")
        return form.type.dims, ranks

    def count_up(
        self, count: Value, carried: Sequence[Value], turn: Callable[..., Sequence[Value]]
    ) -> list[Value]:
        """As `repeat`, with `turn(index, *carried)` for each index below `count`."""
        count = self.scalar(count)

        def counted_turn(index: Value, *held: Value) -> list[Value]:
            following = self.add(index, 1)
            return [self.apply("less", following, count), following, *turn(index, *held)]

        first = self.constant(0, INT64)
        return self.repeat(self.apply("less", first, count), [first, *carried], counted_turn)[1:]

    def stacked(self, items: Value, declared: Sequence[int] | None = None) -> Value:
        """A list's members along a new first axis, also if there are none.

        Then `declared`, the file's dims for a member, gives the sizes that only a run would tell.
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
