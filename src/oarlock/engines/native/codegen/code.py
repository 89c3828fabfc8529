"""Writes one LLVM function as text. Python's `for` and `with` stand for loops and branches.

Every kernel is `void kernel(i64* words, i64* bases, i8* scratch, i64 task, i64 begin, i64 end)`,
and does the units of work from `begin` up to `end`. The words are its arguments, in the order that
the generator reads them. A pointer takes three: a slot in `bases`, a byte offset, and the bytes by
which each task shifts it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from oarlock.engines.native.codegen.target import Target
from oarlock.engines.native.codegen.terms import Mask, Pointer, Term

# Slots in `bases`. The fault words are written by a kernel that meets a bad index.
ABSOLUTE, ARENA, SCRATCH, FAULT, FAULT_VALUE, FAULT_LIMIT, FIRST_EXTERNAL = range(7)

CACHE_LINE = 16  # floats
_FLUSH_RESULTS_AND_OPERANDS = 0x8040  # bits of MXCSR

Index = Term | int


class Code:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.lanes = target.lanes
        self.words = Pointer(Term(self, "ptr", 0, "%words"), "i64")
        self.bases = Pointer(Term(self, "ptr", 0, "%bases"), "i64")
        self.scratch = Term(self, "ptr", 0, "%scratch")
        self.task = Term(self, "i64", 0, "%task")
        self.share = Term(self, "i64", 0, "%begin"), Term(self, "i64", 0, "%end")
        self._lines: list[str] = []
        self._allocations: list[str] = []
        self._declarations: dict[str, str] = {}
        self._block = "entry"
        self._count = 0
        self._next_word = 0

    def module(self, name: str) -> str:
        width = 32 * self.lanes
        hints = f'"min-legal-vector-width"="{width}" "prefer-vector-width"="{width}"'
        parameters = "ptr %words, ptr %bases, ptr %scratch, i64 %task, i64 %begin, i64 %end"
        head = f"define void @{name}({parameters})"
        body = "\n".join((*self._allocations, *self._lines))
        declarations = "\n".join(self._declarations.values())
        return f"{declarations}\n{head} nounwind {hints} {{\nentry:\n{body}\nret void\n}}"

    def emit(self, instruction: str) -> None:
        self._lines.append(instruction)

    def _name(self) -> str:
        self._count += 1
        return f"t{self._count}"

    def new(self, element: str, lanes: int, instruction: str) -> Term:
        name = f"%{self._name()}"
        self._lines.append(f"{name} = {instruction}")
        return Term(self, element, lanes, name)

    def call(self, function: str, element: str, lanes: int, *arguments: Term | str) -> Term:
        result = Term(self, element, lanes, "")
        types = (a.type if isinstance(a, Term) else a.split()[0] for a in arguments)
        self._declarations[function] = f"declare {result.type} @{function}({', '.join(types)})"
        text = f"call {result.type} @{function}({', '.join(map(str, arguments))})"
        if element != "void":
            return self.new(element, lanes, text)
        self.emit(text)
        return result

    def number(self, value: Index) -> Term:
        return value if isinstance(value, Term) else Term(self, "i64", 0, str(value))

    def vector(self, value: float, element: str = "float") -> Term:
        return Term(self, element, self.lanes, "").like(value)

    def integers(self, values: Sequence[int], element: str = "i64") -> Term:
        return Term(self, element, len(values), f"<{', '.join(f'{element} {n}' for n in values)}>")

    def stack(self, element: str, count: int) -> Pointer:
        name = f"%{self._name()}"
        self._allocations.append(f"{name} = alloca {element}, i32 {count}, align 64")
        return Pointer(Term(self, "ptr", 0, name), element)

    def mask(self, count: Term) -> Mask:
        """The first `count` lanes. The count may be negative, or more than there are."""
        bounded = count.at_most(self.lanes).convert("trunc", "i32").splat()
        return Mask(self.integers(range(self.lanes), "i32") < bounded, count)

    def prefetch(self, pointer: Pointer, floats: int = 1, level: int = 1) -> None:
        """Any address is safe."""
        for start in range(0, floats, CACHE_LINE):
            hints = "i32 0", f"i32 {4 - level}", "i32 1"
            self.call("llvm.prefetch.p0", "void", 0, (pointer + start).address, *hints)

    def fence(self) -> None:
        """Stops LLVM from moving loads up past here, and then spilling them."""
        self.emit('call void asm sideeffect "", "~{memory}"()')

    @contextmanager
    def flushing(self) -> Iterator[None]:
        """Subnormal numbers count as zero. Intel's cores take a hundred cycles to multiply one."""
        if not self.target.is_x86:
            yield
            return
        saved, changed = self.stack("i32", 1), self.stack("i32", 1)
        self.call("llvm.x86.sse.stmxcsr", "void", 0, saved.address)
        changed.set(saved.get() | _FLUSH_RESULTS_AND_OPERANDS)
        self.call("llvm.x86.sse.ldmxcsr", "void", 0, changed.address)
        yield
        self.call("llvm.x86.sse.ldmxcsr", "void", 0, saved.address)

    # Arguments

    def word(self, element: str = "i64") -> Pointer:
        """Where the next argument lies."""
        self._next_word += 1
        return Pointer((self.words + (self._next_word - 1)).address, element)

    def integer(self) -> Term:
        return self.word().get()

    def sizes(self, count: int) -> list[Term]:
        return [self.integer() for _ in range(count)]

    def pointer(self, element: str = "float") -> Pointer:
        slot, offset, shift = self.sizes(3)
        own = self.scratch.convert("ptrtoint", "i64")
        base = slot.equals(SCRATCH).select(own, (self.bases + slot).get())
        return Pointer((base + offset + shift * self.task).convert("inttoptr", "ptr"), element)

    def report(self, failed: Term, fault: Term, value: Index = 0, limit: Index = 0) -> None:
        """Record a fault, unless an earlier one is waiting. The kernel must still run safely."""
        with self.when(failed), self.when((self.bases + FAULT).get().equals(0)):
            for slot, word in ((FAULT_VALUE, value), (FAULT_LIMIT, limit), (FAULT, fault)):
                (self.bases + slot).set(self.number(word))

    # Control flow

    def label(self) -> str:
        return self._name()

    def start(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self._block = label

    def jump(self, label: str) -> None:
        self.emit(f"br label %{label}")

    def branch(self, condition: Term, then: str, otherwise: str) -> None:
        self.emit(f"br {condition}, label %{then}, label %{otherwise}")

    @contextmanager
    def when(self, condition: Term, carry: list[Term] | None = None) -> Iterator[None]:
        """Values that the body replaces, and that are needed afterwards, go in `carry`."""
        carry = [] if carry is None else carry
        then, after, before, initial = self.label(), self.label(), self._block, list(carry)
        self.branch(condition, then, after)
        self.start(then)
        yield
        self.jump(after)
        phis = self._phis(initial, before, carry)
        self.start(after)
        carry[:] = [self.new(old.element, old.lanes, phi) for old, phi in zip(initial, phis)]

    def _phis(self, initial: Sequence[Term], before: str, current: Sequence[Term]) -> list[str]:
        return [
            f"phi {old.type} [{old.text}, %{before}], [{new.text}, %{self._block}]"
            for old, new in zip(initial, current)
        ]

    @contextmanager
    def repeat(self, carry: list[Term], enter: Term | None = None) -> Iterator[list[Term]]:
        """A do-while loop. The body updates `carry` and appends its condition to the list given.

        Afterwards `carry` holds the final values. A false `enter` skips the loop.
        """
        body, after, before, initial = self.label(), self.label(), self._block, list(carry)
        if enter is None:
            self.jump(body)
        else:
            self.branch(enter, body, after)
        self.start(body)
        first = len(self._lines)
        carry[:] = [self.new(term.element, term.lanes, "") for term in initial]
        again: list[Term] = []
        yield again
        self.branch(again[0], body, after)
        phis = self._phis(initial, before, carry)
        for index, phi in enumerate(phis, first):
            self._lines[index] += phi
        self.start(after)
        if enter is not None:
            carry[:] = [self.new(old.element, old.lanes, phi) for old, phi in zip(initial, phis)]

    def range(
        self,
        start: Index,
        stop: Index,
        step: Index = 1,
        carry: list[Term] | None = None,
        never_empty: bool = False,
    ) -> Iterator[Term]:
        """A loop. Values that pass from one turn to the next, and out, go in `carry`."""
        carry = [] if carry is None else carry
        state = [self.number(start), *carry]
        with self.repeat(state, None if never_empty else state[0] < stop) as again:
            carry[:] = state[1:]
            yield state[0]
            state[:] = [state[0] + step, *carry]
            again.append(state[0] < stop)
        carry[:] = state[1:]

    def vectors(
        self, count: Term, ragged: bool = True, carry: list[Term] | None = None
    ) -> Iterator[tuple[Term, Mask | None]]:
        """Each vector of `count` elements: whole ones, then, if `ragged`, a masked one."""
        whole = count & -self.lanes if ragged else count
        for start in self.range(0, whole, self.lanes, carry, never_empty=not ragged):
            yield start, None
        if ragged:
            for start in self.range(whole, count, self.lanes, carry):
                yield start, self.mask(count - start)

    def heavy_vectors(self, count: Term, ragged: bool = True) -> Iterator[tuple[Term, Mask | None]]:
        """As `vectors`, for a long body: it is written only once where masks cost nothing."""
        if ragged and self.target.has_masks:
            for start in self.range(0, count, self.lanes, never_empty=True):
                yield start, self.mask(count - start)
        else:
            yield from self.vectors(count, ragged)

    def spans(self, sizes: Sequence[Term]) -> Iterator[tuple[list[Term], Term, Term]]:
        """This task's part of a grid of units: outer indices, and a range on the last axis."""
        begin, end = self.share
        *outer, length = sizes
        for row in self.range(begin // length, (end + length - 1) // length):
            start = row * length
            low, high = (begin - start).at_least(0), (end - start).at_most(length)
            yield self.unravel(row, outer), low, high

    def unravel(self, flat: Term, sizes: Sequence[Term]) -> list[Term]:
        indices: list[Term] = []
        for size in reversed(sizes[1:]):
            indices.insert(0, flat % size)
            flat //= size
        return [flat, *indices][: len(sizes)]


def dot(indices: Sequence[Term], strides: Sequence[Term]) -> Index:
    return sum(index * stride for index, stride in zip(indices, strides))
