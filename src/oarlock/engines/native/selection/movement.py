"""Ops that only rearrange elements. Most change strides and launch nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.core.frozen import frozen
from oarlock.core.ops.bfloat16 import Widen
from oarlock.core.ops.shape import Expand, ExpectRank, Reshape, Squeeze, Tile, Transpose, Unsqueeze
from oarlock.core.ops.slicing import Concat, Pad, SetSlice, Slice, slice_span
from oarlock.core.types import BFLOAT16, FLOAT32, INT64, TensorType
from oarlock.engines.native.base.sizes import Size, Sizes, larger, peek, pin
from oarlock.engines.native.base.slots import ABSOLUTE
from oarlock.engines.native.base.views import View, matching_axes
from oarlock.engines.native.kernels.assign import assign
from oarlock.engines.native.kernels.elementwise import copy, packed, repacked
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.launcher import Launcher, LaunchOutput, contents, serves


class _MovementLauncher(Launcher):
    known = slice(1, None)
    takes_traced = takes_bfloat16 = True

    @classmethod
    def accepts(cls, op: Any, operands: Sequence[TensorType]) -> bool:
        return operands[0].dtype.itemsize <= 8


def reshaped(launches: Launches, x: View, shape: Sizes) -> View:
    if view := x.reshaped(shape):
        return view
    # Axes that merge must become neighbors. The rest keep their order, so NHWC stays NHWC.
    runs = [old for old, _ in matching_axes(x.shape, shape)]
    runs.sort(key=lambda run: min(map(x.distance, run)), reverse=True)
    moved = [axis for run in runs for axis in run]
    view = repacked(launches, x, [*(a for a in range(x.rank) if a not in moved), *moved])
    return reshaped(launches, view, shape)


def _sliced(x: View, axes: Sequence[int], bounds: Sequence[View]) -> View:
    starts, ends, steps = (contents(column).ravel().tolist() for column in bounds)
    for axis, start, end, step in zip(axes, starts, ends, steps):
        first, count = slice_span(x.shape[axis], start, end, step)
        x = x.narrowed(axis, first, count, step if count > 1 else 1)
    return x


@serves(Reshape, Squeeze, Unsqueeze, ExpectRank)
class ReshapeLauncher(_MovementLauncher):
    takes_any_rank = True

    def launch(self, launches: Launches, result: LaunchOutput, x: View, *shape: View) -> View:
        return reshaped(launches, x, result.shape)


@serves(Widen)
class WidenLauncher(_MovementLauncher):
    @classmethod
    def accepts(cls, op: Any, operands: Sequence[TensorType]) -> bool:
        return operands[0].dtype == BFLOAT16

    def launch(self, launches: Launches, result: LaunchOutput, x: View) -> View:
        return repacked(launches, x, dtype=FLOAT32)


@serves(Transpose)
class TransposeLauncher(_MovementLauncher):
    def launch(self, launches: Launches, result: LaunchOutput, x: View) -> View:
        return x.transposed(self.op.perm)


@serves(Expand)
class ExpandLauncher(_MovementLauncher):
    takes_any_rank = True

    def launch(self, launches: Launches, result: LaunchOutput, x: View, shape: View) -> View:
        return x.broadcast(result.shape)


@serves(Tile)
class TileLauncher(_MovementLauncher):
    def launch(self, launches: Launches, result: LaunchOutput, x: View, repeats: View) -> View:
        pairs = zip(contents(repeats).ravel().tolist(), x.shape)
        spread = x.restrided(
            [n for pair in pairs for n in pair], [n for stride in x.strides for n in (0, stride)]
        )
        return reshaped(launches, spread, result.shape)


@serves(Slice)
class SliceLauncher(_MovementLauncher):
    def launch(self, launches: Launches, result: LaunchOutput, x: View, *bounds: View) -> View:
        return _sliced(x, self.op.axes, bounds)


@serves(SetSlice)
class SetSliceLauncher(_MovementLauncher):
    known = slice(2, None)
    takes_empty = True

    def launch(
        self, launches: Launches, result: LaunchOutput, x: View, update: View, *bounds: View
    ) -> View:
        out = result.allocate(x.layout())
        copy(launches, x, out)
        copy(launches, update, _sliced(out, self.op.axes, bounds))
        return out


@frozen
class SetRange(SetSlice):
    """A SetSlice on one axis with step 1, whose bounds the kernel reads at run time."""

    @staticmethod
    def suits(op: SetSlice, operands: Sequence[TensorType]) -> bool:
        x, _, start, end, step = operands
        moves = start.constant is None or end.constant is None
        plain = x.dtype.itemsize <= 8 and start.dtype == end.dtype == INT64
        return moves and plain and len(op.axes) == 1 and step.ints() == (1,)


@frozen
class SetRangeInPlace(SetRange):
    """It may overwrite its first operand, which nothing will read again."""


@serves(SetRange, SetRangeInPlace)
class SetRangeLauncher(_MovementLauncher):
    known = slice(0)
    takes_empty = True
    takes_bfloat16 = False

    def pinned(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        bounds = (
            TensorType(x.dtype, (pin(x.size or 0, "the number of bounds"),), x.constant)
            for x in operands[2:]
        )
        return [*operands[:2], *bounds]

    def launch(
        self, launches: Launches, result: LaunchOutput, x: View, update: View, *bounds: View
    ) -> View:
        is_writable = isinstance(self.op, SetRangeInPlace) and x.buffer.slot != ABSOLUTE
        out = x if is_writable and x.is_packed() else repacked(launches, x)
        axis = self.op.axes[0] % x.rank
        rows = ((1,) * x.rank + update.shape)[axis - x.rank]
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        update = packed(launches, update.broadcast((*before, rows, *after)))
        assign(launches, out, update, axis, bounds[0], bounds[1])
        return out


@serves(Concat)
class ConcatLauncher(_MovementLauncher):
    known = slice(0)
    takes_empty = True

    def launch(self, launches: Launches, result: LaunchOutput, *parts: View) -> View:
        largest = max(parts, key=lambda part: peek(part.shape[self.op.axis]))
        out, start = result.allocate(largest.layout()), 0
        for part in parts:
            place = out.narrowed(self.op.axis, start, part.shape[self.op.axis])
            if (part.buffer, part.offset, part.strides) != (out.buffer, place.offset, out.strides):
                copy(launches, part, place)
            start += part.shape[self.op.axis]
        return out


@serves(Pad)
class PadLauncher(_MovementLauncher):
    known = slice(1, 2)

    @classmethod
    def accepts(cls, op: Pad, operands: Sequence[TensorType]) -> bool:
        return op.mode != "wrap" and super().accepts(op, operands)

    def launch(
        self, launches: Launches, result: LaunchOutput, x: View, pads: View, fill: View
    ) -> View:
        amounts, rank = contents(pads).ravel().tolist(), x.rank
        if all(amount >= 0 for amount in amounts):
            return self._grow(launches, x, amounts[:rank], fill, result.allocate(x.layout()))
        added = [larger(amount, 0) for amount in amounts]
        shape = tuple(
            before + size + after for size, before, after in zip(x.shape, added, added[rank:])
        )
        out = self._grow(
            launches, x, added[:rank], fill, launches.allocate(shape, x.dtype, x.layout())
        )
        for axis, size in enumerate(result.shape):
            out = out.narrowed(axis, added[axis] - amounts[axis], size)
        return out

    def _grow(
        self, launches: Launches, x: View, befores: Sequence[Size], fill: View, out: View
    ) -> View:
        done = out
        for axis, before in enumerate(befores):
            done = done.narrowed(axis, before, x.shape[axis])
        copy(launches, x, done)
        for axis, before in enumerate(befores):
            size, after = x.shape[axis], out.shape[axis] - x.shape[axis] - before
            if self.op.mode == "constant":
                sources = [fill.restrided((), ())] * 2
            elif self.op.mode == "edge":
                sources = [done.narrowed(axis, edge, 1) for edge in (0, size - 1)]
            else:
                sources = [
                    done.narrowed(axis, before, before, -1),
                    done.narrowed(axis, size - 2, after, -1),
                ]
            copy(launches, sources[0], done.narrowed(axis, -before, before))
            copy(launches, sources[1], done.narrowed(axis, size, after))
            done = done.narrowed(axis, -before, out.shape[axis])
        return out
