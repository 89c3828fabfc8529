"""Recurrent layers."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.ops.recurrent import Gru, Lstm, SimpleRnn
from oarlock.core.types import FLOAT32, TensorType
from oarlock.engines.native.codegen.target import Target
from oarlock.engines.native.kernels.elementwise import adjacent, packed
from oarlock.engines.native.kernels.recurrent import Layer, pack_weights, recur
from oarlock.engines.native.plan.launches import Launches
from oarlock.engines.native.plan.views import View
from oarlock.engines.native.planners.base import Planner, Result, contents, plans


@plans(SimpleRnn, Gru, Lstm)
class RecurrentPlanner(Planner):
    known = slice(1, 2)
    takes_empty = True

    @classmethod
    def accepts(cls, op: Layer, operands: Sequence[TensorType]) -> bool:
        weights = operands[2]
        return weights.dtype == FLOAT32 and weights.constant is not None and weights.size != 0

    def __init__(self, op: Layer, operands: Sequence[TensorType], target: Target) -> None:
        assert operands[2].constant is not None
        self.op, self.packed = op, (2,)
        self._weights = pack_weights(target, operands[2].constant)

    def plan(
        self, p: Launches, result: Result, gates: View, offsets: View, *others: View
    ) -> tuple[View, ...]:
        states = 2 if isinstance(self.op, Lstm) else 1
        given = [packed(p, view) for view in others]
        layer = self.op, adjacent(p, gates), contents(offsets), self._weights
        return tuple(recur(p, *layer, given[:states], given[states:]))
