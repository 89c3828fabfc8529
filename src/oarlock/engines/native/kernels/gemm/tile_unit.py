"""Intel's AMX instructions, and their emulation in portable vector code.

There are eight tile registers, of up to 16 rows of 64 bytes. A configuration in memory gives each
one's size. A tile multiply adds the matrix product of two tiles to a third.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.elements import I8, I32, I64, U8, U16, element_of
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.terms import Index, Term
from oarlock.engines.native.kernels.gemm.dots import (
    AMX_BFLOAT16,
    AMX_SIGNED,
    AMX_UNSIGNED,
    Dot,
    emulated_products,
    load_left,
    load_right,
)

TILES, TILE_ROWS, ROW_BYTES = 8, 16, 64
# In the configuration: a 16-bit word for each tile's bytes in a row, then a byte for its rows.
_CONFIGURATION_BYTES, _WIDTHS, _HEIGHTS = 64, 16, 48
_PRODUCTS = {AMX_BFLOAT16: "tdpbf16ps", AMX_SIGNED: "tdpbssd", AMX_UNSIGNED: "tdpbusd"}


class TileUnit:
    """Tiles are numbered from 0, and strides count bytes."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self._configuration = code.stack(U8, _CONFIGURATION_BYTES)

    def configure(self, sizes: Mapping[int, tuple[Index, int]]) -> None:
        """Each tile's rows, and bytes in a row."""
        code, start = self._code, self._configuration
        start.set(code.integers([1] + [0] * (_CONFIGURATION_BYTES - 1), U8))
        for tile, (rows, nbytes) in sizes.items():
            ((start + _WIDTHS).cast(U16) + tile).set(code.number(nbytes).to(U16))
            (start + _HEIGHTS + tile).set(code.number(rows).to(U8))
        self._load_configuration()

    def _load_configuration(self) -> None:
        self._code.fence()
        self._code.call("llvm.x86.ldtilecfg", self._configuration.address)

    def release(self) -> None:
        self._code.call("llvm.x86.tilerelease")

    def zero(self, tile: int) -> None:
        self._code.call("llvm.x86.tilezero", f"i8 {tile}")

    def load(self, tile: int, source: Pointer, stride: Index) -> None:
        code = self._code
        code.call("llvm.x86.tileloadd64", f"i8 {tile}", source.address, code.number(stride))

    def store(self, tile: int, target: Pointer, stride: Index) -> None:
        code = self._code
        code.call("llvm.x86.tilestored64", f"i8 {tile}", target.address, code.number(stride))
        code.fence()

    def multiply(self, dot: Dot, sums: int, left: int, right: int) -> None:
        self._code.call(f"llvm.x86.{_PRODUCTS[dot]}", f"i8 {sums}", f"i8 {left}", f"i8 {right}")


class EmulatedTileUnit(TileUnit):
    """Keeps its tiles on the stack, and reads their sizes back from the configuration."""

    def __init__(self, code: Code) -> None:
        super().__init__(code)
        self._tiles = [code.stack(I32, TILE_ROWS * ROW_BYTES // 4) for _ in range(TILES)]

    def _rows(self, tile: int) -> Iterator[tuple[Term, Pointer]]:
        for row in self._code.range(0, (self._configuration + _HEIGHTS + tile).get().to(I64)):
            yield row, self._tiles[tile] + row * (ROW_BYTES // 4)

    def _words(self, tile: int) -> Term:
        return ((self._configuration + _WIDTHS).cast(U16) + tile).get().to(I64) >> 2

    def _load_configuration(self) -> None:
        pass

    def release(self) -> None:
        pass

    def zero(self, tile: int) -> None:
        for _, row in self._rows(tile):
            row.set(self._code.integers([0] * (ROW_BYTES // 4), I32))

    def load(self, tile: int, source: Pointer, stride: Index) -> None:
        for number, row in self._rows(tile):
            self._code.copy((source.cast(I8) + number * stride).cast(I32), row, self._words(tile))

    def store(self, tile: int, target: Pointer, stride: Index) -> None:
        for number, row in self._rows(tile):
            self._code.copy(row, (target.cast(I8) + number * stride).cast(I32), self._words(tile))

    def multiply(self, dot: Dot, sums: int, left: int, right: int) -> None:
        code = self._code
        starts = range(0, ROW_BYTES // 4, code.lanes)
        for number, row in self._rows(sums):
            places = [(row + start).cast(element_of(dot.sums)) for start in starts]
            totals = [place.load() for place in places]
            words = self._tiles[left] + number * (ROW_BYTES // 4)
            for word in code.range(0, self._words(left), carry=totals):
                terms = load_left(dot, (words + word).cast(element_of(dot.left)))
                line = self._tiles[right] + word * (ROW_BYTES // 4)
                for index, start in enumerate(starts):
                    weights = load_right(dot, (line + start).cast(element_of(dot.right)))
                    totals[index] = emulated_products(dot, totals[index], terms, weights)
            for place, total in zip(places, totals):
                place.store(total)
