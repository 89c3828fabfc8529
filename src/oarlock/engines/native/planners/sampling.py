"""Pooling and resizing in one or two dimensions. The core ops supply the geometry."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from oarlock.core.ops.pool import AdaptivePool, Pool, Pooling
from oarlock.core.ops.resize import Resize
from oarlock.core.types import FLOAT32, INT64, TensorType
from oarlock.engines.native.kernels.elementwise import elementwise
from oarlock.engines.native.kernels.sampling import pool, resize
from oarlock.engines.native.kernels.sink import Sink
from oarlock.engines.native.plan.launches import Launches
from oarlock.engines.native.plan.views import Constant, Table, View, channels_last
from oarlock.engines.native.planners.base import Planner, Result, as_image, contents, plans

_ONE_ROW = View.of(np.array([0, 1, 1], INT64))


@lru_cache(maxsize=512)
def _windows(op: Pooling, axis: int, size: int) -> Constant:
    return Constant(np.stack(op.windows(axis, size), axis=1).astype(INT64, order="C"))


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


def _images(p: Launches, result: Result, x: View) -> tuple[View, View, Sink]:
    out, sink = result.sink(channels_last(len(x.shape)))
    if len(x.shape) == 3:
        x, sink = x.unsqueezed(2), sink.each(lambda view: view.unsqueezed(1))
    return out, as_image(p, x), sink


@plans(Pool, AdaptivePool)
class PoolPlanner(_SamplingPlanner):
    def plan(self, p: Launches, result: Result, x: View) -> View:
        tables = [_table(_windows, self.op, *axis) for axis in enumerate(x.shape[2:])]
        out, image, sink = _images(p, result, x)
        pool(p, self.op.kind, image, [_ONE_ROW, *tables][-2:], sink)
        return out


@plans(Resize)
class ResizePlanner(_SamplingPlanner):
    known = slice(1, None)

    def plan(self, p: Launches, result: Result, x: View, target: View) -> View:
        out, image, sink = _images(p, result, x)
        if x.shape == result.shape:
            elementwise(p, sink.fed_by(image))
            return out
        scales = [None, None]
        if target.dtype.kind == "f":
            scales = [None, *contents(target).ravel().tolist()][-2:]
        axes = zip(image.shape[1:3], sink.out.shape[1:3], scales)
        tables = [_table(_taps, self.op, part, *axis) for axis in axes for part in (0, 1)]
        resize(p, {"nearest": 1, "linear": 2, "cubic": 4}[self.op.mode], image, tables, sink)
        return out
