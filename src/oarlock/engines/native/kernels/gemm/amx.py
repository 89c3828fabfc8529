"""The microkernel for Intel AMX: two tiles of rows by one or two tiles of columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from oarlock.core.frozen import frozen
from oarlock.core.types import Array
from oarlock.engines.native.base.sizes import ceil_div, round_up
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.elements import element_of
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.terms import Index, Term
from oarlock.engines.native.kernels.gemm.dots import Dot
from oarlock.engines.native.kernels.gemm.microkernel import (
    Accumulator,
    MemoryMicrokernel,
    interleaved,
)
from oarlock.engines.native.kernels.gemm.tile_unit import (
    ROW_BYTES,
    TILE_ROWS,
    EmulatedTileUnit,
    TileUnit,
)

_GROUPS = 2
_COLUMNS = ROW_BYTES // 4  # in a tile
_FIRST_LEFT, _FIRST_RIGHT = 4, 6  # tile registers; the accumulators come before them


@frozen
class AmxMicrokernel(MemoryMicrokernel):
    arithmetic: Dot
    column_tiles: int
    terms: int  # in a row of a tile

    bandwidth_factor = 8

    @property
    def dot(self) -> Dot:
        return self.arithmetic

    @property
    def groups(self) -> int:
        return _GROUPS

    @property
    def rows(self) -> int:
        return _GROUPS * TILE_ROWS

    @property
    def width(self) -> int:
        return self.column_tiles * _COLUMNS

    @property
    def k_step(self) -> int:
        return self.terms

    def arranged(self, k_steps: Array) -> Array:
        return interleaved(k_steps, self.dot.terms)

    def cycles(self, columns: int, runs: int, run: int) -> float:
        # A tile multiply takes a cycle a row, and loads add half. Sums then go through memory.
        tiles = ceil_div(columns, self.width) * self.column_tiles
        return tiles * (1.5 * runs * ceil_div(run, self.k_step) + 2)

    @contextmanager
    def accumulator(self, code: Code, height: Term) -> Iterator[Accumulator]:
        is_emulated = self.dot.capability in code.isa.emulated
        unit = EmulatedTileUnit(code) if is_emulated else TileUnit(code)
        yield _Tiles(code, self, unit, height)
        unit.release()


def amx_microkernel(dot: Dot, columns: int | None, run: int | None) -> AmxMicrokernel:
    """None is a dynamic size."""
    most = ROW_BYTES // dot.left.itemsize
    terms = min(round_up(run or most, dot.terms), most)
    return AmxMicrokernel(dot, 1 if columns and columns <= _COLUMNS else 2, terms)


class _Tiles:
    def __init__(
        self, code: Code, microkernel: AmxMicrokernel, unit: TileUnit, height: Term
    ) -> None:
        self._microkernel, self._unit = microkernel, unit
        dot, columns = microkernel.dot, range(microkernel.column_tiles)
        self._sums = {(group, n): 2 * group + n for group in range(_GROUPS) for n in columns}
        self._spilled = code.stack(element_of(dot.sums), microkernel.rows * microkernel.width)
        sizes: dict[int, tuple[Index, int]] = dict.fromkeys(
            self._sums.values(), (height, ROW_BYTES)
        )
        for group in range(_GROUPS):
            sizes[_FIRST_LEFT + group] = height, microkernel.k_step * dot.left.itemsize
        for column in columns:
            sizes[_FIRST_RIGHT + column] = microkernel.k_step // dot.terms, ROW_BYTES
        unit.configure(sizes)

    def clear(self) -> None:
        for tile in self._sums.values():
            self._unit.zero(tile)

    def accumulate(self, lefts: Sequence[Pointer], row_stride: Term, right: Pointer) -> None:
        unit, dot = self._unit, self._microkernel.dot
        # Each load comes just before its first use, so that it overlaps the multiply before it.
        for (group, column), tile in self._sums.items():
            if column == 0:
                unit.load(_FIRST_LEFT + group, lefts[group], row_stride * dot.left.itemsize)
            if group == 0:
                start = right + column * _COLUMNS * dot.terms
                unit.load(_FIRST_RIGHT + column, start, 4 * self._microkernel.width)
            unit.multiply(dot, tile, _FIRST_LEFT + group, _FIRST_RIGHT + column)

    def spill(self) -> Sequence[Pointer]:
        width = self._microkernel.width
        starts = [self._spilled + group * TILE_ROWS * width for group in range(_GROUPS)]
        for (group, column), tile in self._sums.items():
            self._unit.store(tile, starts[group] + column * _COLUMNS, 4 * width)
        return starts
