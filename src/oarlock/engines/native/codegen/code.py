"""The builder that kernel generators emit LLVM IR with."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from oarlock.engines.native.base.slots import FAULT, FAULT_LIMIT, FAULT_VALUE
from oarlock.engines.native.base.target import Capability, InstructionSet
from oarlock.engines.native.codegen.elements import ADDRESS, BIT, F32, I8, I32, I64, VOID, Element
from oarlock.engines.native.codegen.flow import Flow
from oarlock.engines.native.codegen.pointers import LaneMask, Pointer
from oarlock.engines.native.codegen.terms import Index, Term, call, emitted

CACHE_LINE = 64  # bytes
_FLUSH_RESULTS_AND_OPERANDS = 0x8040  # bits of MXCSR


class Code(Flow):
    """The body of any function."""

    def parameter(self, element: Element) -> Term:
        """Add a parameter to the function."""
        term = Term(self, element, 0, f"%parameter{len(self.parameters)}")
        self.parameters.append(str(term))
        return term

    def pointer_parameter(self, element: Element) -> Pointer:
        return Pointer(self, self.parameter(ADDRESS), element)

    def returns(self, result: Term) -> None:
        """Ends the function, which then has a result of this type."""
        self.result = result.type
        self.emit(f"ret {result}")

    def return_if(self, condition: Term, result: Term) -> None:
        leave, stay = self.label(), self.label()
        self.branch(condition, leave, stay)
        self.start(leave)
        self.returns(result)
        self.start(stay)

    def call(self, function: str, *arguments: Term | str) -> None:
        """Call an intrinsic that has no result."""
        call(self, function, VOID, 0, *arguments)

    def call_address(self, function: Term, *arguments: Term) -> None:
        self.emit(f"call void {function.to(ADDRESS).text}({', '.join(map(str, arguments))})")

    def vector(self, value: float, element: Element = F32) -> Term:
        return Term(self, element, self.lanes, "").like(value)

    def integers(self, values: Sequence[int], element: Element = I64) -> Term:
        listed = ", ".join(f"{element.llvm} {value}" for value in values)
        return Term(self, element, len(values), f"<{listed}>")

    def stack(self, element: Element, count: int) -> Pointer:
        return Pointer(self, Term(self, ADDRESS, 0, self.allocate(element.llvm, count)), element)

    def mask(self, count: Term) -> LaneMask:
        """The first `count` lanes. The count may be negative, or more than there are."""
        bounded = count.at_most(self.lanes).to(I32).splat()
        return LaneMask(self.integers(range(self.lanes), I32) < bounded, count)

    def prefetch(self, pointer: Pointer, elements: int = 1, level: int = 1) -> None:
        """Any address is safe."""
        for start in range(0, elements * pointer.element.bits // 8, CACHE_LINE):
            line = pointer.cast(I8) + start
            self.call("llvm.prefetch.p0", line.address, "i32 0", f"i32 {4 - level}", "i32 1")

    def fence(self) -> None:
        """Stops LLVM from moving loads up past here, and then spilling them."""
        self.emit('call void asm sideeffect "", "~{memory}"()')

    def opaque(self, vector: Term) -> Term:
        """The same AVX-512 vector, hidden from LLVM's optimizer."""
        register = "^Yk" if vector.element == BIT else "v"
        instruction = f'call {vector.type} asm "", "={register},0"({vector})'
        return emitted(self, vector.element, vector.lanes, instruction)

    def settled(self, vectors: Sequence[Term]) -> list[Term]:
        """A fence that also makes LLVM compute these vectors before it."""
        if not self.isa.is_own_shape:  # A vector may then take several registers.
            self.fence()
            return list(vectors)
        register = "w" if not self.isa.is_x86 else "v" if self.lanes == 16 else "x"
        constraints = f"={register},0,~{{memory}}"
        return [
            emitted(
                self, x.element, x.lanes, f'call {x.type} asm sideeffect "", "{constraints}"({x})'
            )
            for x in vectors
        ]

    @contextmanager
    def flushing(self) -> Iterator[None]:
        """Flush subnormals to zero. Intel's cores take a hundred cycles to multiply one."""
        if not self.isa.is_x86:
            yield
            return
        saved, changed = self.stack(I32, 1), self.stack(I32, 1)
        self.call("llvm.x86.sse.stmxcsr", saved.address)
        changed.set(saved.get() | _FLUSH_RESULTS_AND_OPERANDS)
        self.call("llvm.x86.sse.ldmxcsr", changed.address)
        yield
        self.call("llvm.x86.sse.ldmxcsr", saved.address)

    def vectors(
        self, count: Term, has_tail: bool = True, carry: list[Term] | None = None
    ) -> Iterator[tuple[Term, LaneMask | None]]:
        """Loop over `count` elements: full vectors, then a masked one if there may be a tail."""
        whole = count & -self.lanes if has_tail else count
        for start in self.range(0, whole, self.lanes, carry, never_empty=not has_tail):
            yield start, None
        if has_tail:
            for start in self.range(whole, count, self.lanes, carry):
                yield start, self.mask(count - start)

    def heavy_vectors(
        self, count: Term, has_tail: bool = True
    ) -> Iterator[tuple[Term, LaneMask | None]]:
        """As `vectors`, for a large loop body. Where masks are free, the body is emitted once."""
        if has_tail and self.isa.has(Capability.MASKS):
            for start in self.range(0, count, self.lanes, never_empty=True):
                yield start, self.mask(count - start)
        else:
            yield from self.vectors(count, has_tail)

    def copy(self, source: Pointer, target: Pointer, count: Term) -> None:
        for lane, mask in self.vectors(count):
            (target + lane).store((source + lane).load(mask), mask)


class KernelCode(Code):
    """The body of a kernel, which does the units of work from `begin` up to `end`."""

    def __init__(self, isa: InstructionSet) -> None:
        super().__init__(isa)
        self.words = self.pointer_parameter(I64)  # its arguments
        self.bases = self.pointer_parameter(I64)
        self.scratch = self.pointer_parameter(I8)  # this thread's own memory
        self.first_piece = self.parameter(I64)
        self.begin = self.parameter(I64)
        self.end = self.parameter(I64)

    def units(self) -> Iterator[Term]:
        return self.range(self.begin, self.end)

    def spans(self, grid: Sequence[Term]) -> Iterator[tuple[list[Term], Term, Term]]:
        """This task's part of a grid of units: outer indices, and a range on the last axis."""
        *outer, length = grid
        for row in self.range(self.begin // length, self.end.ceil_div(length)):
            start = row * length
            low, high = (self.begin - start).at_least(0), (self.end - start).at_most(length)
            yield unravel(row, outer), low, high

    def report(self, failed: Term, fault: Term, value: Index = 0, limit: Index = 0) -> None:
        """If `failed`, record a fault, unless there is one already.

        The kernel must go on safely.
        """
        with self.when(failed), self.when((self.bases + FAULT).get().equals(0)):
            for slot, word in ((FAULT_VALUE, value), (FAULT_LIMIT, limit), (FAULT, fault)):
                (self.bases + slot).set(self.number(word))


def unravel(flat: Term, sizes: Sequence[Term]) -> list[Term]:
    indices: list[Term] = []
    for size in reversed(sizes[1:]):
        indices.insert(0, flat % size)
        flat //= size
    return [flat, *indices][: len(sizes)]


def offset_of(indices: Sequence[Index], strides: Sequence[Term]) -> Index:
    return sum(stride * index for index, stride in zip(indices, strides, strict=True))
