"""Pooling, resizing and sampling in one or two dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from oarlock.core.ops.pool import AdaptivePool, Pool, Pooling
from oarlock.core.ops.regions import RoiAlign
from oarlock.core.ops.resample import Resample
from oarlock.core.ops.resize import Resize
from oarlock.core.ops.sampling import GridSample
from oarlock.core.types import FLOAT32, FLOAT64, INT64, TensorType
from oarlock.engines.native.base.dtypes import BYTES
from oarlock.engines.native.base.sizes import pin
from oarlock.engines.native.base.views import View, nhwc_order
from oarlock.engines.native.kernels.depthwise import Sliding, slide
from oarlock.engines.native.kernels.elementwise import elementwise, repacked
from oarlock.engines.native.kernels.epilogue import Epilogue
from oarlock.engines.native.kernels.grid_sample import grid_sample
from oarlock.engines.native.kernels.roi_align import roi_align
from oarlock.engines.native.kernels.sampling import pool, resize
from oarlock.engines.native.kernels.sampling_tables import TAPS, pooling_tables, resizing_tables
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.launcher import (
    Launcher,
    LaunchOutput,
    as_image,
    contents,
    serves,
)

_ONE_ROW = View.of(np.array([0, 1, 1], INT64))
_MAX_SAMPLES = 64  # on one axis of a bin; the NumPy reference checks larger counts


class _SamplingLauncher(Launcher):
    fuses = takes_bfloat16 = True

    @classmethod
    def accepts(cls, op: Pooling | Resize, operands: Sequence[TensorType]) -> bool:
        return operands[0].dtype in (FLOAT32, *BYTES) and operands[0].rank in (3, 4)


def _images(
    launches: Launches, result: LaunchOutput, x: View, is_planar: bool = False
) -> tuple[View, View, Epilogue]:
    """The output; and the input and the epilogue as [image, y, x, channel]."""
    order = nhwc_order(x.rank)
    if is_planar:
        out = result.allocate()
        epilogue = Epilogue.into(out.transposed(order), FLOAT32)
    else:
        out, epilogue = result.epilogue(order)
    if x.rank == 3:
        x, epilogue = x.unsqueezed(2), epilogue.each(lambda view: view.unsqueezed(1))
    return out, as_image(launches, x), epilogue


def _planes(image: View) -> View:
    """Channels take the place of x, and x that of the channels."""
    return image.transposed((0, 1, 3, 2))


@serves(Pool, AdaptivePool)
class PoolLauncher(_SamplingLauncher):
    def launch(self, launches: Launches, result: LaunchOutput, x: View) -> View:
        op, axes = self.op, list(enumerate(x.shape[2:]))
        out, image, epilogue = _images(launches, result, x)
        tables = (pooling_tables(launches, op, n, size, result.shape[2 + n]) for n, size in axes)
        if isinstance(op, Pool) and (how := Sliding(op.kind, op.window, op.strides)).fits():
            top, left = (self.op.padding(axis, size)[0] for axis, size in axes)
            factors = [factors for _, factors in tables] if op.kind == "avg" else []
            slide(launches, how, image, epilogue, (top, left), factors=factors)
        else:
            windows = [_ONE_ROW, *(windows for windows, _ in tables)][-2:]
            pool(launches, op.kind, image, windows, epilogue)
        return out


@serves(Resize)
class ResizeLauncher(_SamplingLauncher):
    known = slice(1, None)
    takes_traced = True

    def pinned(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        x, target = operands
        if target.dtype != FLOAT64 or target.constant is None or not (target.constant % 1).any():
            return operands
        space = [pin(size or 0, "a fractional scale in float64") for size in x.shape[2:]]
        return TensorType(x.dtype, (*x.shape[:2], *space)), target

    def launch(self, launches: Launches, result: LaunchOutput, x: View, target: View) -> View:
        taps = TAPS[self.op.mode]
        # With few channels, whole vectors only come from running along x.
        is_planar = taps > 1 and result.is_plain and x.shape[1] <= launches.target.lanes // 2
        out, image, epilogue = _images(launches, result, x, is_planar)
        if x.shape == result.shape:
            elementwise(launches, epilogue.fed_by(image))
            return out
        scales = [None, None]
        if target.dtype.kind == "f":
            scales = [None, *contents(target).ravel().tolist()][-2:]
        down, across = map(
            partial(resizing_tables, launches, self.op),
            scales,
            image.shape[1:3],
            epilogue.out.shape[1:3],
        )
        if taps == 1:
            resize(launches, taps, image, down, across, epilogue)
            return out
        wide = launches.allocate((*image.shape[:2], *epilogue.out.shape[2:]), FLOAT32)
        resize(launches, taps, image, None, across, Epilogue.into(wide))
        if is_planar:
            wide, epilogue = _planes(repacked(launches, wide, (0, 3, 1, 2))), epilogue.each(_planes)
        resize(launches, taps, wide, down, None, epilogue)
        return out


@serves(Resample)
class ResampleLauncher(ResizeLauncher):
    @classmethod
    def accepts(cls, op: Pooling | Resize, operands: Sequence[TensorType]) -> bool:
        is_plain = isinstance(op, Resample) and not op.antialias and op.aspect == "stretch"
        return is_plain and super().accepts(op, operands)


@serves(GridSample)
class GridSampleLauncher(Launcher):
    fuses = True

    @classmethod
    def accepts(cls, op: GridSample, operands: Sequence[TensorType]) -> bool:
        is_plain = op.mode == "linear" and op.padding != "reflection"
        return is_plain and operands[0].rank == 4 and super().accepts(op, operands)

    def launch(self, launches: Launches, result: LaunchOutput, x: View, grid: View) -> View:
        out, image, epilogue = _images(launches, result, x)
        grid_sample(launches, self.op, image, grid, epilogue)
        return out


@serves(RoiAlign)
class RoiAlignLauncher(Launcher):
    @classmethod
    def accepts(cls, op: RoiAlign, operands: Sequence[TensorType]) -> bool:
        is_usual = 0 <= op.samples <= _MAX_SAMPLES and operands[2].dtype.itemsize >= 4
        return is_usual and super().accepts(op, operands)

    def launch(
        self, launches: Launches, result: LaunchOutput, x: View, boxes: View, images: View
    ) -> View:
        order = nhwc_order(4)
        out = result.allocate(order)
        roi_align(launches, self.op, as_image(launches, x), boxes, images, out.transposed(order))
        return out
