"""Chooses the fastest microkernel that this processor has for a product."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from oarlock.core.types import Array, DType
from oarlock.engines.native.base.dtypes import UINT8
from oarlock.engines.native.base.target import Target
from oarlock.engines.native.kernels.gemm.dots import (
    AMX_BFLOAT16,
    AMX_SIGNED,
    AMX_UNSIGNED,
    ARM_BFLOAT16,
    ARM_DOT,
    AVX512_BFLOAT16,
    BYTE_PAIRS,
    FMA,
    PAIRS,
    VNNI,
    WIDENING,
    Dot,
    stays_in_16_bits,
)
from oarlock.engines.native.kernels.gemm.microkernel import Microkernel
from oarlock.engines.native.kernels.gemm.trust import is_usable, microkernel_for

_FOR_BFLOAT16 = (AMX_BFLOAT16, AVX512_BFLOAT16, ARM_BFLOAT16)
_FOR_INTEGERS = (VNNI, ARM_DOT, PAIRS, WIDENING)
# A product with fewer gains little, and is often one that gives coordinates or a score.
_LEAST_TERMS, _LEAST_COLUMNS = 16, 8
_USUAL_SIZE = 64  # assumed where only the run will tell


class Dimensions(NamedTuple):
    """Of a product. None is a size that can vary."""

    columns: int | None
    runs: int
    run: int | None
    is_weight: bool = True  # or else the right comes with the run

    @property
    def depth(self) -> int | None:
        return self.run and self.runs * self.run


def multiplies_bfloat16(target: Target) -> bool:
    return any(is_usable(dot, target) for dot in _FOR_BFLOAT16)


def cycles_per_row(microkernel: Microkernel, sizes: Dimensions) -> float:
    return microkernel.cycles(sizes.columns or _USUAL_SIZE, sizes.runs, sizes.run or _USUAL_SIZE)


def for_floats(target: Target, sizes: Dimensions, may_round: bool) -> Microkernel:
    is_ample = (sizes.depth or _USUAL_SIZE) >= _LEAST_TERMS
    is_ample &= (sizes.columns or _USUAL_SIZE) >= _LEAST_COLUMNS
    return _fastest(target, sizes, (FMA, *_FOR_BFLOAT16) if may_round and is_ample else (FMA,))


def for_integers(target: Target, sizes: Dimensions, left: DType) -> Microkernel:
    if (
        not sizes.is_weight
    ):  # Nothing could take a zero point out of the sums, so the left has a sign.
        return _fastest(target, sizes, (AMX_SIGNED, ARM_DOT, PAIRS, WIDENING))
    return _fastest(target, sizes, (AMX_UNSIGNED if left == UINT8 else AMX_SIGNED, *_FOR_INTEGERS))


def on_bytes(target: Target, matrices: Array) -> Microkernel | None:
    """A faster one than that of `PAIRS`, if it is exact for these [group, run, term, column]."""
    _, runs, run, columns = matrices.shape
    if target.lanes < 8 or run % BYTE_PAIRS.terms or not stays_in_16_bits(matrices):
        return None
    microkernel = microkernel_for(BYTE_PAIRS, target, columns, runs * run, run)
    return microkernel if is_usable(BYTE_PAIRS, target) else None


def _fastest(target: Target, sizes: Dimensions, dots: Sequence[Dot]) -> Microkernel:
    run = sizes.run if sizes.is_weight else None
    present = (dot for dot in dots if dot.capability is None or target.isa.has(dot.capability))
    options = [microkernel_for(dot, target, sizes.columns, sizes.depth, run) for dot in present]
    options.sort(key=lambda microkernel: cycles_per_row(microkernel, sizes))
    return next(microkernel for microkernel in options if is_usable(microkernel.dot, target))
