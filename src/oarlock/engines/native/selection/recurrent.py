"""Recurrent layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.frozen import frozen
from oarlock.core.graph import Node, Value
from oarlock.core.op import Op
from oarlock.core.ops.quantize import Dequantize
from oarlock.core.ops.recurrent import Gru, Lstm, SimpleRnn
from oarlock.core.types import FLOAT32, Array, TensorType
from oarlock.engines.native.base.dtypes import BYTES
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen.records import Encoded
from oarlock.engines.native.kernels.elementwise import adjacent, packed
from oarlock.engines.native.kernels.recurrent import ByteScales, Recurrence, pack_recurrent, recur
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.launcher import Launcher, LaunchOutput, Setup, serves


@frozen
class ByteLstm(Op):
    """(gates, offsets, 8-bit weights, *the LSTM's others, each column's scale)."""

    lstm: Lstm
    zero_point: int

    def infer(self, *operands: TensorType) -> tuple[TensorType, ...]:
        gates, offsets, weights, *others, _ = operands
        return self.lstm.infer(gates, offsets, TensorType(FLOAT32, weights.dims), *others)

    def compute(self, gates: Array, offsets: Array, weights: Array, *others: Array) -> Any:
        real = (weights.astype(FLOAT32) - self.zero_point) * others[-1]
        return self.lstm.compute(gates, offsets, real, *others[:-1])

    def flops(self, operands: Sequence[TensorType], result: TensorType) -> int:
        return self.lstm.flops(operands, result)


def keep_bytes(node: Node, g: Builder) -> list[Value] | None:
    """An LSTM whose weights are dequantized, as one that reads their integers."""
    if not isinstance(node.op, Lstm):
        return None
    source = node.inputs[2].producer
    if source is None or not isinstance(op := source.op, Dequantize):
        return None
    integers, bound = (value.constant for value in source.inputs)
    if integers is None or bound is None or integers.dtype not in BYTES or not integers.size:
        return None
    if op.axis not in (None, 1) or bound.dtype != FLOAT32:
        return None
    scales = g.constant(np.broadcast_to(bound / op.levels, integers.shape[1:]), FLOAT32)
    operands = *node.inputs[:2], source.inputs[0], *node.inputs[3:], scales
    return g.emit_all(ByteLstm(node.op, op.zero_point), *operands)


@serves(SimpleRnn, Gru, Lstm)
class RecurrentLauncher(Launcher):
    takes_empty = gives_empty = True

    @classmethod
    def accepts(cls, op: Recurrence, operands: Sequence[TensorType]) -> bool:
        weights = operands[2]
        return weights.dtype == FLOAT32 and weights.constant is not None and weights.size != 0

    def __init__(self, op: Recurrence, operands: Sequence[TensorType], setup: Setup) -> None:
        weights = operands[2].constant
        assert weights is not None
        super().__init__(op, operands, setup)
        self.packed = (2,)
        self._weights = pack_recurrent(weights, len(weights), setup.target, setup.store)

    def launch(
        self, launches: Launches, result: LaunchOutput, gates: View, offsets: View, *others: View
    ) -> tuple[View, ...]:
        states = 2 if isinstance(self.op, Lstm) else 1
        given = [packed(launches, view) for view in others]
        firsts, extra = given[:states], given[states] if given[states:] else None
        gates = adjacent(launches, gates)
        weights, scaling = self._weights, self._scaling()
        return tuple(recur(launches, self.op, gates, offsets, weights, firsts, extra, scaling))

    def _scaling(self) -> Encoded | None:
        return None


@serves(ByteLstm)
class ByteLstmLauncher(RecurrentLauncher):
    @classmethod
    def accepts(cls, op: Any, operands: Sequence[TensorType]) -> bool:
        return True

    def __init__(self, op: ByteLstm, operands: Sequence[TensorType], setup: Setup) -> None:
        scales = operands[-1].constant
        assert scales is not None
        super().__init__(op.lstm, operands, setup)
        self.packed, self._zero_point = (2, len(operands) - 1), op.zero_point
        self._scales = pack_recurrent(scales[None], len(scales) // 4, setup.target, setup.store)

    def _scaling(self) -> Encoded:
        return ByteScales.encode(scales=self._scales, zero_point=self._zero_point or None)
