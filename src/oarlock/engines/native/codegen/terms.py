"""Scalar and vector values in generated code. Python's operators on them emit instructions."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence

import numpy as np

from oarlock.engines.native.base.target import Capability
from oarlock.engines.native.codegen.elements import (
    ADDRESS,
    BF16,
    BFLOAT,
    BIT,
    F32,
    I32,
    I64,
    U16,
    U32,
    VOID,
    Element,
)
from oarlock.engines.native.codegen.listing import IrListing


def type_text(element: Element, lanes: int) -> str:
    return f"<{lanes} x {element.llvm}>" if lanes else element.llvm


def emitted(listing: IrListing, element: Element, lanes: int, instruction: str) -> Term:
    return Term(listing, element, lanes, listing.assign(instruction))


def call(
    listing: IrListing, function: str, element: Element, lanes: int, *arguments: Term | str
) -> Term:
    """Call an intrinsic. An argument given as text has its type first, as in "i32 4"."""
    result = type_text(element, lanes)
    types = [x.type if isinstance(x, Term) else x.split()[0] for x in arguments]
    listing.declare(function, result, types)
    instruction = f"call {result} @{function}({', '.join(map(str, arguments))})"
    if element != VOID:
        return emitted(listing, element, lanes, instruction)
    listing.emit(instruction)
    return Term(listing, VOID, 0, "")


class Term:
    """An LLVM value: one `element`, or a vector of `lanes` of them."""

    __slots__ = ("element", "lanes", "listing", "text")

    def __init__(self, listing: IrListing, element: Element, lanes: int, text: str) -> None:
        self.listing, self.element, self.lanes, self.text = listing, element, lanes, text

    @property
    def type(self) -> str:
        return type_text(self.element, self.lanes)

    @property
    def is_float(self) -> bool:
        return self.element.kind == "float"

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def like(self, other: Term | float) -> Term:
        """A number as a constant of this term's type."""
        if isinstance(other, Term):
            if other.element != self.element:
                raise TypeError(f"a term of {other.element} met one of {self.element}")
            return other
        if self.is_float:
            exact = float(np.float32(other) if self.element == F32 else other)
            bits = struct.unpack("<Q", struct.pack("<d", exact))[0]
            text = f"0x{bits:016X}"
        else:
            text = str(int(other))
        text = f"splat ({self.element.llvm} {text})" if self.lanes else text
        return Term(self.listing, self.element, self.lanes, text)

    def _new(self, instruction: str, element: Element | None = None) -> Term:
        return emitted(self.listing, element or self.element, self.lanes, instruction)

    # Conversions

    def to(self, element: Element) -> Term:
        """Convert the value. A float is truncated toward zero, and an integer may wrap."""
        source = self.element
        if element == source:
            return self
        if source == BF16:
            return (self.bits_as(U16).to(U32) << 16).bits_as(F32).to(element)
        if element == BF16:
            return self.to(F32)._rounded_to_bfloat16()
        if element == BIT:
            return self.differs(0)
        if ADDRESS in (source, element):
            return self._convert("ptrtoint" if source == ADDRESS else "inttoptr", element)
        if self.is_float and element.kind == "float":
            return self._convert("fpext" if source == F32 else "fptrunc", element)
        if self.is_float:
            # One that does not fit becomes some number, never undefined.
            whole = self._convert("fptosi", I64 if element.bits == 64 else I32)
            return whole._new(f"freeze {whole}").to(element)
        if element.kind == "float":
            whole = self.to(I32) if source.bits < 32 else self
            return whole._convert("sitofp" if whole.element.kind == "signed" else "uitofp", element)
        if element.bits == source.bits:
            return self.bits_as(element)
        if element.bits < source.bits:
            return self._convert("trunc", element)
        return self._convert("sext" if source.kind == "signed" else "zext", element)

    def bits_as(self, element: Element) -> Term:
        """The same bits as another type, in as many lanes as that takes."""
        count = max(self.lanes, 1) * self.element.bits // element.bits
        lanes = count if count > 1 or self.lanes == 1 else 0
        instruction = f"bitcast {self} to {type_text(element, lanes)}"
        return emitted(self.listing, element, lanes, instruction)

    def _convert(self, opcode: str, element: Element) -> Term:
        return self._new(f"{opcode} {self} to {type_text(element, self.lanes)}", element)

    def _rounded_to_bfloat16(self) -> Term:
        isa = self.listing.isa
        if isa.has(Capability.ROUND_BFLOAT16) and self.lanes == self.listing.lanes:
            if not isa.is_x86:
                return self._convert("fptrunc", BFLOAT).bits_as(BF16)
            name = "llvm.x86.avx512bf16.cvtneps2bf16.512"
            return call(self.listing, name, BFLOAT, self.lanes, self).bits_as(BF16)
        bits = self.bits_as(U32)
        to_even = bits + ((bits >> 16) & 1) + 0x7FFF
        quiet = bits | 0x400000  # A NaN must not round to infinity.
        return (self.differs(self).select(quiet, to_even) >> 16).to(U16).bits_as(BF16)

    # Arithmetic

    def binary(self, opcode: str, other: Term | float) -> Term:
        return self._new(f"{opcode} {self}, {self.like(other).text}")

    def _arithmetic(self, name: str, other: Term | float) -> Term:
        if self.element == BF16:
            raise TypeError("bfloat16 is only stored: convert it to float32 first")
        return self.binary(f"f{name} contract" if self.is_float else name, other)

    def __add__(self, other: Term | float) -> Term:
        return self if other == 0 else self._arithmetic("add", other)

    def __sub__(self, other: Term | float) -> Term:
        return self if other == 0 else self._arithmetic("sub", other)

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __mul__(self, other: Term | float) -> Term:
        return self if other == 1 else self._arithmetic("mul", other)

    __radd__, __rmul__ = __add__, __mul__

    def rounded_product(self, other: Term) -> Term:
        """A multiply that is never contracted into an FMA, so it rounds as in NumPy and Paddle."""
        return self.binary("fmul" if self.is_float else "mul", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.binary("fdiv", other)

    def __rtruediv__(self, other: float) -> Term:
        return self.like(other) / self

    def __floordiv__(self, other: Term | int) -> Term:
        """For non-negative integers only, as is `%`."""
        return self if other == 1 else self.binary("udiv", other)

    def __mod__(self, other: Term | int) -> Term:
        return self.binary("urem", other)

    def ceil_div(self, other: Term | int) -> Term:
        return (self + other - 1) // other

    def __neg__(self) -> Term:
        return self._new(f"fneg {self}") if self.is_float else 0 - self

    def __and__(self, other: Term | int) -> Term:
        return self.binary("and", other)

    def __or__(self, other: Term | int) -> Term:
        return self.binary("or", other)

    def __xor__(self, other: Term | int) -> Term:
        return self.binary("xor", other)

    def __invert__(self) -> Term:
        return self ^ -1

    def __lshift__(self, bits: Term | int) -> Term:
        return self.binary("shl", bits)

    def __rshift__(self, bits: Term | int) -> Term:
        return self.binary("ashr" if self.element.kind == "signed" else "lshr", bits)

    def intrinsic(self, name: str, *others: Term | float) -> Term:
        function = f"llvm.{name}.{f'v{self.lanes}' if self.lanes else ''}{self.element.mangled}"
        operands = self, *map(self.like, others)
        return call(self.listing, function, self.element, self.lanes, *operands)

    def fma(self, factor: Term | float, addend: Term | float) -> Term:
        if not self.is_float:
            return self * factor + addend
        return self.intrinsic("fmuladd", factor, addend)

    # Comparisons

    def compare(self, predicate: str, other: Term | float) -> Term:
        opcode = "fcmp" if self.is_float else "icmp"
        return self._new(f"{opcode} {predicate} {self}, {self.like(other).text}", BIT)

    def _order(self, relation: str, other: Term | float) -> Term:
        prefix = {"float": "o", "signed": "s", "unsigned": "u"}[self.element.kind]
        return self.compare(prefix + relation, other)

    def __lt__(self, other: Term | float) -> Term:
        return self._order("lt", other)

    def __le__(self, other: Term | float) -> Term:
        return self._order("le", other)

    def __gt__(self, other: Term | float) -> Term:
        return self._order("gt", other)

    def __ge__(self, other: Term | float) -> Term:
        return self._order("ge", other)

    def equals(self, other: Term | float) -> Term:
        return self.compare("oeq" if self.is_float else "eq", other)

    def differs(self, other: Term | float) -> Term:
        return self.compare("une" if self.is_float else "ne", other)

    def within(self, size: Term | int) -> Term:
        """Whether 0 <= self < size."""
        return self.compare("ult", size)

    def select(self, chosen: Term | float, otherwise: Term | float) -> Term:
        model = chosen if isinstance(chosen, Term) else otherwise
        assert isinstance(model, Term)
        return model._new(f"select {self}, {model.like(chosen)}, {model.like(otherwise)}")

    def at_most(self, limit: Term | float) -> Term:
        """The minimum, in one x86 instruction. A NaN in `self` propagates, as in `at_least`."""
        return self._bound("min", limit) or (self.like(limit) < self).select(limit, self)

    def at_least(self, limit: Term | float) -> Term:
        return self._bound("max", limit) or (self.like(limit) > self).select(limit, self)

    def _bound(self, kind: str, limit: Term | float) -> Term | None:
        """AVX-512's min or max.

        LLVM would fold a select into the next op's mask, which is slower.
        """
        if not (self.listing.isa.has(Capability.MASKS) and self.type == "<16 x float>"):
            return None
        name = f"llvm.x86.avx512.{kind}.ps.512"
        return call(self.listing, name, F32, self.lanes, self.like(limit), self, "i32 4")

    # Lanes

    def shuffle(self, other: Term, order: Sequence[int]) -> Term:
        picks = f"<{len(order)} x i32> <{', '.join(f'i32 {i}' for i in order)}>"
        instruction = f"shufflevector {self}, {other}, {picks}"
        return emitted(self.listing, self.element, len(order), instruction)

    def pick(self, order: Sequence[int]) -> Term:
        return self.shuffle(self, order)

    def splat(self, lanes: int = 0) -> Term:
        instruction = f"insertelement {type_text(self.element, 1)} poison, {self}, i32 0"
        one = emitted(self.listing, self.element, 1, instruction)
        return one.pick([0] * (lanes or self.listing.lanes))

    def across_lanes(self, combine: Callable[[Term, Term], Term]) -> Term:
        """A horizontal reduction, with the result in every lane."""
        vector, distance = self, self.lanes
        while distance := distance // 2:
            partners = [lane ^ distance for lane in range(self.lanes)]
            vector = combine(vector, vector.pick(partners))
        return vector

    def lane(self, index: int) -> Term:
        return emitted(self.listing, self.element, 0, f"extractelement {self}, i32 {index}")


Index = Term | int


def each_combined(vectors: Sequence[Term], combine: Callable[[Term, Term], Term]) -> Term:
    """Of as many vectors as there are lanes, each one's horizontal reduction in its own lane."""
    evens, odds = (range(start, 2 * len(vectors), 2) for start in (0, 1))
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2])
        vectors = [combine(a.shuffle(b, evens), a.shuffle(b, odds)) for a, b in pairs]
    return vectors[0]
