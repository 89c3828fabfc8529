"""The interface between the GEMM driver and a microkernel.

A microkernel accumulates one tile of rows by one panel of columns. Each call consumes `k_step`
terms of K, from one contiguous run of the left operand.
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
    """Its repr is part of the kernel cache's key, so subclasses are marked `@frozen`."""

    # How many times faster than a vector microkernel it consumes weights.
    bandwidth_factor: ClassVar[int] = 1
    has_own_loop: ClassVar[bool] = False  # within a K step, so that the driver need not unroll

    @property
    def dot(self) -> Dot:
        """The instruction: its dtypes, and the terms in one lane."""
        raise NotImplementedError

    @property
    def rows(self) -> int:
        """The height of a full tile (MR)."""
        raise NotImplementedError

    @property
    def width(self) -> int:
        """The columns in a panel (NR)."""
        raise NotImplementedError

    @property
    def k_step(self) -> int:
        """The terms of K that one call of `accumulate` consumes."""
        raise NotImplementedError

    @property
    def k_step_elements(self) -> int:
        """What one K step takes up in a panel."""
        return self.k_step * self.width

    def arranged(self, k_steps: Array) -> Array:
        """Pack weights of shape [..., K step, width] in the order that it reads them."""
        raise NotImplementedError

    def cycles(self, columns: int, runs: int, run: int) -> float:
        """A rough cost for one row of a GEMM."""
        raise NotImplementedError


class RegisterMicrokernel(Microkernel):
    """Each row has a pointer of its own, and the sums stay in registers."""

    @property
    def vectors(self) -> int:
        """The accumulator registers for one row."""
        raise NotImplementedError

    @property
    def tail_vectors(self) -> int:
        """How many of a row's last result vectors may be partial or empty."""
        raise NotImplementedError

    def accumulate(
        self, code: Code, sums: Sequence[Term], lefts: Sequence[Pointer], right: Pointer
    ) -> list[Term]:
        """The sums, row by row, after one more K step."""
        raise NotImplementedError

    def results(self, sums: Sequence[Term]) -> Sequence[Term]:
        """One row's sums as vectors of its columns."""
        raise NotImplementedError


class Accumulator(Protocol):
    """The sums of a `MemoryMicrokernel`, for as long as its tiles have one height."""

    def clear(self) -> None: ...

    def accumulate(self, lefts: Sequence[Pointer], row_stride: Term, right: Pointer) -> None:
        """One more K step. Each group's rows start at its pointer."""

    def spill(self) -> Sequence[Pointer]:
        """Store the sums. Returns the address of each group's [row, width] block."""


class MemoryMicrokernel(Microkernel):
    """A tile is a few groups of rows, each at one stride. The sums are read back from memory."""

    @property
    def groups(self) -> int:
        raise NotImplementedError

    def accumulator(self, code: Code, height: Term) -> AbstractContextManager[Accumulator]:
        """For groups of `height` rows, which is at most `rows // groups`."""
        raise NotImplementedError


def interleaved(k_steps: Array, terms: int) -> Array:
    """Reorder [..., K step, width] so that `terms` successive terms of a column are adjacent."""
    *outer, k_step, width = k_steps.shape
    return k_steps.reshape(*outer, k_step // terms, terms, width).swapaxes(-1, -2)
