"""What each Paddle variable holds at a point in the program."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from oarlock.core.graph import Value, constant
from oarlock.core.types import Shape
from oarlock.errors import ModelError
from oarlock.formats.program import Block, Program, Variable
from oarlock.frontends.common.bfloat16 import core_dtype
from oarlock.frontends.common.survey import Survey


class LodValue(NamedTuple):
    """A value with its LoD: one int64 tensor of offsets for each level, outermost first.

    A level with no elements is one that the tensor lacks in this run. In a tensor array, the value
    and each level are lists.
    """

    value: Value
    lod: tuple[Value, ...] = ()
    origin: str = ""  # the model input whose LoD this shares, even if the file declares none
    written: Value | None = None  # a 0-D bool, if only some paths through the program write it


Binding = LodValue | list[LodValue]  # a list is PIR's pack of operands
# Variables by name. None is one that nothing has written, which for a tensor array means empty.
State = dict[str, LodValue | None]


class OpenRank(NamedTuple):
    """What is known of a tensor that has one of a few ranks."""

    shapes: dict[int, Shape]  # by rank
    lowest: Callable[[], Value] | None  # builds it anew, and more cheaply, at its lowest rank


@dataclass
class Shared:
    """What all the scopes of one lowering have in common."""

    aliases: dict[str, str] = field(default_factory=dict)  # in-place result → the variable changed
    carried: dict[int, State] = field(default_factory=dict)  # what is known so far of each loop
    wanted_depths: dict[str, int] = field(default_factory=dict)  # inputs that need more LoD
    open_ranks: dict[Value, OpenRank] = field(default_factory=dict)
    opens_ranks: bool = True  # or else a free axis that `squeeze` names must have size 1
    lowered_ops: int = 0
    survey: Survey | None = None


class Scope:
    """One block's view of the names. Writes stay here; a region op carries them outward."""

    def __init__(self, program: Program, block: Block, parent: Scope | None = None) -> None:
        self.program = program
        self.block = block
        self.parent = parent
        self.shared: Shared = parent.shared if parent else Shared()
        self.bindings: dict[str, Binding | None] = {}
        self.reads: set[str] = set()  # every name asked of this scope

    def child(self, block: Block) -> Scope:
        return Scope(self.program, block, self)

    def declaration(self, name: str) -> Variable | None:
        found = self.block.variables.get(name)
        return found if found or not self.parent else self.parent.declaration(name)

    def read(self, name: str) -> Binding | None:
        name = self.shared.aliases.get(name, name)
        self.reads.add(name)
        if name in self.bindings:
            return self.bindings[name]
        if self.parent:
            return self.parent.read(name)
        if name in self.program.weights:
            stored = self.program.weights[name]
            widened = stored.astype(core_dtype(stored.dtype), copy=False)
            self.bindings[name] = LodValue(constant(widened, name))
        return self.bindings.get(name)

    def variable(self, name: str) -> LodValue | None:
        """As `read`, where a pack of operands has no place."""
        binding = self.read(name)
        if isinstance(binding, list):
            raise ModelError(f"expected one tensor in {name}, got a list of {len(binding)}")
        return binding

    def write(self, name: str, binding: Binding | None) -> None:
        if isinstance(binding, LodValue) and not binding.value.name:
            binding.value.name = name
        self.bindings[self.shared.aliases.get(name, name)] = binding

    def update(self, state: State) -> None:
        for name, tensor in state.items():
            self.write(name, tensor)

    def outer_writes(self) -> State:
        """What this block has written to the variables of the blocks around it."""
        return {name: self.variable(name) for name in self.bindings if not self._is_local(name)}

    def _is_local(self, name: str) -> bool:
        declared = self.block.variables.get(name)
        if declared is None or declared.persistable:
            return False
        # Lite runs every block in one scope, so nothing is ever shadowed.
        is_lite = self.program.dialect == "lite"
        return not (is_lite and self.parent and self.parent.declaration(name))
