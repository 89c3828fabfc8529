"""Packs a depthwise convolution's weights, and accumulates one row of its taps.

Sums are float32 whatever is stored. Those of 8-bit integers are exact, since they stay below 2^24.
With VNNI they are int32 instead: a lane then holds one channel of four neighboring pixels, and one
instruction takes four taps.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from oarlock.core.types import FLOAT32, INT32, Array
from oarlock.engines.native.base.memory import WeightStore
from oarlock.engines.native.base.sizes import ceil_div, round_up
from oarlock.engines.native.base.target import Target
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.elements import BIT, F32, I8, I32, U8
from oarlock.engines.native.codegen.pointers import LaneMask, Pointer
from oarlock.engines.native.codegen.terms import Term, call
from oarlock.engines.native.kernels.gemm.dots import VNNI, add_products
from oarlock.engines.native.kernels.gemm.self_test import is_usable

MOST_INTEGER_TAPS = 2**24 // (2 * 255 * 128)  # counting the sum that takes a zero point out
_FOUR = VNNI.terms


class Column(NamedTuple):
    """One input pixel in the row that is being accumulated."""

    number: int
    channels: Pointer
    mask: LaneMask | None
    users: Sequence[tuple[int, int]]  # the (pixel, tap) pairs that read it


class Taps(NamedTuple):
    view: View  # [vector of channels, line, tap, lane]; in fours, [..., line, four, lane, tap]
    in_fours: bool
    zero_point: int  # the input that stands for 0, and fills the padding
    first_sums: View | None  # for each channel, the zero point's compensation


def multiplies_fours(target: Target) -> bool:
    """Whether to use VNNI. Only AVX-512 inserts a byte into every lane in one instruction."""
    return target.lanes == 16 and is_usable(VNNI, target)


def pack_taps(
    weight: Array, lanes: int, store: WeightStore, zero_point: int, in_fours: bool
) -> Taps:
    """From [channel, 1, line, tap], in float32 or int8."""
    channels, _, lines, taps = weight.shape
    together = _FOUR if in_fours else 1
    filled = np.zeros((round_up(channels, lanes), lines, round_up(taps, together)), weight.dtype)
    filled[:channels, :, :taps] = weight[:, 0]
    ordered = filled.reshape(ceil_div(channels, lanes), lanes, -1, together).swapaxes(1, 2)
    first_sums = None
    if zero_point:
        totals = -zero_point * filled.sum((1, 2), INT32)
        first_sums = View.of(store.copy_of(totals.astype(INT32 if in_fours else FLOAT32)))
    return Taps(View.of(store.copy_of(ordered)), in_fours, zero_point, first_sums)


def line_length(taps: int, in_fours: bool) -> int:
    """The weights that `pack_taps` keeps for one line of one channel."""
    return round_up(taps, _FOUR) if in_fours else taps


def add_floats(sums: list[Term], weights: Pointer, taps: int, columns: Iterable[Column]) -> None:
    loaded = [(weights + tap * weights.flow.lanes).floats() for tap in range(taps)]
    for column in columns:
        seen = column.channels.floats(column.mask)
        for pixel, tap in column.users:
            sums[pixel] = seen.fma(loaded[tap], sums[pixel])


class Fours:
    """The VNNI path. Column c replaces byte c % 4 of each lane, and the weights rotate to match."""

    def __init__(self, code: Code) -> None:
        self._code, self._size = code, _FOUR * code.lanes
        self._is_emulated = VNNI.capability in code.isa.emulated
        places = range(self._size)
        self._order = [n // _FOUR for n in places]
        self._replaced = [
            code.integers([int(n % _FOUR == byte) for n in places], BIT) for byte in range(_FOUR)
        ]
        if not self._is_emulated:  # If LLVM could see these, it would choose slower shuffles.
            self._hidden_order = code.opaque(code.integers(self._order, U8))
            self._replaced = list(map(code.opaque, self._replaced))

    def add(self, sums: list[Term], weights: Pointer, taps: int, columns: Iterable[Column]) -> None:
        """The columns come in order."""
        code, starts = self._code, range(0, taps * self._code.lanes, self._size)
        fours = [(weights + start).cast(I32).load() for start in starts]
        latest = code.vector(0, I32).bits_as(U8)
        for column in columns:
            latest = self._replaced[column.number % _FOUR].select(self._spread(column), latest)
            for pixel, tap in column.users:
                if tap % _FOUR == _FOUR - 1 or tap == taps - 1:
                    four, first_byte = fours[tap // _FOUR], (column.number - tap) % _FOUR
                    turned = four.intrinsic("fshl", four, 8 * first_byte).bits_as(I8)
                    sums[pixel] = add_products(code, VNNI, sums[pixel], latest, turned)

    def _spread(self, column: Column) -> Term:
        """Each channel in all the bytes of its lane."""
        if column.mask:
            quarter = column.channels.load(column.mask).bits_as(F32)
        else:  # Only in this form does the load itself fill every quarter.
            quarter = column.channels.cast(F32).get(_FOUR)
        quarters = quarter.pick(list(range(_FOUR)) * _FOUR)
        # The shuffle takes each byte from its own quarter.
        if self._is_emulated:
            own_quarter = [n // 16 * 16 + byte for n, byte in enumerate(self._order)]
            return quarters.bits_as(U8).pick(own_quarter)
        hidden, name = self._code.opaque(quarters).bits_as(U8), "llvm.x86.avx512.pshuf.b.512"
        return call(self._code, name, U8, self._size, hidden, self._hidden_order)
