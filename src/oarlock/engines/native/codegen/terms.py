"""Numbers, vectors and pointers in generated code, with Python's operators."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from oarlock.core.types import DType

if TYPE_CHECKING:
    from oarlock.engines.native.codegen.code import Code


def element_type(dtype: DType) -> str:
    """How an element is held in memory. All but float32 move as integers of their size."""
    return "float" if dtype == np.float32 else f"i{8 * dtype.itemsize}"


class Term:
    """An LLVM value: one `element`, or a vector of `lanes` of them."""

    __slots__ = ("code", "element", "lanes", "text")

    def __init__(self, code: Code, element: str, lanes: int, text: str) -> None:
        self.code, self.element, self.lanes, self.text = code, element, lanes, text

    @property
    def type(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def like(self, other: Term | float) -> Term:
        """A number as a constant of this term's type."""
        if isinstance(other, Term):
            return other
        if self.element == "float":
            bits = struct.unpack("<Q", struct.pack("<d", float(np.float32(other))))[0]
            text = f"0x{bits:016X}"
        else:
            text = str(int(other))
        text = f"splat ({self.element} {text})" if self.lanes else text
        return Term(self.code, self.element, self.lanes, text)

    def binary(self, on_ints: str, on_floats: str, other: Term | float) -> Term:
        opcode = on_floats if self.element == "float" else on_ints
        return self.code.new(self.element, self.lanes, f"{opcode} {self}, {self.like(other).text}")

    def compare(self, on_ints: str, on_floats: str, other: Term | float) -> Term:
        test = f"fcmp {on_floats}" if self.element == "float" else f"icmp {on_ints}"
        return self.code.new("i1", self.lanes, f"{test} {self}, {self.like(other).text}")

    def convert(self, opcode: str, element: str) -> Term:
        result = Term(self.code, element, self.lanes, "").type
        return self.code.new(element, self.lanes, f"{opcode} {self} to {result}")

    def truncated(self, element: str) -> Term:
        """A float as an integer. One that does not fit becomes some number, never undefined."""
        return self.code.new(element, self.lanes, f"freeze {self.convert('fptosi', element)}")

    def __add__(self, other: Term | float) -> Term:
        return self if other == 0 else self.binary("add", "fadd contract", other)

    def __sub__(self, other: Term | float) -> Term:
        return self if other == 0 else self.binary("sub", "fsub contract", other)

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __mul__(self, other: Term | float) -> Term:
        return self if other == 1 else self.binary("mul", "fmul contract", other)

    __radd__, __rmul__ = __add__, __mul__

    def rounded_product(self, other: Term) -> Term:
        """Never fused with a following sum, so it rounds as NumPy and Paddle do."""
        return self.binary("mul", "fmul", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.binary("", "fdiv", other)

    def __rtruediv__(self, other: float) -> Term:
        return self.like(other) / self

    def __floordiv__(self, other: Term | int) -> Term:
        """Of integers that are not negative, as is `%`."""
        return self if other == 1 else self.binary("udiv", "", other)

    def __mod__(self, other: Term | int) -> Term:
        return self.binary("urem", "", other)

    def __neg__(self) -> Term:
        if self.element == "float":
            return self.code.new("float", self.lanes, f"fneg {self}")
        return 0 - self

    def __and__(self, other: Term | int) -> Term:
        return self.binary("and", "", other)

    def __or__(self, other: Term | int) -> Term:
        return self.binary("or", "", other)

    def __xor__(self, other: Term | int) -> Term:
        return self.binary("xor", "", other)

    def __lshift__(self, bits: int) -> Term:
        return self.binary("shl", "", bits)

    def __rshift__(self, bits: int) -> Term:
        return self.binary("ashr", "", bits)

    def __lt__(self, other: Term | float) -> Term:
        return self.compare("slt", "olt", other)

    def __le__(self, other: Term | float) -> Term:
        return self.compare("sle", "ole", other)

    def __gt__(self, other: Term | float) -> Term:
        return self.compare("sgt", "ogt", other)

    def __ge__(self, other: Term | float) -> Term:
        return self.compare("sge", "oge", other)

    def equals(self, other: Term | float) -> Term:
        return self.compare("eq", "oeq", other)

    def differs(self, other: Term | float) -> Term:
        return self.compare("ne", "une", other)

    def within(self, size: Term | int) -> Term:
        """Whether 0 <= self < size."""
        return self.compare("ult", "", size)

    def select(self, chosen: Term | float, otherwise: Term | float) -> Term:
        model = chosen if isinstance(chosen, Term) else otherwise
        assert isinstance(model, Term)
        text = f"select {self}, {model.like(chosen)}, {model.like(otherwise)}"
        return self.code.new(model.element, model.lanes, text)

    def at_most(self, limit: Term | float) -> Term:
        """A NaN in `self` stays, as in `at_least`. Each is one instruction on x86."""
        return self._bound("min", limit) or (self.like(limit) < self).select(limit, self)

    def at_least(self, limit: Term | float) -> Term:
        return self._bound("max", limit) or (self.like(limit) > self).select(limit, self)

    def _bound(self, kind: str, limit: Term | float) -> Term | None:
        """Given a select, LLVM would merge it into the next op as a mask, which is slower."""
        if not (self.code.target.has_masks and self.type == "<16 x float>"):
            return None
        name = f"llvm.x86.avx512.{kind}.ps.512"
        return self.code.call(name, "float", self.lanes, self.like(limit), self, "i32 4")

    def intrinsic(self, name: str, *others: Term | float) -> Term:
        suffix = "f32" if self.element == "float" else self.element
        function = f"llvm.{name}.{f'v{self.lanes}' if self.lanes else ''}{suffix}"
        return self.code.call(function, self.element, self.lanes, self, *map(self.like, others))

    def fma(self, factor: Term | float, addend: Term | float) -> Term:
        return self.intrinsic("fmuladd", factor, addend)

    def shuffle(self, other: Term, order: list[int]) -> Term:
        picks = f"<{len(order)} x i32> <{', '.join(f'i32 {i}' for i in order)}>"
        return self.code.new(self.element, len(order), f"shufflevector {self}, {other}, {picks}")

    def splat(self, lanes: int = 0) -> Term:
        one = self.code.new(
            self.element, 1, f"insertelement <1 x {self.element}> poison, {self}, i32 0"
        )
        return one.shuffle(one, [0] * (lanes or self.code.lanes))

    def across_lanes(self, combine: Callable[[Term, Term], Term]) -> Term:
        """All the lanes combined, in every lane."""
        vector, distance = self, self.lanes
        while distance := distance // 2:
            partners = [lane ^ distance for lane in range(self.lanes)]
            vector = combine(vector, vector.shuffle(vector, partners))
        return vector

    def lane(self, index: int) -> Term:
        return self.code.new(self.element, 0, f"extractelement {self}, i32 {index}")


class Mask(NamedTuple):
    """The lanes of a vector that take part in a load or a store: the first `first` ones."""

    bits: Term
    first: Term  # may be negative, or more than there are


class Pointer:
    """An address, and the type of the elements there."""

    __slots__ = ("address", "code", "element")

    def __init__(self, address: Term, element: str) -> None:
        self.code, self.address, self.element = address.code, address, element

    def __add__(self, index: Term | int) -> Pointer:
        if isinstance(index, int):
            if not index:
                return self
            index = self.code.number(index)
        text = f"getelementptr {self.element}, {self.address}, {index}"
        return Pointer(self.code.new("ptr", index.lanes, text), self.element)

    def opaque(self) -> Pointer:
        """The same address, which LLVM will now keep in a register and not work out again."""
        hidden = self.code.new("ptr", 0, f'call ptr asm "", "=r,0"({self.address})')
        return Pointer(hidden, self.element)

    def get(self, lanes: int = 0) -> Term:
        loaded = Term(self.code, self.element, lanes, "").type
        return self.code.new(self.element, lanes, f"load {loaded}, {self.address}, align 1")

    def set(self, value: Term) -> None:
        self.code.emit(f"store {value}, {self.address}, align 1")

    def load(self, mask: Mask | None = None) -> Term:
        """A vector, with zeros outside the mask. A vector of addresses gathers."""
        code = self.code
        if mask is None and not self.address.lanes:
            return self.get(code.lanes)
        name, bits = self._masked("gather" if self.address.lanes else "load", mask)
        zero = Term(code, self.element, code.lanes, "zeroinitializer")
        return code.call(name, self.element, code.lanes, self.address, "i32 1", bits, zero)

    def store(self, value: Term, mask: Mask | None = None) -> None:
        code = self.code
        if self.address.lanes or (mask and code.target.has_masks):
            name, bits = self._masked("scatter" if self.address.lanes else "store", mask)
            code.call(name, "void", 0, value, self.address, "i32 1", bits)
        elif mask:
            self._store_first(value, mask.first)
        else:
            self.set(value)

    def _store_first(self, value: Term, count: Term) -> None:
        """By halves. AVX2's masked store takes a dozen cycles on AMD, and NEON has none."""
        code = self.code
        whole, part, done = code.label(), code.label(), code.label()
        code.branch(count >= value.lanes, whole, part)
        code.start(whole)
        self.set(value)
        code.jump(done)
        code.start(part)
        count, state = count.at_least(0), [self.address, value]
        while size := value.lanes // 2:
            state[1] = value.shuffle(value, list(range(size)))
            with code.when((count & size).differs(0), state):
                place = Pointer(state[0], self.element)
                place.set(state[1])
                state[:] = (place + size).address, value.shuffle(value, list(range(size, 2 * size)))
            value = state[1]
        code.jump(done)
        code.start(done)

    def _masked(self, action: str, mask: Mask | None) -> tuple[str, Term]:
        lanes = self.code.lanes
        data = f"v{lanes}{'f32' if self.element == 'float' else self.element}"
        addresses = f"v{lanes}p0" if self.address.lanes else "p0"
        bits = mask.bits if mask else Term(self.code, "i1", lanes, "splat (i1 true)")
        return f"llvm.masked.{action}.{data}.{addresses}", bits
