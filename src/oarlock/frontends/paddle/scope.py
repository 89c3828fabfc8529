"""What each Paddle variable holds at a point in the program."""

from __future__ import annotations

from dataclasses import dataclass, field

from oarlock.core.graph import constant
from oarlock.errors import ModelError
from oarlock.formats.program import Block, Program, Variable
from oarlock.frontends.common.bfloat16 import core_dtype
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.common.ranks import DynamicRanks
from oarlock.frontends.common.survey import Survey

Binding = LodValue | list[LodValue]  # a list is PIR's pack of operands
# Variables by name. None is one that nothing has written, which for a tensor array means empty.
State = dict[str, LodValue | None]


@dataclass
class Shared:
    """What all the scopes of one lowering have in common."""

    aliases: dict[str, str] = field(default_factory=dict)  # in-place result → the variable changed
    carried: dict[int, State] = field(default_factory=dict)  # what is known so far of each loop
    wanted_depths: dict[str, int] = field(default_factory=dict)  # inputs that need more LoD
    ranks: DynamicRanks = field(default_factory=DynamicRanks)
    allows_dynamic_ranks: bool = True  # if not, a dynamic axis that `squeeze` names must be 1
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
