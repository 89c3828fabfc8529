"""Sizes that remember how they were worked out, so that a plan can be redone for other shapes.

Planning in Python costs about as much as running a small model. A `Size` acts as an integer, and
records each sum and product in a `Trace`, and each comparison with its outcome. Replaying the trace
on other inputs gives the same plan's numbers, unless a comparison comes out differently. Any other
use of a Size, as an index or a hash for example, pins it to its value, so a replay is never wrong.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

Function = Callable[[int, int], Any]


class Trace:
    """Registers hold the inputs, then constants and results as they came."""

    def __init__(self, inputs: Sequence[int]) -> None:
        self.registers = list(inputs)
        # (function, operand, operand, result). A comparison's result is -1 if false, -2 if true.
        self.steps: list[tuple[Function, int, int, int]] = []
        self._seen: dict[Any, Any] = {}
        self.inputs: list[Any] = [Size(self, place, n) for place, n in enumerate(inputs)]

    def _register(self, x: Size | int) -> int:
        if isinstance(x, Size):
            return x.register
        if x not in self._seen:
            self._seen[x] = len(self.registers)
            self.registers.append(x)
        place: int = self._seen[x]
        return place

    def apply(self, function: Function, a: Size | int, b: Size | int) -> Any:
        key = function, self._register(a), self._register(b)
        result = self._seen.get(key)
        if result is None:
            result = function(self.registers[key[1]], self.registers[key[2]])
            if isinstance(result, bool):
                self.steps.append((*key, -1 - result))
            else:
                self.steps.append((*key, len(self.registers)))
                self.registers.append(result)
                result = Size(self, len(self.registers) - 1, result)
            self._seen[key] = result
        return result


def _traced(function: Function, neutral: int | None = None, reflected: bool = False) -> Any:
    def method(self: Size, other: Any) -> Any:
        if type(other) is int:
            if other == neutral:
                return self
        elif type(other) is not Size:
            if other is None:
                return NotImplemented
            return function(other, int(self)) if reflected else function(int(self), other)
        if reflected:
            return self.trace.apply(function, other, self)
        return self.trace.apply(function, self, other)

    return method


class Size:
    __slots__ = ("register", "trace", "value")

    def __init__(self, trace: Trace, register: int, value: int) -> None:
        self.trace, self.register, self.value = trace, register, value

    __add__ = __radd__ = _traced(operator.add, 0)
    __mul__ = __rmul__ = _traced(operator.mul, 1)
    __sub__, __rsub__ = _traced(operator.sub, 0), _traced(operator.sub, reflected=True)
    __mod__, __rmod__ = _traced(operator.mod), _traced(operator.mod, reflected=True)
    __floordiv__ = _traced(operator.floordiv, 1)
    __rfloordiv__ = _traced(operator.floordiv, reflected=True)
    __lt__, __le__ = _traced(operator.lt), _traced(operator.le)
    __gt__, __ge__ = _traced(operator.gt), _traced(operator.ge)
    __eq__, __ne__ = _traced(operator.eq), _traced(operator.ne)

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        self.trace.apply(operator.eq, self, self.value)
        return self.value

    def __hash__(self) -> int:
        return hash(int(self))

    def __repr__(self) -> str:
        return repr(self.value)


def peek(size: Any) -> Any:
    """A size's value in this plan alone, for a choice that is right whichever way it goes."""
    return size.value if type(size) is Size else size


def _either(function: Function, a: Any, b: Any) -> int:
    traced = a if type(a) is Size else b
    result: int = traced.trace.apply(function, a, b) if type(traced) is Size else function(a, b)
    return result


def larger(a: int, b: int) -> int:
    """Unlike `max`, it leaves no comparison in a trace."""
    return _either(max, a, b)


def smaller(a: int, b: int) -> int:
    return _either(min, a, b)


def ceil_div(a: int, b: int) -> int:
    return (a + (b - 1)) // b


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple
