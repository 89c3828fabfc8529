"""The microkernel for weights of 2, 4 or 8 bits, which it turns into float32 in registers.

One K step of a panel holds each column's scale, each one's offset, and then words of integers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.types import FLOAT32, Array
from oarlock.engines.native.base.memory import WeightStore
from oarlock.engines.native.base.sizes import ceil_div
from oarlock.engines.native.base.target import Target
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.elements import F32, I32
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.gemm.dots import FMA, add_products, load_left
from oarlock.engines.native.kernels.gemm.panels import Panels
from oarlock.engines.native.kernels.gemm.vector import VectorMicrokernel


@frozen
class BlockMicrokernel(VectorMicrokernel):
    bits: int
    words: int  # of one column in a block

    has_own_loop: ClassVar[bool] = True

    @property
    def k_step(self) -> int:
        return self.words * 32 // self.bits

    @property
    def k_step_elements(self) -> int:
        return (2 + self.words) * self.width

    def cycles(self, columns: int, runs: int, run: int) -> float:
        return self.k_step * super().cycles(columns, runs, run)

    def accumulate(
        self, code: Code, sums: Sequence[Term], lefts: Sequence[Pointer], right: Pointer
    ) -> list[Term]:
        totals, terms = list(sums), 32 // self.bits
        columns = [right + lane for lane in range(0, self.width, self.lanes)]
        for word in code.range(0, self.words, carry=totals, never_empty=True):
            starts = [left + word * terms for left in lefts]
            for term in range(terms):
                weights = [self._weights(column, word, term) for column in columns]
                for row, start in enumerate(starts):
                    left = load_left(FMA, start + term)
                    for place, vector in enumerate(weights, row * self.vectors):
                        totals[place] = add_products(code, FMA, totals[place], left, vector)
                code.fence()
        return totals

    def _weights(self, column: Pointer, word: Term, term: int) -> Term:
        words = (column + (word + 2) * self.width).cast(I32).load()
        integers: Term = (words >> term * self.bits) & (2**self.bits - 1)
        return integers.to(F32).fma(column.load(), (column + self.width).load())


def pack_blocks(
    packed: Array, scales: Array, zeros: Array, bits: int, target: Target, store: WeightStore
) -> Panels:
    """`packed` is [column, block, byte], and the others are [column, block]."""
    integers = np.ascontiguousarray(packed).view("<u4")
    (columns, blocks, words), lanes = integers.shape, target.lanes
    # A tall tile shares the unpacking among many rows.
    rows, vectors = (8, 3) if target.registers >= 32 else (5, 2)
    vectors = min(vectors, ceil_div(columns, lanes))
    width = vectors * lanes
    tail = ceil_div(-columns % width, lanes)
    microkernel = BlockMicrokernel(FMA, lanes, rows, vectors, tail, 1, bits, words)
    panels = store.zeros((ceil_div(columns, width), blocks, 2 + words, width), FLOAT32)
    for panel, first in zip(panels, range(0, columns, width)):
        own, part = slice(first, first + width), panel[..., : columns - first]
        part[:, 0], part[:, 1] = scales[own].T, -(zeros[own] * scales[own]).T
        part.view("<u4")[:, 2:] = np.moveaxis(integers[own], 0, -1)
    view = View.of(panels.reshape(len(panels), blocks, -1))
    return Panels(view, microkernel, True, blocks * microkernel.k_step)
