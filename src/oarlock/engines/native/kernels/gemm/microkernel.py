"""What the driver needs of a microkernel.

A product sums over runs of terms that lie side by side on the left: one run for each tap of a
window. A microkernel takes a `bite` of a run at a time, for a tile of rows and a panel of columns.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import ClassVar, Protocol

from oarlock.core.frozen import Frozen
from oarlock.core.types import Array
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.gemm.dots import Dot


class Microkernel(Frozen):
    """It is part of its kernels' names, so subclasses are marked `@frozen`."""

    # How many times sooner than for a vector unit the fetching of weights holds it up.
    appetite: ClassVar[int] = 1

    @property
    def dot(self) -> Dot:
        """The dtypes, and the terms that make up one lane."""
        raise NotImplementedError

    @property
    def rows(self) -> int:
        """The most in a tile."""
        raise NotImplementedError

    @property
    def width(self) -> int:
        """The columns in a panel."""
        raise NotImplementedError

    @property
    def bite(self) -> int:
        raise NotImplementedError

    def arranged(self, bites: Array) -> Array:
        """[..., bite, width] in the order that it reads them."""
        raise NotImplementedError

    def cycles(self, columns: int, runs: int, run: int) -> float:
        """A rough cost for one row of a product."""
        raise NotImplementedError


class RegisterMicrokernel(Microkernel):
    """Each row has a pointer of its own, and the sums stay in registers."""

    @property
    def vectors(self) -> int:
        """The sums for one row."""
        raise NotImplementedError

    @property
    def ragged_vectors(self) -> int:
        """How many of a row's results, from the last, may be partial or empty."""
        raise NotImplementedError

    def accumulate(
        self, code: Code, sums: Sequence[Term], lefts: Sequence[Pointer], right: Pointer
    ) -> list[Term]:
        """The sums, row by row, after one more bite."""
        raise NotImplementedError

    def results(self, sums: Sequence[Term]) -> Sequence[Term]:
        """One row's sums as vectors of its columns."""
        raise NotImplementedError


class Accumulator(Protocol):
    """The sums of a `MemoryMicrokernel`, for as long as its tiles have one height."""

    def clear(self) -> None: ...

    def accumulate(self, lefts: Sequence[Pointer], row_stride: Term, right: Pointer) -> None:
        """One more bite. Each group's rows start at its pointer."""

    def spill(self) -> Sequence[Pointer]:
        """For each group, where its sums now lie as [row, width]."""


class MemoryMicrokernel(Microkernel):
    """A tile is a few groups of rows, each at one stride. The sums leave through memory."""

    @property
    def groups(self) -> int:
        raise NotImplementedError

    def accumulator(self, code: Code, height: Term) -> AbstractContextManager[Accumulator]:
        """For groups of `height` rows, which is at most `rows // groups`."""
        raise NotImplementedError


def interleaved(bites: Array, terms: int) -> Array:
    """[..., bite, width] with so many successive terms of each column brought together."""
    *outer, bite, width = bites.shape
    return bites.reshape(*outer, bite // terms, terms, width).swapaxes(-1, -2)
