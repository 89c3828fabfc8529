"""Arrays that are computed from traced sizes, such as position ids or an attention mask."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.core.graph import Node
from oarlock.core.interpreter import evaluate
from oarlock.core.types import Array, DType
from oarlock.engines.native.base.sizes import Sizes, Traced, pin
from oarlock.engines.native.base.slots import ABSOLUTE
from oarlock.engines.native.base.views import Buffer
from oarlock.errors import OperandError

MAX_TRACED_BYTES = 1 << 20  # Every plan holds its own copy, with broadcasts expanded.


def array_of(dtype: DType, shape: tuple[int, ...], *numbers: int) -> Array:
    return np.array(numbers, dtype).reshape(shape)


def result_of(node: Node, *operands: Array) -> Array:
    return row_major(evaluate(node, operands)[0])


def row_major(array: Array) -> Array:
    """As a `TracedArray` is, so that traced and plain plans choose the same kernels."""
    return np.require(array, requirements="C") if array.nbytes <= MAX_TRACED_BYTES else array


class _Earlier(NamedTuple):
    """An argument in a recipe: one of the numbers that it is given, or else a step's result."""

    place: int


class Recipe(NamedTuple):
    """Calls that compute an array from numbers, of which the first `rank` are its shape."""

    steps: Sequence[tuple[Callable[..., Array], Sequence[Any]]]
    rank: int

    def follow(self, numbers: Sequence[int]) -> Array:
        values: list[Any] = list(numbers)
        with np.errstate(all="ignore"):
            for make, given in self.steps:
                values.append(make(*(values[x.place] if type(x) is _Earlier else x for x in given)))
        return np.asarray(values[-1])

    def make(self, numbers: Sequence[int]) -> Array:
        array, shape = self.follow(numbers), tuple(numbers[: self.rank])
        if array.shape != shape:  # Kernels check no bounds.
            raise OperandError(f"expected the shape {shape}, got {array.shape}")
        return np.require(array, requirements=["C", "A"])


class LookupTable(Buffer):
    """A buffer that each plan computes for its own sizes."""

    __slots__ = ("recipe", "sizes")

    def __init__(self, recipe: Recipe, sizes: Sizes) -> None:
        super().__init__(0, ABSOLUTE)
        self.recipe, self.sizes = recipe, sizes


class TracedArray:
    """The deferred call `make(*arguments)`, on traced arrays, traced sizes and fixed values."""

    def __init__(self, make: Callable[..., Array], *arguments: Any) -> None:
        self._make, self._arguments = make, arguments

    def pinned(self) -> Array:
        """The array for the current sizes, to which this pins the trace."""
        table = self.table(())
        return table.recipe.follow([pin(x, "a size that is used as data") for x in table.sizes])

    def table(self, shape: Sizes) -> LookupTable:
        steps = self._steps()
        used = (x for step in steps for x in step._arguments if isinstance(x, Traced))
        sizes = {size.register: size for size in used}
        places = {key: place for place, key in enumerate([*sizes, *steps], len(shape))}

        def argument(x: Any) -> Any:
            if isinstance(x, TracedArray):
                return _Earlier(places[x])
            return _Earlier(places[x.register]) if isinstance(x, Traced) else x

        calls = [(step._make, list(map(argument, step._arguments))) for step in steps]
        return LookupTable(Recipe(calls, len(shape)), (*shape, *sizes.values()))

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
