"""The register-tiled microkernel for every SIMD `Dot`, from float32's FMA to VNNI."""

from __future__ import annotations

import math
from collections.abc import Sequence

from oarlock.core.frozen import frozen
from oarlock.core.types import Array
from oarlock.engines.native.base.sizes import ceil_div, round_up
from oarlock.engines.native.base.target import Target
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.gemm.dots import FMA, Dot, add_products, load_left, load_right
from oarlock.engines.native.kernels.gemm.microkernel import RegisterMicrokernel, interleaved

_MAX_ROWS = 10  # each takes a general register
_MAX_VECTORS = 7
_USUAL_DEPTH, _USUAL_VECTORS = 64, 4  # assumed for dynamic sizes


@frozen
class VectorMicrokernel(RegisterMicrokernel):
    arithmetic: Dot
    lanes: int
    tile_rows: int
    tile_vectors: int
    tail: int
    fold: int  # lanes that share a column and split K between them, for small N

    @property
    def dot(self) -> Dot:
        return self.arithmetic

    @property
    def rows(self) -> int:
        return self.tile_rows

    @property
    def vectors(self) -> int:
        return self.tile_vectors

    @property
    def tail_vectors(self) -> int:
        return self.tail

    @property
    def width(self) -> int:
        return self.vectors * self.lanes // self.fold

    @property
    def k_step(self) -> int:
        return self.dot.terms * self.fold

    def arranged(self, k_steps: Array) -> Array:
        return interleaved(k_steps, self.k_step)

    def cycles(self, columns: int, runs: int, run: int) -> float:
        k_steps = runs * ceil_div(run, self.k_step)
        return ceil_div(columns, self.width) * self.vectors * k_steps * self.dot.cycles

    def accumulate(
        self, code: Code, sums: Sequence[Term], lefts: Sequence[Pointer], right: Pointer
    ) -> list[Term]:
        dot = self.dot
        weights = [load_right(dot, right + j * self.lanes * dot.terms) for j in range(self.vectors)]
        updated = []
        for row, start in enumerate(lefts):
            terms = load_left(dot, start, self.fold)
            for j, vector in enumerate(weights):
                updated.append(add_products(code, dot, sums[row * self.vectors + j], terms, vector))
        code.fence()
        return updated

    def results(self, sums: Sequence[Term]) -> Sequence[Term]:
        evens, odds = range(0, 2 * self.lanes, 2), range(1, 2 * self.lanes, 2)
        for _ in range(self.fold.bit_length() - 1):  # Each round adds neighboring lanes.
            pairs = zip(sums[::2], [*sums[1::2], sums[-1]])
            sums = [a.shuffle(b, evens) + a.shuffle(b, odds) for a, b in pairs]
        return sums


def gemv_microkernel(target: Target) -> VectorMicrokernel:
    """For a float32 GEMV: one column, with K split across all the lanes."""
    return VectorMicrokernel(FMA, target.lanes, 8, 1, 1, fold=target.lanes)


def vector_microkernel(
    dot: Dot, target: Target, columns: int | None, depth: int | None, run: int = 1
) -> VectorMicrokernel:
    """The tile shape with the lowest estimated cost. None is a dynamic size."""
    lanes, registers = target.lanes, target.registers
    lane_terms = ceil_div(depth or _USUAL_DEPTH, dot.terms)

    def tile(vectors: int, fold: int) -> VectorMicrokernel:
        covered = ceil_div(vectors, fold) * lanes
        tail = ceil_div(-columns % covered if columns else covered, lanes)
        rows = min(registers * 3 // 4 // vectors, _MAX_ROWS)
        # The sums, the weights and the left's terms all need registers.
        if dot.spare_registers:
            rows = min(rows, (registers - 1 - dot.spare_registers) // vectors - 1)
        return VectorMicrokernel(dot, lanes, rows, vectors, tail, fold)

    def needed(fold: int) -> int:
        return ceil_div(columns * fold, lanes) if columns else _USUAL_VECTORS

    def cost(tile: VectorMicrokernel) -> float:
        loads = 1 / tile.vectors + 2 / tile.rows  # for each multiply; weights come from further off
        multiplies = round_up(needed(tile.fold), tile.vectors) * lane_terms / tile.fold
        # With a load of its own for each multiply, a core cannot keep its multipliers busy.
        overhead = 0.1 * loads + 0.3 * (tile.vectors == 1)
        return multiplies * (1 + overhead) + 2 * tile.vectors * math.log2(tile.fold)

    options = [tile(vectors, 1) for vectors in range(min(needed(1), _MAX_VECTORS), 0, -1)]
    # Where N is too small to fill the vectors, the spare lanes take neighboring terms of K.
    for fold in (2, 4, 8, 16):
        if fold <= lanes and ceil_div(run, dot.terms) % fold == 0 and needed(fold) <= 5:
            options.append(tile(needed(fold), fold))
    return min((t for t in options if t.rows and (t.rows + 1) * t.vectors < registers), key=cost)
