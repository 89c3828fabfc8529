"""Several ops that an engine runs as one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import Array, TensorType
from oarlock.errors import OperandError


class Part(NamedTuple):
    """An op and its operands, as indices into the list of all inputs, then all parts' results."""

    op: Op
    operands: tuple[int, ...]


@frozen
class Fused(Op):
    """Gives its last part's result. Every part but the first is elementwise."""

    parts: tuple[Part, ...]
    origins: tuple[str, ...]  # the Paddle op behind each part

    @property
    def name(self) -> str:
        return "+".join(part.op.name for part in self.parts)

    def types(self, operands: Sequence[TensorType]) -> list[TensorType]:
        """The types of the inputs, then of each part's result."""
        known: list[Any] = list(operands)
        for index, (op, places) in enumerate(self.parts):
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
        for op, places in self.parts:
            known.append(np.asarray(op.compute(*[known[place] for place in places])))
        return known[-1]

    def flops(self, operands: Sequence[TensorType], result: TensorType) -> int:
        known, first = self.types(operands), self.parts[0]
        return first.op.flops([known[place] for place in first.operands], known[len(operands)])
