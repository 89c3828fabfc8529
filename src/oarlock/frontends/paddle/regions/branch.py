"""Lowers a branch that assigns variables to an `If` that returns them."""

from __future__ import annotations

from collections.abc import Callable

from oarlock.core.builder import Builder
from oarlock.core.conditions import literal
from oarlock.core.graph import Graph, Value
from oarlock.core.ops.control import If
from oarlock.core.types import BOOL, TensorType
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle.regions.forms import (
    assemble,
    conform,
    cover,
    defined,
    kinds_differ,
    leaves,
)
from oarlock.frontends.paddle.scope import State

_SELECT_LIMIT = 64  # elements; a choice between ready values this small needs no regions


def as_condition(g: Builder, x: Value) -> Value:
    return g.scalar(g.cast(x, BOOL))


def choose(
    g: Builder,
    condition: Value,
    then: Callable[[], LodValue | None],
    otherwise: Callable[[], LodValue | None],
) -> LodValue | None:
    """As `branch`, for one variable."""
    return branch(g, condition, lambda: {"": then()}, lambda: {"": otherwise()})[""]


def branch(
    g: Builder,
    condition: Value,
    then: Callable[[], State],
    otherwise: Callable[[], State],
    before: Callable[[str], LodValue | None] = lambda name: None,
) -> State:
    """The variables after the branch. `before` gives the old value of one that a side leaves."""
    condition = as_condition(g, condition)
    if condition.constant is not None:
        return then() if condition.constant else otherwise()
    with g.region() as yes:
        first = then()
    with g.region() as no:
        second = otherwise()
    merger = _Merger(g, condition, yes, no)
    forms = {
        name: merger.merge(
            *(side[name] if name in side else before(name) for side in (first, second))
        )
        for name in {**first, **second}
    }
    results = merger.emit()
    return {
        name: assemble(form, (results.get(leaf, leaf) for leaf in leaves(form)))
        for name, form in forms.items()
    }


class _Merger:
    """Collects the results of one `If`, leaving out those that need no branch."""

    def __init__(self, g: Builder, condition: Value, yes: Graph, no: Graph) -> None:
        self._g, self._condition, self._regions = g, condition, (yes, no)
        self._inner = {x for region in (yes, no) for node in region.nodes for x in node.outputs}
        self._pending: list[Value] = []

    def merge(self, a: LodValue | None, b: LodValue | None) -> LodValue | None:
        """The variable after the branch. Some of its values are placeholders until `emit`."""
        if a == b and self._inner.isdisjoint(leaves(a)):
            return a
        a, b = self._knowing(defined(a), True), self._knowing(defined(b), False)
        if a and b and kinds_differ(a, b):
            # One side is a dummy that the program never reads. If it does, the run stops.
            a, b = (None, b) if a.value.constant is not None else (a, None)
        form, only = cover(a, b), None if a and b else a or b
        if form is None:
            return None
        sides = []
        for region, tensor in zip(self._regions, (a, b)):
            with self._g.region() as extra:
                sides.append(conform(self._g, tensor, form))
            region.nodes += extra.nodes
            self._inner.update(x for node in extra.nodes for x in node.outputs)
        if only and form.written:
            # What an unwritten variable holds does not matter, so an outer value serves both sides.
            for position, leaf in enumerate(leaves(only._replace(written=None))):
                if leaf not in self._inner:
                    sides[0][position] = sides[1][position] = leaf
        return assemble(form, map(self._either, leaves(form), *sides))

    def _knowing(self, tensor: LodValue | None, taken: bool) -> LodValue | None:
        """The tensor as it is on one side, where the condition may tell whether it was written."""
        if tensor is None or tensor.written is None:
            return tensor
        (asked, sense), (flag, flag_sense) = literal(self._condition), literal(tensor.written)
        if asked is not flag:
            return tensor
        return tensor._replace(written=None) if (sense == flag_sense) == taken else None

    def _either(self, form: Value, a: Value, b: Value) -> Value:
        g, size = self._g, form.type.size
        if a not in self._inner and b not in self._inner:
            if a is b:
                return a
            if form.type.dims == () and form.dtype == BOOL and _are_opposite(a, b):
                return self._condition if a.constant else g.apply("not", self._condition)
            if not form.type.is_list and size is not None and size <= _SELECT_LIMIT:
                return g.where(self._condition, a, b)
        for region, value in zip(self._regions, (a, b)):
            region.outputs.append(value)
        self._pending.append(form)
        return form

    def emit(self) -> dict[Value, Value]:
        if not self._pending:
            return {}
        types: list[TensorType] = [form.type for form in self._pending]
        results = self._g.emit_regions(If(), [self._condition], self._regions, types)
        return dict(zip(self._pending, results))


def _are_opposite(a: Value, b: Value) -> bool:
    return a.constant is not None and b.constant is not None and bool(a.constant != b.constant)
