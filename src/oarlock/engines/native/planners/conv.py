"""Convolutions. Their biases have become part of the fused formula."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oarlock.core.ops.conv import Conv, ConvTranspose, Pads
from oarlock.core.types import FLOAT32, Array, TensorType
from oarlock.engines.native.codegen.target import Target
from oarlock.engines.native.kernels.depthwise import Sliding, pack_taps, slide
from oarlock.engines.native.kernels.elementwise import copy, elementwise
from oarlock.engines.native.kernels.gemm import Panels, gemm, pack
from oarlock.engines.native.kernels.padding import padded
from oarlock.engines.native.kernels.sink import Sink
from oarlock.engines.native.kernels.winograd import Winograd
from oarlock.engines.native.plan.launches import Launches, reaching
from oarlock.engines.native.plan.sizes import ceil_div, larger
from oarlock.engines.native.plan.views import View, channels_last
from oarlock.engines.native.planners.base import Planner, Result, as_image, plans

_PLANAR_CHANNELS = 4  # a first layer with this few reads its input channels-first
_WINOGRAD_CHANNELS = 16  # with fewer, the transforms cost more than they save


class _ConvPlanner(Planner):
    fuses = True

    @classmethod
    def accepts(cls, op: Conv | ConvTranspose, operands: Sequence[TensorType]) -> bool:
        x, weight, *bias = operands
        return x.dtype == FLOAT32 and weight.constant is not None and not bias


def _weight(operands: Sequence[TensorType]) -> Array:
    assert operands[1].constant is not None
    return operands[1].constant


def _windows(
    x: View, sink: Sink, steps: Sequence[int], taps: Sequence[int], gaps: Sequence[int], groups: int
) -> View:
    """A padded image as the left operand of a product: [batch, *space, group, *taps, depth]."""
    batch_stride, *strides, channel_stride = x.strides
    depth = x.shape[-1] // groups
    return x.restrided(
        (*sink.out.shape[:-1], groups, *taps, depth),
        (
            batch_stride,
            *(stride * step for stride, step in zip(strides, steps)),
            depth * channel_stride,
            *(stride * gap for stride, gap in zip(strides, gaps)),
            channel_stride,
        ),
    )


def _grouped(sink: Sink, groups: int) -> Sink:
    last, filters = len(sink.out.shape) - 1, sink.out.shape[-1]
    return sink.each(lambda view: view.split(last, groups, filters // groups))


def _padded_image(p: Launches, x: View, pads: Sequence[tuple[int, int]]) -> View:
    image = as_image(p, x)
    return padded(p, image, [(0, 0), *pads, (0, 0)]) if any(a or b for a, b in pads) else image


@plans(Conv)
class ConvPlanner(_ConvPlanner):
    def __init__(self, op: Conv, operands: Sequence[TensorType], target: Target) -> None:
        weight = _weight(operands)
        self.packed = (1,)
        self._is_line = weight.ndim == 3
        if self._is_line:
            pads = op.pads and ((0, 0), *op.pads)
            op = Conv((1, *op.strides), pads, (1, *op.dilations), op.groups)
            weight = weight[:, :, None]
        self.op = op
        filters, depth, *self._window = weight.shape
        self._is_pointwise = math.prod(self._window) == 1
        self._is_planar = False
        self._method: View | Winograd | Panels
        self._sliding = Sliding("conv", tuple(self._window), op.strides, op.dilations)
        if depth == 1 < filters == op.groups and self._sliding.fits():
            self._method = pack_taps(target, weight)
        elif (self._window, op.strides, op.dilations, op.groups) == (
            [3, 3],
            (1, 1),
            (1, 1),
            1,
        ) and (min(filters, depth) >= _WINOGRAD_CHANNELS):
            self._method = Winograd(target, weight)
        else:
            is_first = op.groups == 1 and depth <= _PLANAR_CHANNELS
            self._is_planar = is_first and op.dilations[-1] == 1 < self._window[-1]
            ordered = weight if self._is_planar else np.moveaxis(weight, 1, -1)
            matrices = ordered.reshape(op.groups, filters // op.groups, -1).swapaxes(1, 2)
            self._method = pack(target, matrices, ordered.shape[-1])

    def plan(self, p: Launches, result: Result, x: View) -> View:
        out, sink = result.sink(channels_last(len(x.shape)))
        if self._is_line:
            x, sink = x.unsqueezed(2), sink.each(lambda view: view.unsqueezed(1))
        pads = self.op.padding(x.shape[2:], self._window)
        if isinstance(self._method, Panels):
            self._multiply(p, x, self._method, sink, pads)
        elif isinstance(self._method, View):
            slide(p, self._sliding, as_image(p, x), [self._method], sink, pads[0][0], pads[1][0])
        else:
            self._method.launch(p, as_image(p, x), sink, pads[0][0], pads[1][0])
        return out

    def _multiply(self, p: Launches, x: View, panels: Panels, sink: Sink, pads: Pads) -> None:
        op, rank = self.op, len(x.shape)
        if self._is_planar:
            # Each line holds the channels one after another, so that lines can be made as needed.
            lines = x.transposed((0, *range(2, rank - 1), 1, rank - 1))
            image = padded(p, lines, [(0, 0), *pads[:-1], (0, 0), pads[-1]])
            image = image.transposed((*range(rank - 2), rank - 1, rank - 2))
        else:
            image = _padded_image(p, x, pads)
        is_plain = self._is_pointwise and max(op.strides) == 1
        taps, gaps = ((), ()) if is_plain else (self._window, op.dilations)
        left = _windows(image, sink, op.strides, taps, gaps, op.groups)
        if self._is_planar:  # The channel becomes the first tap, and x the depth.
            last = len(left.shape) - 1
            left = left.transposed((*range(rank), last, *range(rank, last)))
        reaches = None
        if taps and rank == 4:
            _, height, width, _ = sink.out.shape
            extent = (self._window[0] - 1) * op.dilations[0] + 1
            reaches = reaching(image, height, width, op.strides[0], extent)
        label = "pointwise" if self._is_pointwise else "conv"
        gemm(p, label, left, panels, _grouped(sink, op.groups), rank - 1, reaches=reaches)


class _Phase(NamedTuple):
    """Along one axis, the outputs that the same taps reach: `first`, then one in each stride."""

    first: int
    taps: list[int]
    reach: int  # the input that the first tap brings to `first`


def _phases(taps: int, stride: int, dilation: int, cut: int) -> list[_Phase]:
    phases = []
    for first in range(stride):
        used = [tap for tap in range(taps) if (first + cut - tap * dilation) % stride == 0]
        phases.append(_Phase(first, used, (first + cut - used[0] * dilation) // stride))
    return phases


@plans(ConvTranspose)
class ConvTransposePlanner(_ConvPlanner):
    """Each phase of the output is an ordinary convolution. Windows that tile are one product."""

    @classmethod
    def accepts(cls, op: ConvTranspose, operands: Sequence[TensorType]) -> bool:  # type: ignore[override]
        if not super().accepts(op, operands):
            return False
        geometry = zip(_weight(operands).shape[2:], op.strides, op.dilations)
        return all(taps >= stride and math.gcd(stride, gap) == 1 for taps, stride, gap in geometry)

    def __init__(self, op: ConvTranspose, operands: Sequence[TensorType], target: Target) -> None:
        self.op, self.packed, weight = op, (1,), _weight(operands)
        channels, filters, *window = weight.shape
        self._tiles = (tuple(window), op.groups) == (op.strides, 1) and not (
            np.any(op.pads) or any(op.output_padding) or max(op.dilations) > 1
        )
        self._is_narrow = filters <= target.lanes // 2
        if self._tiles:
            by_place = weight.reshape(channels, filters, -1).transpose(2, 0, 1)
            joined = by_place.swapaxes(0, 1).reshape(1, channels, -1)
            self._panels = [pack(target, joined if self._is_narrow else by_place)]
            return
        self._axes = list(map(_phases, window, op.strides, op.dilations, (a for a, _ in op.pads)))
        grouped = weight.reshape(op.groups, channels // op.groups, filters, *window)
        self._panels = []
        for phases in itertools.product(*self._axes):
            part = grouped
            for axis, phase in enumerate(phases, 3):
                part = part.take(phase.taps, axis)
            ordered = np.moveaxis(part, (1, 2), (-2, -1))
            self._panels.append(
                pack(target, ordered.reshape(op.groups, -1, filters), ordered.shape[-2])
            )

    def plan(self, p: Launches, result: Result, x: View) -> View:
        out, sink = result.sink(channels_last(len(x.shape)))
        if self._tiles:
            self._plan_tiles(p, as_image(p, x), sink)
        else:
            self._plan_phases(p, x, sink)
        return out

    def _plan_tiles(self, p: Launches, image: View, whole: Sink) -> None:
        axes, window = len(image.shape) - 2, self.op.strides

        def by_place(view: View) -> View:
            for axis in reversed(range(axes)):
                view = view.split(1 + axis, image.shape[1 + axis], window[axis])
            places = range(1, 2 * axes + 1)
            return view.transposed((0, *places[::2], *places[1::2], 2 * axes + 1))

        sink = whole.each(by_place)
        if self._is_narrow:
            # All of a window's outputs share vectors, and are put in their places afterwards.
            columns = p.allocate((*image.shape[:-1], math.prod(sink.out.shape[1 + axes :])))
            gemm(p, "pointwise", image, self._panels[0], Sink.into(columns), 1 + axes)
            windows = columns.reshaped(sink.out.shape)
            assert windows is not None
            if sink.formula.steps:
                placed = p.allocate(whole.out.shape)
                copy(p, windows, by_place(placed))
                elementwise(p, whole.fed_by(placed))
            else:
                copy(p, windows, sink.out)
            return
        shape = (*image.shape[:-1], *window, image.shape[-1])
        left = image.restrided(shape, (*image.strides[:-1], *(0,) * axes, 1))
        line = math.prod(image.shape[2:-1])
        reaches = reaching(whole.out, image.shape[1], line, window[0], window[0])
        gemm(p, "transposed conv", left, self._panels[0], sink, 1 + axes, reaches=reaches)

    def _plan_phases(self, p: Launches, x: View, sink: Sink) -> None:
        op, pads = self.op, []
        for axis, along in enumerate(self._axes):
            lowest = min(reach - (len(taps) - 1) * op.dilations[axis] for _, taps, reach in along)
            count = ceil_div(sink.out.shape[1 + axis], op.strides[axis])
            beyond = max(reach for _, _, reach in along) + count - x.shape[2 + axis]
            pads.append((max(-lowest, 0), larger(beyond, 0)))
        image = _padded_image(p, x, pads)
        backward = [-gap for gap in op.dilations]
        for phases, panels in zip(itertools.product(*self._axes), self._panels):
            views, start = sink.views, image
            for axis, (phase, stride, (before, _)) in enumerate(zip(phases, op.strides, pads), 1):
                count = ceil_div(sink.out.shape[axis] - phase.first, stride)
                views = [view.narrowed(axis, phase.first, count, stride) for view in views]
                start = start.narrowed(axis, before + phase.reach, count)
            part = sink.with_views(views)
            if part.out.size:
                taps = [len(phase.taps) for phase in phases]
                left = _windows(start, part, [1] * len(taps), taps, backward, op.groups)
                gemm(p, "transposed conv", left, panels, _grouped(part, op.groups), 1 + len(taps))
