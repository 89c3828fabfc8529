"""What lowering learns about each op of a program, for writers and for `inspect`."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from oarlock.core.graph import Node
from oarlock.core.types import TensorType, join
from oarlock.formats.program import Operation

# By variable. Only PIR's packs of operands have more than one type.
Types = dict[str, list[TensorType]]


@dataclass
class Seen:
    """The inferred types of one op's operands and results."""

    operands: Types = field(default_factory=dict)
    results: Types = field(default_factory=dict)
    decisive: set[str] = field(default_factory=set)  # attributes read, and not at their default


@dataclass(frozen=True)
class Expansion:
    """The core nodes that one top-level op was lowered to."""

    results: dict[str, TensorType]
    nodes: list[Node]


class Survey:
    def __init__(self) -> None:
        self.expansions: list[Expansion] = []
        self._seen: dict[int, Seen] = {}

    def of(self, operation: Operation) -> Seen | None:
        """None if the op can never run."""
        return self._seen.get(id(operation))

    def add(self, operation: Operation, seen: Seen) -> None:
        """Merge in one lowering of the op. An op in a loop is lowered several times."""
        earlier = self._seen.setdefault(id(operation), Seen())
        earlier.decisive |= seen.decisive
        for known, types in ((earlier.operands, seen.operands), (earlier.results, seen.results)):
            for name, given in types.items():
                known[name] = list(map(covering, known.get(name, given), given))


def covering(a: TensorType, b: TensorType) -> TensorType:
    """As `join`, but an equal constant stays known. A dtype may differ in a first iteration."""
    if a is b:
        return a
    if (a.dtype, a.is_list) != (b.dtype, b.is_list):
        return TensorType(b.dtype, None, is_list=b.is_list)
    if a.constant is None or b.constant is None or not np.array_equal(a.constant, b.constant):
        return join(a, b)
    return a
