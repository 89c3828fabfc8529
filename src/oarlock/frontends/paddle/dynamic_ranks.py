"""Lower a Paddle op once for each possible rank of its operands; see `common/ranks.py`.

`squeeze` makes such operands, since Paddle drops a dynamic axis only if its size turns out to be 1.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from oarlock import limits
from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.shape import ExpectRank
from oarlock.errors import NAMED_ERRORS, LimitError
from oarlock.formats.program import Block, Operation
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.common.ranks import RankCase
from oarlock.frontends.paddle.scope import Binding, Scope

Lowering = Callable[[Scope], None]  # lowers one op, in the scope that it is given
# Where operands' ranks combine in more ways than this, they are taken to have the same one.
_MAX_BRANCHES = 16


class _Trial(NamedTuple):
    """One case, with the variables that the op writes in it."""

    case: RankCase
    writes: dict[str, Binding | None]


def lower_at_each_rank(
    operation: Operation, any_rank: bool, scope: Scope, g: Builder, lower: Lowering
) -> bool:
    """Lower the op and return True if an operand has a dynamic rank; otherwise leave it."""
    known = scope.shared.ranks
    if not known or operation.blocks:
        return False
    operands = {name: scope.read(name) for names in operation.inputs.values() for name in names}
    choices = {t.value: ranks for t in _tensors(operands) if (ranks := known.choices(t.value))}
    if not choices:
        return False

    def attempt(ranks: dict[Value, int]) -> _Trial | None:
        given = scope.child(Block())
        inner = given.child(Block())  # holds nothing but what the op writes
        scope.shared.lowered_ops += 1
        limits.OPS.check(scope.shared.lowered_ops, "the program, with each rank of its tensors")
        try:
            with known.assume(g, ranks) as case:
                for name, binding in operands.items():
                    given.write(name, _replaced(binding, case.ranked))
                lower(inner)
        except LimitError:
            raise
        except NAMED_ERRORS:  # A run at these ranks is stopped by another case's check.
            return None
        case.region.outputs = [tensor.value for tensor in _tensors(inner.bindings)]
        return _Trial(case, inner.bindings)

    trials = list(filter(None, map(attempt, _combinations(choices))))
    if not trials:
        return False
    cases = [trial.case for trial in trials if _are_alike(trials[0], trial)]
    # A rule that takes any rank needs no branches. The cases still tell its results' shapes.
    plain = attempt({}) if any_rank and len(cases) > 1 else None
    if plain and not any(isinstance(node.op, ExpectRank) for node in plain.case.region.walk()):
        chosen, results = plain, known.dispatch(g, [plain.case])
        for result, *sources in zip(results, *(case.region.outputs for case in cases)):
            if known.shapes_of(result) is None:
                known.note_any_of(result, *sources)
    else:
        chosen, results = trials[0], known.dispatch(g, cases)
    remaining = iter(results)
    for name, binding in chosen.writes.items():
        scope.write(name, _mapped(binding, lambda _: next(remaining)))
    return True


def _combinations(choices: dict[Value, list[int]]) -> Iterator[dict[Value, int]]:
    first, *others = choices.values()
    if not others or math.prod(map(len, choices.values())) <= _MAX_BRANCHES:
        return (dict(zip(choices, ranks)) for ranks in itertools.product(first, *others))
    return (dict.fromkeys(choices, rank) for rank in sorted(set(first).intersection(*others)))


def _are_alike(a: _Trial, b: _Trial) -> bool:
    """Whether they differ only in their results' values, which is all that an `If` can return."""

    def outline(trial: _Trial) -> list[object]:
        tensors = _tensors(trial.writes)
        return [*trial.writes, *((t.value.dtype, t.lod, t.written) for t in tensors)]

    return outline(a) == outline(b)


def _tensors(bindings: dict[str, Binding | None]) -> Iterator[LodValue]:
    for binding in bindings.values():
        yield from [binding] if isinstance(binding, LodValue) else binding or ()


def _replaced(binding: Binding | None, values: dict[Value, Value]) -> Binding | None:
    return _mapped(binding, lambda x: values.get(x, x))


def _mapped(binding: Binding | None, function: Callable[[Value], Value]) -> Binding | None:
    if isinstance(binding, list):
        return [tensor._replace(value=function(tensor.value)) for tensor in binding]
    return None if binding is None else binding._replace(value=function(binding.value))
