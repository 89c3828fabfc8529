"""Generates the function that executes a `Replay`'s instructions."""

from __future__ import annotations

import operator
from collections.abc import Callable

from oarlock.engines.native.base.sizes import Operator
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.elements import F32, I32, I64, Element
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.runtime.replay import (
    EXPECTS_TRUE,
    FUNCTION_BITS,
    FUNCTIONS,
    IS_GUARD,
    IS_SOFT,
)

_LARGEST = 2**60  # beyond this, Python's integers and the machine's might disagree


def _floor_divide(a: Term, b: Term) -> Term:
    quotient = a.binary("sdiv", b.at_least(1))
    return (quotient * b > a).select(quotient - 1, quotient)


# Computing them all and choosing one costs less than a branch would.
_QUICK: dict[Operator, Callable[[Term, Term], Term]] = {
    operator.lt: Term.__lt__,
    operator.le: Term.__le__,
    operator.eq: Term.equals,
    min: Term.at_most,
    max: Term.at_least,
    operator.add: Term.__add__,
    operator.sub: Term.__sub__,
    operator.mul: Term.__mul__,
}


def replay(code: Code, word: Element = I32) -> None:
    """See `Replay.run`. An instruction is three of `word`."""
    instructions, count = code.pointer_parameter(word), code.parameter(I64)
    registers, first_result = code.pointer_parameter(I64), code.parameter(I64)
    misses = [code.number(0)]
    for index in code.range(0, count, carry=misses):
        opcode, first, second = ((instructions + index * 3 + n).get().to(I64) for n in range(3))
        a, b = (registers + first).get(), (registers + second).get()
        result, is_exact = _computed(code, opcode & FUNCTION_BITS, a, b)
        (registers + first_result + index).set(result)
        is_guard, is_soft, expected = (
            (opcode & flag).differs(0) for flag in (IS_GUARD, IS_SOFT, EXPECTS_TRUE)
        )
        differs = is_guard & result.differs(expected.to(I64))
        code.return_if(~is_exact | (differs & ~is_soft), -1 - index)
        misses[0] += differs.to(I64)
    code.returns(misses[0])


def _computed(code: Code, number: Term, a: Term, b: Term) -> tuple[Term, Term]:
    """The function's result, and whether Python's integers would give the same."""
    results = [code.number(0)]
    for function, emit in _QUICK.items():
        is_chosen = number.equals(FUNCTIONS.index(function))
        results[0] = is_chosen.select(emit(a, b).to(I64), results[0])
    divides = number >= FUNCTIONS.index(operator.floordiv)
    with code.when(divides, results):
        quotient = _floor_divide(a, b)
        is_remainder = number.equals(FUNCTIONS.index(operator.mod))
        results[0] = is_remainder.select(a - quotient * b, quotient)
    size_a, size_b = (x.to(F32).intrinsic("fabs") for x in (a, b))
    product = number.equals(FUNCTIONS.index(operator.mul)).select(size_a * size_b, 0)
    is_small = product.at_least(size_a).at_least(size_b) < _LARGEST
    only_compares = number < FUNCTIONS.index(operator.add)
    return results[0], only_compares | (is_small & (~divides | (b > 0)))
