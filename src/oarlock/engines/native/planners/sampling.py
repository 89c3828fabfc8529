"""Pooling, resizing and sampling in one or two dimensions. The core ops supply the geometry."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from oarlock.core.ops.pool import AdaptivePool, Pool, Pooling
from oarlock.core.ops.resize import Resize
from oarlock.core.ops.sampling import GridSample
from oarlock.core.types import FLOAT32, INT64, TensorType
from oarlock.engines.native.kernels.depthwise import Sliding, slide
from oarlock.engines.native.kernels.elementwise import elementwise, repacked
from oarlock.engines.native.kernels.grid_sample import grid_sample
from oarlock.engines.native.kernels.sampling import pool, resize
from oarlock.engines.native.kernels.sink import Sink
from oarlock.engines.native.plan.launches import Launches
from oarlock.engines.native.plan.views import Constant, Table, View, channels_last
from oarlock.engines.native.planners.base import Planner, Result, as_image, contents, plans

_ONE_ROW = View.of(np.array([0, 1, 1], INT64))


@lru_cache(maxsize=512)
def _windows(op: Pooling, axis: int, size: int) -> Constant:
    return Constant(np.stack(op.windows(axis, size), axis=1).astype(INT64, order="C"))


@lru_cache(maxsize=512)
def _factors(op: Pooling, axis: int, size: int) -> Constant:
    return Constant(1 / op.windows(axis, size).divisors.astype(FLOAT32))


@lru_cache(maxsize=1024)
def _taps(op: Resize, part: int, size: int, count: int, scale: float | None) -> Constant:
    """The indices, which are part 0, or the weights."""
    return Constant(op.taps(size, count, scale)[part].astype((INT64, FLOAT32)[part], order="C"))


def _table(make: Callable[..., Constant], *arguments: Any) -> View:
    table = Table(make, *arguments)
    return View(table, table.array.dtype, (), ())


class _SamplingPlanner(Planner):
    fuses = True

    @classmethod
    def accepts(cls, op: Pooling | Resize, operands: Sequence[TensorType]) -> bool:
        return operands[0].dtype == FLOAT32 and operands[0].rank in (3, 4)


def _images(
    p: Launches, result: Result, x: View, is_planar: bool = False
) -> tuple[View, View, Sink]:
    order = channels_last(len(x.shape))
    if is_planar:
        out = result.allocate()
        sink = Sink.into(out.transposed(order))
    else:
        out, sink = result.sink(order)
    if len(x.shape) == 3:
        x, sink = x.unsqueezed(2), sink.each(lambda view: view.unsqueezed(1))
    return out, as_image(p, x), sink


def _planes(image: View) -> View:
    """Channels take the place of x, and x that of the channels."""
    return image.transposed((0, 1, 3, 2))


@plans(Pool, AdaptivePool)
class PoolPlanner(_SamplingPlanner):
    def plan(self, p: Launches, result: Result, x: View) -> View:
        op, axes = self.op, list(enumerate(x.shape[2:]))
        out, image, sink = _images(p, result, x)
        if isinstance(op, Pool) and (how := Sliding(op.kind, op.window, op.strides)).fits():
            tables = [_table(_factors, op, *axis) for axis in axes if op.kind == "avg"]
            slide(p, how, image, tables, sink, *(op.padding(*axis)[0] for axis in axes))
        else:
            tables = [_table(_windows, op, *axis) for axis in axes]
            pool(p, op.kind, image, [_ONE_ROW, *tables][-2:], sink)
        return out


@plans(Resize)
class ResizePlanner(_SamplingPlanner):
    known = slice(1, None)

    def plan(self, p: Launches, result: Result, x: View, target: View) -> View:
        taps = {"nearest": 1, "linear": 2, "cubic": 4}[self.op.mode]
        # With few channels, whole vectors only come from running along x.
        is_planar = taps > 1 and result.is_plain and x.shape[1] <= p.target.lanes // 2
        out, image, sink = _images(p, result, x, is_planar)
        if x.shape == result.shape:
            elementwise(p, sink.fed_by(image))
            return out
        scales = [None, None]
        if target.dtype.kind == "f":
            scales = [None, *contents(target).ravel().tolist()][-2:]
        axes = zip(image.shape[1:3], sink.out.shape[1:3], scales)
        down, across = ([_table(_taps, self.op, part, *axis) for part in (0, 1)] for axis in axes)
        if taps == 1:
            resize(p, 1, image, down, across, sink)
            return out
        wide = p.allocate((*image.shape[:2], *sink.out.shape[2:]))
        resize(p, taps, image, [], across, Sink.into(wide))
        if is_planar:
            wide, sink = _planes(repacked(p, wide, (0, 3, 1, 2))), sink.each(_planes)
        resize(p, taps, wide, down, [], sink)
        return out


@plans(GridSample)
class GridSamplePlanner(Planner):
    fuses = True

    @classmethod
    def accepts(cls, op: GridSample, operands: Sequence[TensorType]) -> bool:
        is_plain = op.mode == "linear" and op.padding != "reflection"
        return is_plain and operands[0].rank == 4 and super().accepts(op, operands)

    def plan(self, p: Launches, result: Result, x: View, grid: View) -> View:
        out, image, sink = _images(p, result, x)
        grid_sample(p, self.op, image, grid, sink)
        return out
