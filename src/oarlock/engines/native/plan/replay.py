"""Replays a trace of sizes in generated code, which takes microseconds."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from oarlock.core.types import INT64, Array
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.jit import EntryPoint, Kernel
from oarlock.engines.native.codegen.target import Target
from oarlock.engines.native.codegen.terms import Pointer, Term
from oarlock.engines.native.plan.sizes import Trace
from oarlock.engines.native.plan.views import address_of

_LARGEST = 2**60  # beyond this, Python's integers and the machine's might disagree


def _floor_divide(a: Term, b: Term) -> Term:
    quotient = a.binary("sdiv", "", b.at_least(1))
    return (quotient * b > a).select(quotient - 1, quotient)


_FUNCTIONS: dict[Any, Any] = {
    operator.add: Term.__add__,
    operator.sub: Term.__sub__,
    operator.mul: Term.__mul__,
    min: Term.at_most,
    max: Term.at_least,
    operator.lt: Term.__lt__,
    operator.le: Term.__le__,
    operator.gt: Term.__gt__,
    operator.ge: Term.__ge__,
    operator.eq: Term.equals,
    operator.ne: Term.differs,
    operator.floordiv: _floor_divide,
    operator.mod: lambda a, b: a - _floor_divide(a, b) * b,
}
_CODES = {function: code for code, function in enumerate(_FUNCTIONS)}


class Replay:
    def __init__(self, trace: Trace, target: Target) -> None:
        self._run = replayer(target)
        steps = [(_CODES[function], *places) for function, *places in trace.steps]
        self._steps = np.array(steps, INT64)
        # The last register says whether the replay held. A huge constant makes every one fail.
        bounded = [max(-_LARGEST, min(n, _LARGEST)) for n in trace.registers]
        self._registers = np.array([*bounded, 0], INT64)

    def __call__(self, inputs: Sequence[int]) -> Array | None:
        """The registers for other inputs, or None if planning would take another path."""
        registers = self._registers.copy()
        registers[: len(inputs)] = inputs
        steps, start = self._steps, address_of(registers)
        self._run(address_of(steps), start, start + registers.nbytes - 8, len(steps))
        return registers if registers[-1] else None


@cache
def replayer(target: Target) -> Any:
    return EntryPoint(_replay(target))


@Kernel
def _replay(k: Code) -> None:
    """Called with (steps, registers, the verdict's address, the number of steps)."""
    holds = [k.number(1).equals(1)]
    for index in k.range(0, k.task, carry=holds):
        code, first, second, place = ((k.words + index * 4 + i).get() for i in range(4))
        a, b, result = (k.bases + first).get(), (k.bases + second).get(), k.number(0)
        for function, emit in _FUNCTIONS.items():
            value = emit(a, b)
            value = value.convert("zext", "i64") if value.element == "i1" else value
            result = code.equals(_CODES[function]).select(value, result)
        with k.when(place >= 0):
            (k.bases + place).set(result)
        sizes = [x.convert("sitofp", "float").intrinsic("fabs") for x in (a, b)]
        product = code.equals(_CODES[operator.mul]).select(sizes[0] * sizes[1], 0)
        holds[0] &= product.at_least(sizes[0]).at_least(sizes[1]) < _LARGEST
        holds[0] &= (code < _CODES[operator.floordiv]) | (b > 0)
        holds[0] &= (place >= 0) | place.equals(-1 - result)
    Pointer(k.scratch, "i64").set(holds[0].convert("zext", "i64"))
