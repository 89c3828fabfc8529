"""Recurrent layers."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.ops.recurrent import Gru, Lstm, SimpleRnn
from oarlock.core.types import FLOAT32, TensorType
from oarlock.engines.native.base.views import View
from oarlock.engines.native.kernels.elementwise import adjacent, packed
from oarlock.engines.native.kernels.recurrent import Recurrence, pack_recurrent, recur
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.launcher import Launcher, LaunchOutput, Setup, serves


@serves(SimpleRnn, Gru, Lstm)
class RecurrentLauncher(Launcher):
    takes_empty = gives_empty = True

    @classmethod
    def accepts(cls, op: Recurrence, operands: Sequence[TensorType]) -> bool:
        weights = operands[2]
        return weights.dtype == FLOAT32 and weights.constant is not None and weights.size != 0

    def __init__(self, op: Recurrence, operands: Sequence[TensorType], setup: Setup) -> None:
        assert operands[2].constant is not None
        super().__init__(op, operands, setup)
        self.packed = (2,)
        self._weights = pack_recurrent(operands[2].constant, setup.target, setup.store)

    def launch(
        self, launches: Launches, result: LaunchOutput, gates: View, offsets: View, *others: View
    ) -> tuple[View, ...]:
        states = 2 if isinstance(self.op, Lstm) else 1
        given = [packed(launches, view) for view in others]
        firsts, extra = given[:states], given[states] if given[states:] else None
        gates = adjacent(launches, gates)
        return tuple(recur(launches, self.op, gates, offsets, self._weights, firsts, extra))
