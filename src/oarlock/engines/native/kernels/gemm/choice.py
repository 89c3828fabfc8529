"""Chooses the fastest microkernel that this processor has for a GEMM."""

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
from oarlock.engines.native.kernels.gemm.self_test import is_usable, microkernel_for

_FOR_BFLOAT16 = (AMX_BFLOAT16, AVX512_BFLOAT16, ARM_BFLOAT16)
_FOR_INTEGERS = (VNNI, ARM_DOT, PAIRS, WIDENING)
# A smaller GEMM gains little from bfloat16, and often computes coordinates or a score.
_MIN_TERMS, _MIN_COLUMNS = 16, 8
_USUAL_SIZE = 64  # assumed for a dynamic size


class GemmShape(NamedTuple):
    """A GEMM's N, and its K as `runs` contiguous runs of `run` terms. None is a dynamic size."""

    columns: int | None
    runs: int
    run: int | None
    is_weight: bool = True  # if not, the right operand is an activation

    @property
    def depth(self) -> int | None:
        return self.run and self.runs * self.run


def multiplies_bfloat16(target: Target) -> bool:
    return any(is_usable(dot, target) for dot in _FOR_BFLOAT16)


def cycles_per_row(microkernel: Microkernel, sizes: GemmShape) -> float:
    return microkernel.cycles(sizes.columns or _USUAL_SIZE, sizes.runs, sizes.run or _USUAL_SIZE)


def for_floats(
    target: Target, sizes: GemmShape, may_round: bool, may_use_amx: bool = True
) -> Microkernel:
    is_ample = (sizes.depth or _USUAL_SIZE) >= _MIN_TERMS
    is_ample &= (sizes.columns or _USUAL_SIZE) >= _MIN_COLUMNS
    rounding = [dot for dot in _FOR_BFLOAT16 if may_use_amx or dot != AMX_BFLOAT16]
    return _fastest(target, sizes, (FMA, *rounding) if may_round and is_ample else (FMA,))


def for_integers(target: Target, sizes: GemmShape, left: DType) -> Microkernel:
    if not sizes.is_weight:  # No zero point compensation can be precomputed, so both are signed.
        return _fastest(target, sizes, (AMX_SIGNED, ARM_DOT, PAIRS, WIDENING))
    return _fastest(target, sizes, (AMX_UNSIGNED if left == UINT8 else AMX_SIGNED, *_FOR_INTEGERS))


def for_any_bytes(target: Target, sizes: GemmShape) -> Microkernel:
    """The fastest microkernel for a layer whose weights and signedness are still to be chosen."""
    microkernel = for_integers(target, sizes, UINT8)
    if microkernel.dot == PAIRS and _takes_byte_pairs(target, sizes.run or _USUAL_SIZE):
        return microkernel_for(BYTE_PAIRS, target, sizes.columns, sizes.depth, sizes.run)
    return microkernel


def _takes_byte_pairs(target: Target, run: int) -> bool:
    return target.lanes >= 8 and run % BYTE_PAIRS.terms == 0 and is_usable(BYTE_PAIRS, target)


def on_bytes(target: Target, matrices: Array) -> Microkernel | None:
    """The pmaddubsw microkernel, if it cannot saturate on these [group, run, term, column]."""
    _, runs, run, columns = matrices.shape
    if not (_takes_byte_pairs(target, run) and stays_in_16_bits(matrices)):
        return None
    return microkernel_for(BYTE_PAIRS, target, columns, runs * run, run)


def _fastest(target: Target, sizes: GemmShape, dots: Sequence[Dot]) -> Microkernel:
    run = sizes.run if sizes.is_weight else None
    present = (dot for dot in dots if dot.capability is None or target.isa.has(dot.capability))
    options = [microkernel_for(dot, target, sizes.columns, sizes.depth, run) for dot in present]
    options.sort(key=lambda microkernel: cycles_per_row(microkernel, sizes))
    return next(microkernel for microkernel in options if is_usable(microkernel.dot, target))
