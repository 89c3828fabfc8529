"""Symbolic sizes, which let one plan serve dynamic shapes.

Planning in Python costs about as much as running a small model. A `Traced` size records its
arithmetic in a `Trace`, and each comparison as a guard. Replaying the trace on other input sizes
gives the numbers of their plan, unless a guard comes out differently. A soft guard records a choice
that only affects speed, so the plan is right even if it does.

A traced size is not an integer: it cannot be hashed, used as an index or converted. Code that needs
the number asks for it, with `pin` if the plan's correctness depends on it and with `peek` if not.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any, NamedTuple, overload

Operator = Callable[[int, int], Any]
_COMMUTATIVE = frozenset((operator.add, operator.mul, min, max))


class Instruction(NamedTuple):
    """The operands and the result are registers. A guard's result must stay as it was."""

    function: Operator
    first: int
    second: int
    result: int
    is_guard: bool = False
    is_soft: bool = False
    subject: str = ""  # what was being planned


class Trace:
    """Straight-line integer code. Its registers hold the inputs, then constants and results."""

    def __init__(self, inputs: Sequence[int]) -> None:
        self.registers = list(inputs)
        self.input_count = len(inputs)
        self.constants: dict[int, int] = {}  # the register of each
        self.instructions: list[Instruction] = []
        self.subject = ""
        self._results: dict[tuple[Operator, int, int], int] = {}
        self._outcomes: dict[tuple[Operator, int, int, bool], bool] = {}

    def inputs(self) -> list[Size]:
        return [Traced(self, register) for register in range(self.input_count)]

    def compute(self, function: Operator, a: Size, b: Size) -> Traced:
        first, second = self.register_of(a), self.register_of(b)
        if first > second and function in _COMMUTATIVE:
            first, second = second, first
        if (result := self._results.get(key := (function, first, second))) is None:
            result = self._results[key] = self._append(function, first, second)
        return Traced(self, result)

    def guard(
        self, function: Operator, a: Size, b: Size, subject: str = "", is_soft: bool = False
    ) -> bool:
        first, second = self.register_of(a), self.register_of(b)
        if first == second:
            return bool(function(0, 0))
        if (outcome := self._outcomes.get(key := (function, first, second, is_soft))) is None:
            result = self._append(function, first, second, True, is_soft, subject or self.subject)
            outcome = self._outcomes[key] = bool(self.registers[result])
        return outcome

    def attempt(self, optimization: Callable[[], bool]) -> bool:
        """Calls a function that returns whether it could speed the plan up.

        If it could not, the plan is right at any sizes, so the guards that it added are dropped.
        """
        start = len(self.instructions)
        if optimization():
            return True
        for each in (tried := self.instructions[start:]):
            if each.is_guard:
                del self._outcomes[each.function, each.first, each.second, each.is_soft]
        self.instructions[start:] = [each for each in tried if not each.is_guard]
        return False

    def register_of(self, size: Size) -> int:
        if type(size) is Traced:
            return size.register
        if type(size) is not int:
            if not isinstance(size, Integral):
                raise TypeError(f"a traced size cannot meet a {type(size).__name__}")
            size = int(size)
        if (register := self.constants.get(size)) is None:
            register = self.constants[size] = len(self.registers)
            self.registers.append(size)
        return register

    def _append(self, function: Operator, first: int, second: int, *guarding: Any) -> int:
        registers = self.registers
        registers.append(function(registers[first], registers[second]))
        self.instructions.append(
            Instruction(function, first, second, len(registers) - 1, *guarding)
        )
        return len(registers) - 1


class Traced:
    __slots__ = ("register", "trace")

    def __init__(self, trace: Trace, register: int) -> None:
        self.trace, self.register = trace, register

    def _compute(self, function: Operator, other: Size, neutral: int) -> Traced:
        if type(other) is int and other == neutral:
            return self
        return self.trace.compute(function, self, other)

    def __add__(self, other: Size) -> Traced:
        return self._compute(operator.add, other, neutral=0)

    def __sub__(self, other: Size) -> Traced:
        return self._compute(operator.sub, other, neutral=0)

    def __mul__(self, other: Size) -> Traced:
        return self._compute(operator.mul, other, neutral=1)

    def __floordiv__(self, other: Size) -> Traced:
        return self._compute(operator.floordiv, other, neutral=1)

    def __mod__(self, other: Size) -> Traced:
        return self.trace.compute(operator.mod, self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: int) -> Traced:
        return self.trace.compute(operator.sub, other, self)

    def __rfloordiv__(self, other: int) -> Traced:
        return self.trace.compute(operator.floordiv, other, self)

    def __rmod__(self, other: int) -> Traced:
        return self.trace.compute(operator.mod, other, self)

    def __neg__(self) -> Traced:
        return 0 - self

    def __abs__(self) -> Traced:
        return self if self >= 0 else -self

    def __lt__(self, other: Size) -> bool:
        return self.trace.guard(operator.lt, self, other)

    def __le__(self, other: Size) -> bool:
        return self.trace.guard(operator.le, self, other)

    def __gt__(self, other: Size) -> bool:
        return self.trace.guard(operator.lt, other, self)

    def __ge__(self, other: Size) -> bool:
        return self.trace.guard(operator.le, other, self)

    def __eq__(self, other: Any) -> bool:
        # The core's shape rules ask whether a size is None, which stands for unknown.
        return other is not None and self.trace.guard(operator.eq, self, other)

    def __bool__(self) -> bool:
        return self != 0

    def __repr__(self) -> str:
        return repr(peek(self))


Size = int | Traced
Sizes = tuple[Size, ...]


def peek(size: Size) -> int:
    """A size's current value, with no guard. For a heuristic, which is correct either way."""
    return size.trace.registers[size.register] if isinstance(size, Traced) else size


def pin(size: Size, use: str) -> int:
    """A size's value, with a guard that it stays the same.

    `use` is the reason that profiles show.
    """
    if isinstance(size, Traced):
        size.trace.guard(operator.eq, size, peek(size), f"{size.trace.subject}, for {use}")
    return peek(size)


def softly_less(a: Size, b: Size) -> bool:
    """`a < b` with a soft guard, for a choice between ways that give the same bits at any sizes."""
    traced = a if isinstance(a, Traced) else b
    if isinstance(traced, Traced):
        return traced.trace.guard(operator.lt, a, b, is_soft=True)
    return a < b


def softly_unequal(a: Size, b: Size) -> bool:
    """`a != b`, where equal sizes only allow a shortcut. So the guard is soft unless they are."""
    traced = a if type(a) is Traced else b
    if type(traced) is not Traced:
        return a != b
    return not traced.trace.guard(operator.eq, a, b, is_soft=peek(a) != peek(b))


def _either(function: Operator, a: Size, b: Size) -> Size:
    traced = a if isinstance(a, Traced) else b
    if isinstance(traced, Traced):
        return traced.trace.compute(function, a, b)
    return int(function(peek(a), peek(b)))


def larger(a: Size, b: Size) -> Size:
    """Unlike `max`, it adds no guard to a trace."""
    return _either(max, a, b)


def smaller(a: Size, b: Size) -> Size:
    return _either(min, a, b)


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


@overload
def ceil_div(a: int, b: int) -> int: ...
@overload
def ceil_div(a: Size, b: Size) -> Size: ...
def ceil_div(a: Size, b: Size) -> Size:
    return (a + (b - 1)) // b


@overload
def round_up(a: int, multiple: int) -> int: ...
@overload
def round_up(a: Size, multiple: Size) -> Size: ...
def round_up(a: Size, multiple: Size) -> Size:
    return ceil_div(a, multiple) * multiple
