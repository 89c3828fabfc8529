"""Ops that work along an axis."""

from __future__ import annotations

import math
from collections.abc import Sequence

from oarlock.core.ops.reduction import ArgReduce, LayerNorm, Reduce, Softmax
from oarlock.core.types import BOOL, FLOAT32, INT32, INT64, TensorType
from oarlock.engines.native.codegen.target import Target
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
    def __init__(self, op: ArgReduce, operands: Sequence[TensorType], target: Target) -> None:
        super().__init__(op, operands, target)
        self._length = operands[0].shape[op.axis]

    def plan(self, p: Launches, result: Result, x: View) -> View:
        return _shaped(_reduce(p, f"arg {self.op.kind}", x, self.op.axis, self._length), result)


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
                x = _reduce(p, self.op.kind, x, axis)
        return _shaped(x, result)


def _reduce(p: Launches, kind: str, x: View, axis: int, fixed_length: int | None = None) -> View:
    """Vectors run along whichever axis is adjacent in memory. The reduced axis stays, at size 1."""
    *outer, axis = order = _ending_with(x, axis)
    dtype = INT64 if kind.startswith("arg ") else x.dtype
    inner = next((a for a in outer if x.strides[a] == 1 and x.shape[a] != 1), None)
    if inner is None:
        along = adjacent(p, x.transposed(order))
        out = p.allocate((*along.shape[:-1], 1), (), dtype)
        rows.reduce_last(p, kind, along, out, fixed_length)
        return out.transposed(inverse(order))
    order = [*(other for other in outer if other != inner), axis, inner]
    across = x.transposed(order)
    out = p.allocate((*across.shape[:-2], across.shape[-1]), (), dtype)
    rows.reduce_across(p, kind, across, out)
    return out.unsqueezed(len(order) - 2).transposed(inverse(order))


def _shaped(view: View, result: Result) -> View:
    """The view less the axes of size 1 that the op drops."""
    shaped = view if len(view.shape) == len(result.shape) else view.reshaped(result.shape)
    assert shaped is not None
    return shaped
