"""Replays a trace of sizes in generated code, which takes microseconds."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.core.types import INT32, INT64, Array
from oarlock.engines.native.base import memory
from oarlock.engines.native.base.memory import address_of
from oarlock.engines.native.base.sizes import Operator, Size, Trace

# An instruction is (opcode, register, register). An opcode is a function's number and these flags.
FUNCTIONS: tuple[Operator, ...] = (
    *(operator.lt, operator.le, operator.eq, min, max),
    *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod),
)
FUNCTION_BITS, IS_GUARD, IS_SOFT, EXPECTS_TRUE = 15, 16, 32, 64
_NUMBERS = {function: number for number, function in enumerate(FUNCTIONS)}
_SYMBOLS = (("<", ">="), ("<=", ">"), ("==", "!="))

# The generated code: it takes the instructions, their count, the registers and the first result's.
ReplayFunction = Callable[[int, int, int, int], int]


class Replay(NamedTuple):
    """A trace as plain data, with only the instructions that matter.

    Its registers are the inputs, the constants, and then a result for each instruction.
    """

    instructions: Array
    inputs: tuple[int, ...]  # those that were traced
    constants: Array
    wanted: Array  # the registers that a plan is made of
    subjects: Sequence[str]  # what each instruction was planning

    @staticmethod
    def of(trace: Trace, sizes: Sequence[Size]) -> Replay:
        wanted = list(map(trace.register_of, sizes))
        used, kept = set(wanted), []
        for instruction in reversed(trace.instructions):
            if instruction.is_guard or instruction.result in used:
                used.update((instruction.first, instruction.second))
                kept.append(instruction)
        kept.reverse()
        constants = [register for register in trace.constants.values() if register in used]
        order = [*range(trace.input_count), *constants, *(each.result for each in kept)]
        renumbered = np.zeros(len(trace.registers), INT32)
        renumbered[order] = np.arange(len(order))
        rows = []
        for function, first, second, result, is_guard, is_soft, _ in kept:
            flags = (
                is_guard and IS_GUARD | IS_SOFT * is_soft | EXPECTS_TRUE * trace.registers[result]
            )
            rows.append((_NUMBERS[function] | flags, first, second))
        instructions = np.array(rows, INT32).reshape(-1, 3)
        instructions[:, 1:] = renumbered[instructions[:, 1:]]
        # A constant beyond int64 compares the same, and fails any arithmetic.
        values = [max(-(2**63), min(trace.registers[each], 2**63 - 1)) for each in constants]
        return Replay(
            instructions,
            tuple(trace.registers[: trace.input_count]),
            np.array(values, INT64),
            renumbered[wanted],
            [each.subject for each in kept],
        )

    def run(self, function: ReplayFunction, inputs: Sequence[int]) -> tuple[int, Array]:
        """The number of soft guards that came out otherwise, and the registers.

        If instruction n fails, the number is -1 - n.
        """
        first, count = len(inputs) + len(self.constants), len(self.instructions)
        registers = memory.empty((first + count,), INT64)
        registers[: len(inputs)] = inputs
        registers[len(inputs) : first] = self.constants
        misses = function(address_of(self.instructions), count, address_of(registers), first)
        return misses, registers

    def why_not(self, function: ReplayFunction, inputs: Sequence[int]) -> str:
        """The reason why it fails on these inputs."""
        outcome, registers = self.run(function, inputs)
        opcode, first, second = self.instructions[-1 - outcome].tolist()
        if not opcode & IS_GUARD:
            return "its arithmetic would overflow or divide by zero"
        symbol = _SYMBOLS[opcode & FUNCTION_BITS][not opcode & EXPECTS_TRUE]

        def shown(values: Any) -> str:
            return f"{values[first]} {symbol} {values[second]}"

        now, before = shown(registers), shown(self.run(function, self.inputs)[1])
        return f"at {self.subjects[-1 - outcome]}, {now} is false, where the trace had {before}"
