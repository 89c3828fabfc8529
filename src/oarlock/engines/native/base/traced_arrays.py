"""Arrays that are computed from traced sizes, such as position ids or an attention mask."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.core.types import Array
from oarlock.engines.native.base.sizes import Sizes, Traced, pin
from oarlock.engines.native.base.views import Constant, LookupTable
from oarlock.errors import OperandError


class TracedArray:
    """The deferred call `make(*arguments)`, on traced arrays, traced sizes and fixed values."""

    def __init__(self, make: Callable[..., Array], *arguments: Any) -> None:
        self._make, self._arguments = make, arguments

    def pinned(self) -> Array:
        """The array for the current sizes, to which this pins the trace."""
        steps = self._steps()
        return _follow(
            steps, {x.register: pin(x, "a size that is used as data") for x in _sizes(steps)}
        )

    def table(self, shape: Sizes) -> LookupTable:
        """A buffer that each replayed plan recomputes for its own sizes."""
        steps, rank = self._steps(), len(shape)
        sizes = _sizes(steps)
        registers = [size.register for size in sizes]

        def make(*numbers: int) -> Constant:
            array = _follow(steps, dict(zip(registers, numbers[rank:])))
            if array.shape != numbers[:rank]:  # Kernels check no bounds.
                raise OperandError(f"expected the shape {numbers[:rank]}, got {array.shape}")
            return Constant(np.require(array, requirements=["C", "A"]))

        return LookupTable(make, *shape, *sizes)

    def _steps(self) -> list[TracedArray]:
        """This array and all that it depends on, in topological order."""
        done: dict[TracedArray, None] = {}
        waiting = [self]
        while waiting:
            needed = (x for x in waiting[-1]._arguments if isinstance(x, TracedArray))
            if missing := [x for x in needed if x not in done]:
                waiting += missing
            else:
                done[waiting.pop()] = None
        return list(done)


def _sizes(steps: list[TracedArray]) -> list[Traced]:
    found = {x.register: x for step in steps for x in step._arguments if isinstance(x, Traced)}
    return list(found.values())


def _follow(steps: list[TracedArray], registers: dict[int, int]) -> Array:
    made: dict[TracedArray, Array] = {}

    def value(argument: Any) -> Any:
        if isinstance(argument, TracedArray):
            return made[argument]
        return registers[argument.register] if isinstance(argument, Traced) else argument

    for step in steps:
        made[step] = step._make(*map(value, step._arguments))
    return made[steps[-1]]
