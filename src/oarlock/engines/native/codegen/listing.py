"""The IR text of one LLVM function, as it is being written."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import TypeVar

from oarlock.engines.native.base.target import InstructionSet

T = TypeVar("T")


class IrListing:
    def __init__(self, isa: InstructionSet) -> None:
        self.isa = isa
        self.lanes = isa.vectors.lanes
        self.lines: list[str] = []
        self.block = "entry"  # the label of the block that lines now go to
        self._allocations: list[str] = []
        self.parameters: list[str] = []
        self.result = "void"  # the type that it returns
        self.declarations: dict[str, str] = {}
        self._count = 0

    def function(self, name: str, linkage: str = "", attributes: str = "") -> str:
        width = 32 * self.lanes
        hints = f'"min-legal-vector-width"="{width}" "prefer-vector-width"="{width}" {attributes}'
        head = f"define {linkage} {self.result} @{name}({', '.join(self.parameters)}) nounwind"
        end = ["ret void"] if self.result == "void" else []
        body = "\n".join((*self._allocations, *self.lines, *end))
        return f"{head} {hints} {{\nentry:\n{body}\n}}"

    def module(self, name: str) -> str:
        """A module of this function alone, for the JIT."""
        # A call into the C library needs a writable table, which the memory manager makes room for
        # only beside other writable data. Without SSE4.1, rounding is such a call.
        room = f"@{name}_room = global i64 1"
        return "\n".join((room, *self.declarations.values(), self.function(name)))

    def label(self) -> str:
        self._count += 1
        return f"t{self._count}"

    def emit(self, instruction: str) -> None:
        self.lines.append(instruction)

    def assign(self, instruction: str) -> str:
        """Emits an instruction that has a result, and returns the result's name."""
        name = f"%{self.label()}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def declare(self, function: str, result: str, parameters: Sequence[str]) -> None:
        self.declarations[function] = f"declare {result} @{function}({', '.join(parameters)})"

    def allocate(self, element: str, count: int) -> str:
        name = f"%{self.label()}"
        self._allocations.append(f"{name} = alloca {element}, i32 {count}, align 64")
        return name

    def interleaved(self, writers: Iterable[Callable[[], T]]) -> list[T]:
        """Emit their instructions interleaved. None may branch, or use another's results."""
        before, results, parts = self.lines, [], []
        for write in writers:
            self.lines = []
            results.append(write())
            parts.append(self.lines)
        # They end together, since it is their first lines that may differ in number.
        rounds = zip_longest(*map(reversed, parts))
        before += [line for lines in reversed(list(rounds)) for line in lines if line]
        self.lines = before
        return results

    def start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    def jump(self, label: str) -> None:
        self.emit(f"br label %{label}")
