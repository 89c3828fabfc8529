"""A plan is the dispatcher's command buffer. It is made from a template, which is relocatable."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from oarlock import limits
from oarlock.core.types import INT64, Array, DType
from oarlock.engines.native.base.memory import address_of
from oarlock.engines.native.base.ports import InputForm
from oarlock.engines.native.base.target import InstructionSet
from oarlock.engines.native.codegen import linker
from oarlock.engines.native.runtime.replay import Replay

if TYPE_CHECKING:
    from oarlock.engines.native.base.traced_arrays import Recipe

# A replay gives a plan's numbers: these, then the words, then the sizes of results and tables.
ARENA_BYTES, THREAD_BYTES, THREADS, CYCLES, FIRST_WORD = range(5)
_PLAN_OVERHEAD = 2048  # bytes of Python's objects


class Output(NamedTuple):
    """An array that each run allocates. `axes` transposes the stored shape to the logical one."""

    shape: Any  # a tuple or, in a template, the range of the numbers that are its sizes
    dtype: DType
    axes: Sequence[int] | None


class Overwritten(NamedTuple):
    """A result that is the segment's input at this index, updated in place."""

    place: int


class SizeTensor(NamedTuple):
    """A result whose elements are some of the plan's numbers, such as a shape."""

    shape: range  # places among the numbers, as are the elements
    elements: range
    dtype: DType


class PlanTable(NamedTuple):
    """An array that NumPy computes for each plan, from the numbers at `places`."""

    recipe: Recipe
    places: range

    def make(self, numbers: Array) -> Array:
        return self.recipe.make(numbers[self.places].tolist())


Delivery = Output | Overwritten | Array  # An array is a result that the plan has computed.


class Plan(NamedTuple):
    """It holds no per-run state, so any number of threads may use it at once."""

    words: Array
    address: int  # of the words
    tables: Sequence[Array]  # the words hold their addresses
    arena_bytes: int
    scratch_bytes: int  # for each thread
    threads: int
    cycles: int  # a rough cost
    results: Sequence[Delivery]
    template: Template

    @property
    def nbytes(self) -> int:
        return _PLAN_OVERHEAD + sum(array.nbytes for array in (self.words, *self.tables))


class Template(NamedTuple):
    """Its symbols are the kernels, then the constants, then the tables. It holds no address."""

    preconditions: tuple[InputForm, ...]  # on the inputs, beyond their sizes
    replay: Replay
    word_count: int
    links: Array  # two rows: places among the numbers, and the symbol whose address each gains
    kernels: Sequence[linker.MachineCode]
    constants: Sequence[Array]
    tables: Sequence[PlanTable]
    results: Sequence[Delivery | SizeTensor | PlanTable]
    faults: Sequence[str]  # format strings for two numbers

    def addresses(self, isa: InstructionSet) -> Array:
        """Those of the kernels and the constants, in this process."""
        return np.array([*linker.link(self.kernels, isa), *map(address_of, self.constants)], INT64)

    def plan(self, registers: Array, addresses: Array) -> Plan:
        """`registers` come from a replay."""
        numbers = registers[self.replay.wanted]
        arena_bytes, scratch_bytes, threads, cycles = numbers[:FIRST_WORD].tolist()
        results = self.deliveries(numbers)
        allocated = [math.prod(x.shape) * x.dtype.itemsize for x in results if type(x) is Output]
        limits.TENSOR_BYTES.check(max(allocated, default=0), "a result")
        limits.memory().check(arena_bytes + sum(allocated), "the run")
        if tables := [table.make(numbers) for table in self.tables]:
            addresses = np.append(addresses, list(map(address_of, tables)))
        places, symbols = self.links
        numbers[places] += addresses[symbols]
        words = numbers[FIRST_WORD : FIRST_WORD + self.word_count]
        return Plan(
            words,
            address_of(words),
            tables,
            arena_bytes,
            scratch_bytes,
            threads,
            cycles,
            results,
            self,
        )

    def deliveries(self, numbers: Array) -> list[Delivery]:
        def at(places: range) -> Array:
            return numbers[places.start : places.stop]

        def delivery(result: Delivery | SizeTensor | PlanTable) -> Delivery:
            if isinstance(result, Output):
                return result._replace(shape=tuple(at(result.shape).tolist()))
            if isinstance(result, SizeTensor):
                return at(result.elements).astype(result.dtype).reshape(at(result.shape))
            return result.make(numbers) if isinstance(result, PlanTable) else result

        return list(map(delivery, self.results))
