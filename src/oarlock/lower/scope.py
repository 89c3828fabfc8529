"""What each Paddle variable holds at a point in the program."""

from __future__ import annotations

from typing import NamedTuple

from oarlock.core.graph import Value, constant
from oarlock.formats.program import Block, Program, Variable


class Tensor(NamedTuple):
    """A value with its LoD: one int64 tensor of offsets for each level, outermost first."""

    value: Value
    lod: tuple[Value, ...] = ()
    origin: str = ""  # the model input whose LoD this shares, even if the file declares none


Binding = Tensor | list[Tensor]  # a list is PIR's pack of operands


class Scope:
    """One block's view of the names. Writes stay here; a region op carries them outward."""

    def __init__(self, program: Program, block: Block, parent: Scope | None = None) -> None:
        self.program = program
        self.block = block
        self.parent = parent
        self.bindings: dict[str, Binding] = {}

    def declaration(self, name: str) -> Variable | None:
        found = self.block.variables.get(name)
        return found if found or not self.parent else self.parent.declaration(name)

    def read(self, name: str) -> Binding | None:
        if name in self.bindings:
            return self.bindings[name]
        if self.parent:
            return self.parent.read(name)
        if name in self.program.weights:
            self.bindings[name] = Tensor(constant(self.program.weights[name], name))
        return self.bindings.get(name)

    def write(self, name: str, binding: Binding) -> None:
        if isinstance(binding, Tensor) and not binding.value.name:
            binding.value.name = name
        self.bindings[name] = binding
