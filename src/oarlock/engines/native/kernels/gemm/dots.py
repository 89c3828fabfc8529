"""The SIMD dot-product instructions, from FMA to VNNI. Each has a portable emulation."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oarlock.core.types import BFLOAT16, FLOAT32, INT32, Array, DType
from oarlock.engines.native.base.dtypes import INT8, INT16, UINT8
from oarlock.engines.native.base.target import Capability
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.elements import BF16, BFLOAT, F32, I32, U32, element_of, signed
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.records import ArgumentError
from oarlock.engines.native.codegen.terms import Term, call


class Dot(NamedTuple):
    """An instruction that adds `terms` products to each 32-bit lane of an accumulator."""

    capability: Capability | None  # None if it needs no special instruction
    left: DType
    right: DType
    sums: DType
    terms: int
    cycles: float = 0.5
    spare_registers: int = 0  # that it needs besides its operands

    @property
    def instructions(self) -> str:
        return self.capability.value if self.capability else ""


FMA = Dot(None, FLOAT32, FLOAT32, FLOAT32, terms=1)
FMA_ON_BFLOAT16 = Dot(None, FLOAT32, BFLOAT16, FLOAT32, terms=1)  # It widens the weights.
WIDENING = Dot(None, INT16, INT8, INT32, terms=1, cycles=1, spare_registers=1)
PAIRS = Dot(Capability.PAIRS, INT16, INT8, INT32, terms=2, cycles=0.6, spare_registers=1)
# With pmaddubsw first. That saturates, so it is only for weights that `stays_in_16_bits`.
BYTE_PAIRS = Dot(Capability.PAIRS, UINT8, INT8, INT32, terms=4, cycles=1, spare_registers=2)
VNNI = Dot(Capability.VNNI, UINT8, INT8, INT32, terms=4)
ARM_DOT = Dot(Capability.ARM_DOT, INT8, INT8, INT32, terms=4)
AVX512_BFLOAT16 = Dot(Capability.AVX512_BFLOAT16, BFLOAT16, BFLOAT16, FLOAT32, terms=2)
ARM_BFLOAT16 = Dot(Capability.ARM_BFLOAT16, BFLOAT16, BFLOAT16, FLOAT32, terms=2)
# AMX does a whole tile of these at once.
AMX_BFLOAT16 = Dot(Capability.AMX_BFLOAT16, BFLOAT16, BFLOAT16, FLOAT32, terms=2)
AMX_SIGNED = Dot(Capability.AMX_INT8, INT8, INT8, INT32, terms=4)
AMX_UNSIGNED = Dot(Capability.AMX_INT8, UINT8, INT8, INT32, terms=4)

_PMADDWD = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}
_PMADDUBSW = {8: "avx2.pmadd.ub.sw", 16: "avx512.pmaddubs.w.512"}


def stays_in_16_bits(matrices: Array) -> bool:
    """Whether pmaddubsw cannot saturate on these [..., term, column] weights, for any input."""
    return bool(np.abs(matrices[..., ::2, :].astype(INT16) + matrices[..., 1::2, :]).max() <= 128)


def load_right(dot: Dot, place: Pointer) -> Term:
    """One vector of weights. Those narrower than the left operand are widened in registers."""
    operands = place.get(place.flow.lanes * dot.terms)
    return operands.to(element_of(dot.left)) if dot.left.itemsize > dot.right.itemsize else operands


def load_left(dot: Dot, place: Pointer, fold: int = 1) -> Term:
    """Broadcast the left operand's terms for `fold` lanes across a vector."""
    lane = place.element if dot.terms == 1 else signed(place.element.bits * dot.terms)
    repeated = place.cast(lane).get(fold).pick([n % fold for n in range(place.flow.lanes)])
    return repeated.bits_as(place.element)


def add_products(code: Code, dot: Dot, sums: Term, left: Term, right: Term) -> Term:
    if dot.capability is None or dot.capability in code.isa.emulated:
        return emulated_products(dot, sums, left, right)

    def intrinsic(name: str, *operands: Term) -> Term:
        return call(code, f"llvm.{name}", sums.element, code.lanes, *operands)

    match dot.capability:
        case Capability.PAIRS:
            if dot == BYTE_PAIRS:
                name, halves = f"llvm.x86.{_PMADDUBSW[code.lanes]}", element_of(INT16)
                left = call(code, name, halves, 2 * code.lanes, left, right)
                right = left.like(1)
            return sums + intrinsic(f"x86.{_PMADDWD[code.lanes]}", left, right)
        case Capability.VNNI:
            name = f"x86.avx512.vpdpbusd.{32 * code.lanes}"
            return intrinsic(name, sums, left.bits_as(I32), right.bits_as(I32))
        case Capability.ARM_DOT:
            return intrinsic("aarch64.neon.sdot.v4i32.v16i8", sums, right, left)
        case Capability.AVX512_BFLOAT16:
            name = "x86.avx512bf16.dpbf16ps.512"
            return intrinsic(name, sums, left.bits_as(BFLOAT), right.bits_as(BFLOAT))
        case Capability.ARM_BFLOAT16:
            name = "aarch64.neon.bfdot.v4f32.v8bf16"
            return intrinsic(name, sums, right.bits_as(BFLOAT), left.bits_as(BFLOAT))
    raise ArgumentError(f"{dot.capability} has no vector instruction")


def emulated_products(dot: Dot, sums: Term, left: Term, right: Term) -> Term:
    """The portable emulation of any `Dot`."""
    for term in range(dot.terms):
        a, b = _term(left, term, dot.terms), _term(right, term, dot.terms)
        sums = a.fma(b, sums) if dot.sums == FLOAT32 else sums + a * b
    return sums


def _term(operands: Term, term: int, terms: int) -> Term:
    """Extract one of the terms from each lane, widened to 32 bits."""
    element = operands.element
    if terms == 1:
        return operands if element == F32 else operands.to(I32)
    lanes = operands.bits_as(I32 if element.kind == "signed" else U32)
    lowered = (lanes << (32 - (term + 1) * element.bits)) >> (32 - element.bits)
    return (lowered << 16).bits_as(F32) if element == BF16 else lowered.to(I32)
