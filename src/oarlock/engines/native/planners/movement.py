"""Ops that only rearrange elements. Most change strides and launch nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oarlock.core.frozen import frozen
from oarlock.core.ops.indexing import Gather
from oarlock.core.ops.shape import (
    Expand,
    ExpectRank,
    Reshape,
    Squeeze,
    Tile,
    Transpose,
    Unsqueeze,
)
from oarlock.core.ops.slicing import Concat, Pad, SetSlice, Slice
from oarlock.core.types import INT32, INT64, TensorType
from oarlock.engines.native.kernels.assign import assign
from oarlock.engines.native.kernels.elementwise import copy, packed, repacked
from oarlock.engines.native.kernels.gather import gather
from oarlock.engines.native.plan.launches import Launches
from oarlock.engines.native.plan.sizes import larger
from oarlock.engines.native.plan.views import Sizes, View, matching_axes
from oarlock.engines.native.planners.base import Planner, Result, contents, plans


class _MovementPlanner(Planner):
    known = slice(1, None)

    @classmethod
    def accepts(cls, op: Any, operands: Sequence[TensorType]) -> bool:
        return operands[0].dtype.itemsize <= 8


def reshaped(p: Launches, x: View, shape: Sizes) -> View:
    if view := x.reshaped(shape):
        return view
    # Axes that merge must become neighbours. The rest keep their order, so channels stay last.
    runs = [old for old, _ in matching_axes(x.shape, shape)]
    runs.sort(key=lambda run: -min(abs(x.strides[axis]) for axis in run))
    moved = [axis for run in runs for axis in run]
    view = repacked(p, x, [*(a for a in range(len(x.shape)) if a not in moved), *moved])
    return reshaped(p, view, shape)


def _sliced(x: View, axes: Sequence[int], bounds: Sequence[View]) -> View:
    for axis, *bound in zip(axes, *(contents(column).ravel().tolist() for column in bounds)):
        taken = range(x.shape[axis])[slice(*bound)]
        x = x.narrowed(axis, taken.start, len(taken), taken.step if len(taken) > 1 else 1)
    return x


@plans(Reshape, Squeeze, Unsqueeze, ExpectRank)
class ReshapePlanner(_MovementPlanner):
    def plan(self, p: Launches, result: Result, x: View, *shape: View) -> View:
        return reshaped(p, x, result.shape)


@plans(Transpose)
class TransposePlanner(_MovementPlanner):
    def plan(self, p: Launches, result: Result, x: View) -> View:
        return x.transposed(self.op.perm)


@plans(Expand)
class ExpandPlanner(_MovementPlanner):
    def plan(self, p: Launches, result: Result, x: View, shape: View) -> View:
        return x.broadcast(result.shape)


@plans(Tile)
class TilePlanner(_MovementPlanner):
    def plan(self, p: Launches, result: Result, x: View, repeats: View) -> View:
        pairs = zip(contents(repeats).ravel().tolist(), x.shape)
        spread = x.restrided(
            [n for pair in pairs for n in pair], [n for stride in x.strides for n in (0, stride)]
        )
        return reshaped(p, spread, result.shape)


@plans(Slice)
class SlicePlanner(_MovementPlanner):
    def plan(self, p: Launches, result: Result, x: View, *bounds: View) -> View:
        return _sliced(x, self.op.axes, bounds)


@plans(SetSlice)
class SetSlicePlanner(_MovementPlanner):
    known = slice(2, None)
    takes_empty = True

    def plan(self, p: Launches, result: Result, x: View, update: View, *bounds: View) -> View:
        out = result.allocate(x.layout())
        copy(p, x, out)
        copy(p, update, _sliced(out, self.op.axes, bounds))
        return out


@frozen
class SetRange(SetSlice):
    """A SetSlice on one axis with step 1, whose bounds a plan need not know."""

    @staticmethod
    def suits(op: SetSlice, operands: Sequence[TensorType]) -> bool:
        x, _, start, end, step = operands
        moves = start.constant is None or end.constant is None
        plain = x.dtype.itemsize <= 8 and start.dtype == end.dtype == INT64
        return moves and plain and len(op.axes) == 1 and step.ints() == (1,)


@plans(SetRange)
class SetRangePlanner(_MovementPlanner):
    known = slice(0)
    takes_empty = True

    def plan(self, p: Launches, result: Result, x: View, update: View, *bounds: View) -> View:
        out, axis = repacked(p, x), self.op.axes[0] % len(x.shape)
        rows = ((1,) * len(x.shape) + update.shape)[axis - len(x.shape)]
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        update = packed(p, update.broadcast((*before, rows, *after)))
        assign(p, out, update, axis, bounds[0], bounds[1])
        return out


@plans(Concat)
class ConcatPlanner(_MovementPlanner):
    known = slice(0)
    takes_empty = True

    def plan(self, p: Launches, result: Result, *parts: View) -> View:
        largest = max(parts, key=lambda part: part.shape[self.op.axis])
        out, start = result.allocate(largest.layout()), 0
        for part in parts:
            place = out.narrowed(self.op.axis, start, part.shape[self.op.axis])
            if (part.buffer, part.offset, part.strides) != (out.buffer, place.offset, out.strides):
                copy(p, part, place)
            start += part.shape[self.op.axis]
        return out


@plans(Pad)
class PadPlanner(_MovementPlanner):
    @classmethod
    def accepts(cls, op: Pad, operands: Sequence[TensorType]) -> bool:
        return op.mode != "wrap" and super().accepts(op, operands)

    def plan(self, p: Launches, result: Result, x: View, pads: View, fill: View) -> View:
        amounts, rank = contents(pads).ravel().tolist(), len(x.shape)
        if all(amount >= 0 for amount in amounts):
            return self._grow(p, x, amounts[:rank], fill, result.allocate(x.layout()))
        added = [larger(amount, 0) for amount in amounts]
        shape = tuple(map(sum, zip(x.shape, added, added[rank:])))
        out = self._grow(p, x, added[:rank], fill, p.allocate(shape, x.layout(), x.dtype))
        for axis, size in enumerate(result.shape):
            out = out.narrowed(axis, added[axis] - amounts[axis], size)
        return out

    def _grow(self, p: Launches, x: View, befores: Sequence[int], fill: View, out: View) -> View:
        done, fill = out, View.of(contents(fill).astype(x.dtype))
        for axis, before in enumerate(befores):
            done = done.narrowed(axis, before, x.shape[axis])
        copy(p, x, done)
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
            copy(p, sources[0], done.narrowed(axis, -before, before))
            copy(p, sources[1], done.narrowed(axis, size, after))
            done = done.narrowed(axis, -before, out.shape[axis])
        return out


@plans(Gather)
class GatherPlanner(_MovementPlanner):
    known = slice(0)

    @classmethod
    def accepts(cls, op: Gather, operands: Sequence[TensorType]) -> bool:
        return operands[1].dtype in (INT32, INT64) and super().accepts(op, operands)

    def plan(self, p: Launches, result: Result, x: View, indices: View) -> View:
        axis = self.op.axis % len(x.shape)
        outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
        x = reshaped(p, x, (outer, x.shape[axis], inner))
        if x.strides[2] != 1 and inner != 1:
            x = repacked(p, x)
        out = p.allocate((outer, indices.size, inner), (), x.dtype)
        gather(p, x, reshaped(p, indices, (indices.size,)), out, self.op.wraps)
        return reshaped(p, out, result.shape)
