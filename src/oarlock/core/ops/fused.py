"""Several ops that an engine runs as one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import Array, TensorType
from oarlock.errors import OperandError


class Step(NamedTuple):
    """An op and its operands, as places in the list of all inputs, then all steps' results."""

    op: Op
    operands: tuple[int, ...]


@frozen
class Fused(Op):
    """Gives its last step's result. Every step but the first is elementwise."""

    steps: tuple[Step, ...]
    origins: tuple[str, ...]  # the Paddle op behind each step

    @property
    def name(self) -> str:
        return "+".join(step.op.name for step in self.steps)

    def types(self, operands: Sequence[TensorType]) -> list[TensorType]:
        """The types of the inputs, then of each step's result."""
        known: list[Any] = list(operands)
        for index, (op, places) in enumerate(self.steps):
            try:
                known.append(op.infer(*[known[place] for place in places]))
            except OperandError as error:
                if self.origins[index] == self.origins[0]:
                    raise
                raise OperandError(f"{self.origins[index]}, which follows it: {error}") from None
        return known

    def infer(self, *operands: TensorType) -> TensorType:
        return self.types(operands)[-1]

    def compute(self, *operands: Array) -> Array:
        known = list(operands)
        for op, places in self.steps:
            known.append(np.asarray(op.compute(*[known[place] for place in places])))
        return known[-1]

    def flops(self, operands: Sequence[TensorType], result: TensorType) -> int:
        known, first = self.types(operands), self.steps[0]
        return first.op.flops([known[place] for place in first.operands], known[len(operands)])
