"""Replays a trace of sizes in generated code, which takes microseconds."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextlib import nullcontext

import numpy as np

from oarlock.core.types import INT64, Array
from oarlock.engines.native.base import memory
from oarlock.engines.native.base.sizes import Guard, Operator, Trace
from oarlock.engines.native.base.target import InstructionSet
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import F32, I64
from oarlock.engines.native.codegen.kernel import DirectCall, kernel
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term

_LARGEST = 2**60  # beyond this, Python's integers and the machine's might disagree


def _floor_divide(a: Term, b: Term) -> Term:
    quotient = a.binary("sdiv", b.at_least(1))
    return (quotient * b > a).select(quotient - 1, quotient)


_EMITTERS: dict[Operator, Callable[[Term, Term], Term]] = {
    operator.add: Term.__add__,
    operator.sub: Term.__sub__,
    operator.mul: Term.__mul__,
    min: Term.at_most,
    max: Term.at_least,
    operator.lt: Term.__lt__,
    operator.le: Term.__le__,
    operator.eq: Term.equals,
    operator.floordiv: _floor_divide,
    operator.mod: lambda a, b: a - _floor_divide(a, b) * b,
}
_OPCODES = {function: opcode for opcode, function in enumerate(_EMITTERS)}
_SLOW = (operator.floordiv, operator.mod)  # The others cost less than a branch would.
_SYMBOLS: dict[Operator, tuple[str, str]] = {
    operator.lt: ("<", ">="),
    operator.le: ("<=", ">"),
    operator.eq: ("==", "!="),
}


class Replay:
    def __init__(self, trace: Trace, isa: InstructionSet) -> None:
        # A row ends with the result's register or, for a guard, with -1 if false and -2 if true.
        rows = [
            (_OPCODES[x.function], x.first, x.second, -1 - x.outcome if type(x) is Guard else x[3])
            for x in trace.instructions
        ]
        self._instructions = np.array(rows, INT64).reshape(-1, 4)
        self._guards = {n: x for n, x in enumerate(trace.instructions) if isinstance(x, Guard)}
        # A huge constant makes every replay fail.
        self._registers = np.array(
            [max(-_LARGEST, min(n, _LARGEST)) for n in trace.registers] + [0]
        )
        self._run = _prepared(isa, self._instructions)

    def __call__(self, inputs: Sequence[int]) -> Array | str:
        """The registers for other input sizes or, if a guard fails, the reason as text."""
        registers = memory.empty(self._registers.shape, INT64)
        registers[:] = self._registers
        registers[: len(inputs)] = inputs
        self._run(0, len(registers), registers)
        held = int(registers[-1])
        if held == len(self._instructions):
            return registers
        if held not in self._guards:
            return "its arithmetic would overflow or divide by zero"
        guard = self._guards[held]
        symbol = _SYMBOLS[guard.function][not guard.outcome]
        now, before = (
            f"{values[guard.first]} {symbol} {values[guard.second]}"
            for values in (registers, self._registers)
        )
        return f"at {guard.subject}, {now} is false, where the trace had {before}"


def compile_replay(isa: InstructionSet) -> None:
    """Compile the replay kernel now, so that a second input shape compiles nothing."""
    _prepared(isa, np.empty((0, 4), INT64))


def _prepared(isa: InstructionSet, instructions: Array) -> DirectCall:
    return _replay(instructions=View.over(instructions)).prepared(isa)


class _Replay(Record):
    """Scratch holds the registers. The last one receives the number of instructions that passed."""

    instructions = fields.tensor(INT64, rank=2)


@kernel(_Replay)
def _replay(code: KernelCode, args: _Replay) -> None:
    count = args.instructions.shape[0]
    held, registers = [code.number(0)], code.scratch.cast(I64)
    with code.repeat(held, count > 0) as again:
        opcode, first, second, last = ((args.instructions.at(held[0]) + n).get() for n in range(4))
        a, b = (registers + first).get(), (registers + second).get()
        results = [code.number(0)]
        for function, emit in _EMITTERS.items():
            is_chosen = opcode.equals(_OPCODES[function])
            with code.when(is_chosen, results) if function in _SLOW else nullcontext():
                results[0] = is_chosen.select(emit(a, b).to(I64), results[0])
        (result,) = results
        with code.when(last >= 0):
            (registers + last).set(result)
        size_a, size_b = (x.to(F32).intrinsic("fabs") for x in (a, b))
        product = opcode.equals(_OPCODES[operator.mul]).select(size_a * size_b, 0)
        holds = product.at_least(size_a).at_least(size_b) < _LARGEST
        holds &= (opcode < _OPCODES[operator.floordiv]) | (b > 0)
        holds &= (last >= 0) | last.equals(-1 - result)
        held[0] += holds.to(I64)
        again.append(holds & (held[0] < count))
    (registers + (code.end - 1)).set(held[0])
