"""Ops that work along an axis."""

from __future__ import annotations

import math
from collections.abc import Sequence

from oarlock.core.ops.reduction import ArgReduce, LayerNorm, Reduce, Softmax
from oarlock.core.types import BOOL, FLOAT32, INT32, INT64, TensorType
from oarlock.engines.native.kernels import rows
from oarlock.engines.native.kernels.elementwise import adjacent, elementwise, packed
from oarlock.engines.native.kernels.sink import Sink
from oarlock.engines.native.plan.launches import Launches
from oarlock.engines.native.plan.views import View, inverse
from oarlock.engines.native.planners.base import Planner, Result, plans


def _ending_with(x: View, axis: int) -> list[int]:
    axis %= len(x.shape)
    return [*(other for other in x.order() if other != axis), axis]


@plans(Softmax)
class SoftmaxPlanner(Planner):
    def plan(self, p: Launches, result: Result, x: View) -> View:
        order = _ending_with(x, self.op.axis)
        out = result.allocate(order)
        rows.softmax(p, adjacent(p, x.transposed(order)), out.transposed(order), self.op.log)
        return out


@plans(LayerNorm)
class LayerNormPlanner(Planner):
    fuses = True

    def plan(self, p: Launches, result: Result, x: View) -> View:
        axis = self.op.axis % len(x.shape)
        out, sink = result.sink(range(len(x.shape)))
        if axis == len(x.shape) - 1:
            rows.layer_norm(p, adjacent(p, x), sink, self.op.epsilon)
            return out
        x = packed(p, x)
        flat = (*x.shape[:axis], math.prod(x.shape[axis:]))
        normal = p.allocate(flat)
        rows.layer_norm(p, x.restrided(flat, normal.strides), Sink.into(normal), self.op.epsilon)
        elementwise(p, sink.fed_by(normal.restrided(x.shape, x.strides)))
        return out


@plans(ArgReduce)
class ArgReducePlanner(Planner):
    def plan(self, p: Launches, result: Result, x: View) -> View:
        order = _ending_with(x, self.op.axis)
        along = adjacent(p, x.transposed(order))
        out = p.allocate((*along.shape[:-1], 1), (), INT64)
        rows.arg_reduce(p, self.op.kind, along, out)
        return _shaped(out.transposed(inverse(order)), result)


@plans(Reduce)
class ReducePlanner(Planner):
    """One axis at a time, so that the first pass can join the strips that produce its input."""

    @classmethod
    def accepts(cls, op: Reduce, operands: Sequence[TensorType]) -> bool:
        return op.kind in rows.REDUCTIONS and operands[0].dtype in (FLOAT32, INT32, INT64, BOOL)

    def plan(self, p: Launches, result: Result, x: View) -> View:
        reduced = [axis % len(x.shape) for axis in self.op.axes]
        for axis in reversed(x.order()):
            if axis in reduced and x.shape[axis] != 1:
                x = self._reduce(p, x, axis)
        return _shaped(x, result)

    def _reduce(self, p: Launches, x: View, axis: int) -> View:
        *outer, _ = order = _ending_with(x, axis)
        inner = next((a for a in outer if x.strides[a] == 1 and x.shape[a] != 1), None)
        if inner is None:
            along = adjacent(p, x.transposed(order))
            out = p.allocate((*along.shape[:-1], 1), (), x.dtype)
            rows.reduce_last(p, self.op.kind, along, out)
            return out.transposed(inverse(order))
        order = [*(other for other in outer if other != inner), axis, inner]
        across = x.transposed(order)
        out = p.allocate((*across.shape[:-2], across.shape[-1]), (), x.dtype)
        rows.reduce_across(p, self.op.kind, across, out)
        return out.unsqueezed(len(order) - 2).transposed(inverse(order))


def _shaped(view: View, result: Result) -> View:
    """The view less the axes of size 1 that the op drops."""
    shaped = view if len(view.shape) == len(result.shape) else view.reshaped(result.shape)
    assert shaped is not None
    return shaped
