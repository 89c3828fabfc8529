"""Arrays that follow from traced sizes, such as a range of positions or a mask."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.core.types import Array
from oarlock.engines.native.base.sizes import Sizes, Traced, pin
from oarlock.engines.native.base.views import Constant, LookupTable
from oarlock.errors import OperandError


class TracedArray:
    """The array is `make` of the ingredients: other recipes, traced sizes and fixed values."""

    def __init__(self, make: Callable[..., Array], *ingredients: Any) -> None:
        self._make, self._ingredients = make, ingredients

    def pinned(self) -> Array:
        """The array for this plan's sizes, to which the trace is then tied."""
        steps = self._steps()
        return _follow(
            steps, {x.register: pin(x, "a size that is used as data") for x in _sizes(steps)}
        )

    def table(self, shape: Sizes) -> LookupTable:
        """From which each plan that is replayed makes the array for its own sizes."""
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
        """Every recipe that this one needs, each after its own ingredients, and then itself."""
        done: dict[TracedArray, None] = {}
        waiting = [self]
        while waiting:
            needed = (x for x in waiting[-1]._ingredients if isinstance(x, TracedArray))
            if missing := [x for x in needed if x not in done]:
                waiting += missing
            else:
                done[waiting.pop()] = None
        return list(done)


def _sizes(steps: list[TracedArray]) -> list[Traced]:
    found = {x.register: x for step in steps for x in step._ingredients if isinstance(x, Traced)}
    return list(found.values())


def _follow(steps: list[TracedArray], registers: dict[int, int]) -> Array:
    made: dict[TracedArray, Array] = {}

    def value(ingredient: Any) -> Any:
        if isinstance(ingredient, TracedArray):
            return made[ingredient]
        return registers[ingredient.register] if isinstance(ingredient, Traced) else ingredient

    for step in steps:
        made[step] = step._make(*map(value, step._ingredients))
    return made[steps[-1]]
