"""Loads and stores in generated code."""

from __future__ import annotations

from typing import NamedTuple

from oarlock.engines.native.base.target import Capability
from oarlock.engines.native.codegen.elements import ADDRESS, BIT, F32, I64, VOID, Element, unsigned
from oarlock.engines.native.codegen.flow import Flow
from oarlock.engines.native.codegen.terms import Index, Term, call, emitted, type_text

_PAGE = 4096  # No system maps memory in smaller pieces.


class LaneMask(NamedTuple):
    """The lanes of a vector that take part in a load or a store: the first `first` ones."""

    bits: Term
    first: Term  # may be negative, or more than there are


class Pointer:
    """An address, and the type of the elements there. A vector of addresses gathers."""

    __slots__ = ("address", "element", "flow")

    def __init__(self, flow: Flow, address: Term, element: Element) -> None:
        """An address may be given as an integer."""
        self.flow, self.address, self.element = flow, address.to(ADDRESS), element

    def __add__(self, index: Index) -> Pointer:
        if isinstance(index, int) and not index:
            return self
        index = self.flow.number(index)
        instruction = f"getelementptr {self.element.llvm}, {self.address}, {index}"
        return self.moved_to(emitted(self.flow, ADDRESS, index.lanes, instruction))

    def moved_to(self, address: Term) -> Pointer:
        return Pointer(self.flow, address, self.element)

    def cast(self, element: Element) -> Pointer:
        return Pointer(self.flow, self.address, element)

    def opaque(self) -> Pointer:
        """The same address, hidden so that LLVM keeps it in a register and never recomputes it."""
        instruction = f'call ptr asm "", "=r,0"({self.address})'
        return self.moved_to(emitted(self.flow, ADDRESS, 0, instruction))

    def get(self, lanes: int = 0) -> Term:
        """One element, or a vector of any length."""
        instruction = f"load {type_text(self.element, lanes)}, {self.address}, align 1"
        return emitted(self.flow, self.element, lanes, instruction)

    def set(self, value: Term) -> None:
        self._check(value)
        self.flow.emit(f"store {value}, {self.address}, align 1")

    def load(self, mask: LaneMask | None = None) -> Term:
        """A vector, with zeros outside the mask."""
        flow, is_gather = self.flow, bool(self.address.lanes)
        if not is_gather:
            if mask is None:
                return self.get(flow.lanes)
            if self.element.bits < 32 and not flow.isa.has(Capability.MASKS):
                return self._load_first(mask)
        name, bits = self._masked("gather" if is_gather else "load", mask)
        zero = Term(flow, self.element, flow.lanes, "zeroinitializer")
        return call(flow, name, self.element, flow.lanes, self.address, "i32 1", bits, zero)

    def floats(self, mask: LaneMask | None = None) -> Term:
        """A vector of float32, however its elements are stored."""
        return self.load(mask).to(F32)

    def store(self, value: Term, mask: LaneMask | None = None) -> None:
        self._check(value)
        if self.address.lanes or (mask and self.flow.isa.has(Capability.MASKS)):
            name, bits = self._masked("scatter" if self.address.lanes else "store", mask)
            call(self.flow, name, VOID, 0, value, self.address, "i32 1", bits)
        elif mask:
            self._store_first(value, mask.first)
        else:
            self.set(value)

    def _check(self, value: Term) -> None:
        if value.element != self.element:
            raise TypeError(f"cannot store {value.element} where {self.element} lies")

    def _load_first(self, mask: LaneMask) -> Term:
        """A masked load of 8- or 16-bit elements, for which LLVM would branch on each lane.

        A full vector is safe to read unless it crosses into another page. Then the vector that ends
        with the last element is read, and shifted down.
        """
        flow, lanes, bits = self.flow, self.flow.lanes, self.element.bits
        nbytes, count = lanes * bits // 8, mask.first.at_most(lanes)
        reaches_over = (self.address.to(I64) & (_PAGE - 1)) > _PAGE - nbytes
        back = (reaches_over & (count > 0)).select(lanes - count, 0)
        harmless = Term(flow, ADDRESS, 0, flow.allocate("i8", nbytes))
        address = (count > 0).select((self + -back).address, harmless)
        whole = unsigned(lanes * bits)
        loaded = Pointer(flow, address, whole).get()
        loaded = emitted(flow, whole, 0, f"freeze {loaded}")
        return mask.bits.select((loaded >> (back * bits).to(whole)).bits_as(self.element), 0)

    def _store_first(self, value: Term, count: Term) -> None:
        """A masked store, by halves. AVX2's takes a dozen cycles on AMD, and NEON has none."""
        flow = self.flow
        whole, part, done = flow.label(), flow.label(), flow.label()
        flow.branch(count >= value.lanes, whole, part)
        flow.start(whole)
        self.set(value)
        flow.jump(done)
        flow.start(part)
        count, address = count.at_least(0), self.address
        while half := value.lanes // 2:
            state = [address, value.pick(range(half))]
            with flow.when((count & half).differs(0), state):
                place = self.moved_to(address)
                place.set(state[1])
                state[:] = (place + half).address, value.pick(range(half, 2 * half))
            address, value = state
        flow.jump(done)
        flow.start(done)

    def _masked(self, action: str, mask: LaneMask | None) -> tuple[str, Term]:
        lanes = self.flow.lanes
        addresses = f"v{lanes}p0" if self.address.lanes else "p0"
        bits = mask.bits if mask else Term(self.flow, BIT, lanes, "splat (i1 true)")
        return f"llvm.masked.{action}.v{lanes}{self.element.mangled}.{addresses}", bits
