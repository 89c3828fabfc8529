"""Ranges, running sums and ops on packed sequences.

A plan needs each result's size. Where that depends on data, `split_sized` computes it first, as an
operand that the next segment reads.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.frozen import frozen
from oarlock.core.graph import Node, Value
from oarlock.core.op import Op
from oarlock.core.ops.arange import Range, accumulated, range_count
from oarlock.core.ops.reduction import CumSum
from oarlock.core.ops.segments import SegmentIds, count_sequences
from oarlock.core.ops.viterbi import Viterbi
from oarlock.core.types import INT64, Array, TensorType
from oarlock.engines.native.base.sizes import product
from oarlock.engines.native.base.views import View
from oarlock.engines.native.kernels.elementwise import adjacent
from oarlock.engines.native.kernels.offsets import segment_ids
from oarlock.engines.native.kernels.progression import SUMMABLE, cum_sum, progression, range_length
from oarlock.engines.native.kernels.viterbi import viterbi
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.launcher import Launcher, LaunchOutput, serves
from oarlock.engines.native.selection.movement import reshaped
from oarlock.errors import OperandError


@frozen
class RangeLength(Op):
    """(start, end, step) → the number of elements of their `Range`."""

    def infer(self, *bounds: TensorType) -> TensorType:
        return TensorType(INT64, ())

    def compute(self, start: Array, end: Array, step: Array) -> Array:
        return np.array(min(range_count(start, end, step), 2**62), INT64)


@frozen
class SizedRange(Op):
    """(start, step, length) → the `Range`."""

    @property
    def name(self) -> str:
        return "range"

    def infer(self, start: TensorType, step: TensorType, length: TensorType) -> TensorType:
        return TensorType(start.dtype, length.ints())

    def compute(self, start: Array, step: Array, length: Array) -> Array:
        return accumulated(start, step, length.item())


@frozen
class SizedSegmentIds(Op):
    """(offsets, the last of them) → their `SegmentIds`."""

    @property
    def name(self) -> str:
        return "segment_ids"

    def infer(self, offsets: TensorType, rows: TensorType) -> TensorType:
        count_sequences(offsets)
        (count,) = rows.ints() or (None,)
        if count is not None and count < 0:
            raise OperandError(f"offsets start at 0 and never decrease, but these end at {count}")
        return TensorType(INT64, (count,))

    def compute(self, offsets: Array, rows: Array) -> Array:
        return SegmentIds().compute(offsets)


def split_sized(node: Node, g: Builder) -> Value | None:
    if type(node.op) is Range and node.output.dtype in SUMMABLE:
        start, _, step = node.inputs
        return g.emit(SizedRange(), start, step, g.emit(RangeLength(), *node.inputs))
    if type(node.op) is SegmentIds:
        (offsets,) = node.inputs
        return g.emit(SizedSegmentIds(), offsets, g.gather(offsets, g.constant(-1, INT64)))
    return None


class _SummingLauncher(Launcher):
    @classmethod
    def accepts(cls, op: Any, operands: Sequence[TensorType]) -> bool:
        return operands[0].dtype in SUMMABLE


@serves(RangeLength)
class RangeLengthLauncher(_SummingLauncher):
    def launch(self, launches: Launches, result: LaunchOutput, *bounds: View) -> View:
        out = launches.allocate((), INT64)
        range_length(launches, list(bounds), out)
        return out


@serves(SizedRange)
class RangeLauncher(_SummingLauncher):
    known = slice(2, None)
    takes_traced = True

    def launch(
        self, launches: Launches, result: LaunchOutput, start: View, step: View, length: View
    ) -> View:
        out = result.allocate()
        progression(launches, start, step, out)
        return out


@serves(CumSum)
class CumSumLauncher(_SummingLauncher):
    def launch(self, launches: Launches, result: LaunchOutput, x: View) -> View:
        axis = self.op.axis % x.rank
        shape = product(x.shape[:axis]), x.shape[axis], product(x.shape[axis + 1 :])
        out = launches.allocate(shape, x.dtype)
        cum_sum(launches, reshaped(launches, x, shape), out)
        return reshaped(launches, out, x.shape)


@serves(SizedSegmentIds)
class SegmentIdsLauncher(_SummingLauncher):
    known = slice(1, None)
    takes_traced = gives_empty = True

    def launch(self, launches: Launches, result: LaunchOutput, offsets: View, rows: View) -> View:
        out = launches.allocate(result.shape, INT64)
        segment_ids(launches, offsets, out)
        return out


@serves(Viterbi)
class ViterbiLauncher(Launcher):
    takes_empty = gives_empty = True

    def launch(
        self, launches: Launches, result: LaunchOutput, x: View, offsets: View, *weights: View
    ) -> tuple[View, ...]:
        emissions, transitions, start, stop = (adjacent(launches, each) for each in (x, *weights))
        return viterbi(launches, emissions, offsets, transitions, start, stop)
