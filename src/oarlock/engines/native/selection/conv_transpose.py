"""Transposed convolutions, as GEMMs. Biases are in the epilogue."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oarlock.core.op import Op
from oarlock.core.ops.conv import ConvTranspose
from oarlock.core.ops.integer import IntegerConv
from oarlock.core.types import Array, TensorType
from oarlock.engines.native.base.sizes import ceil_div, larger, product
from oarlock.engines.native.base.views import View, nhwc_order
from oarlock.engines.native.kernels.elementwise import copy, elementwise
from oarlock.engines.native.kernels.epilogue import Epilogue
from oarlock.engines.native.kernels.gemm.choice import GemmShape
from oarlock.engines.native.kernels.gemm.launch import launch_gemm
from oarlock.engines.native.schedule.launches import Launches, reaching
from oarlock.engines.native.selection.images import (
    Padding,
    geometry,
    grouped,
    padded_image,
    windows_of,
)
from oarlock.engines.native.selection.launcher import Launcher, LaunchOutput, Setup, serves
from oarlock.engines.native.selection.layers import GemmLayer, has_kernels


@serves(ConvTranspose, IntegerConv)
class ConvTransposeLauncher(Launcher):
    fuses = takes_bfloat16 = True

    @classmethod
    def accepts(cls, op: Op, operands: Sequence[TensorType]) -> bool:
        (x, weight, *bias), conv = operands, geometry(op)
        if not isinstance(conv, ConvTranspose) or bias or not has_kernels(op, x, weight):
            return False
        axes = zip(weight.shape[2:], conv.strides, conv.dilations)
        return all(
            (taps or 0) >= stride and math.gcd(stride, gap) == 1 for taps, stride, gap in axes
        )

    def __init__(self, op: Op, operands: Sequence[TensorType], setup: Setup) -> None:
        super().__init__(op, operands, setup)
        layer, conv = GemmLayer(op, operands[0].dtype, setup), geometry(op)
        assert operands[1].constant is not None and isinstance(conv, ConvTranspose)
        weight = layer.centered(operands[1].constant)
        is_bare = not (np.any(conv.pads) or any(conv.output_padding) or max(conv.dilations) > 1)
        tiles = is_bare and weight.shape[2:] == conv.strides and conv.groups == 1
        self._method = _Tiling(weight, layer) if tiles else _Phased(conv, weight, layer)
        self.packed, self.multiplies_as = (1,), self._method.microkernel.dot.left

    def launch(self, launches: Launches, result: LaunchOutput, x: View) -> View:
        out, epilogue = result.epilogue(nhwc_order(x.rank))
        self._method.launch(launches, x, epilogue)
        return out


class _Tiling:
    """Where the stride equals the window, outputs do not overlap, so it is one GEMM."""

    def __init__(self, weight: Array, layer: GemmLayer) -> None:
        channels, filters, *self._window = weight.shape
        by_place = weight.reshape(channels, filters, -1).transpose(2, 0, 1)
        # With few filters, a window's outputs share vectors, and are put in place afterwards.
        self._is_narrow = filters <= layer.setup.target.lanes // 2
        matrices = by_place.swapaxes(0, 1).reshape(1, channels, -1) if self._is_narrow else by_place
        self._layer, self._panels = layer, layer.pack(matrices[:, None])
        self.microkernel = self._panels.microkernel
        self._spare = -channels % self.microkernel.dot.terms

    def _by_place(self, view: View) -> View:
        """The output as [batch, *input's space, *window, filter]."""
        for axis, taps in reversed(list(enumerate(self._window, 1))):
            view = view.split(axis, view.shape[axis] // taps, taps)
        last = view.rank - 1
        return view.transposed((0, *range(1, last, 2), *range(2, last, 2), last))

    def launch(self, launches: Launches, x: View, epilogue: Epilogue) -> None:
        pads = [(0, 0)] * len(self._window)
        image = padded_image(launches, x, pads, self._layer, self.microkernel, self._spare)
        image = image.narrowed(image.rank - 1, 0, image.shape[-1] + self._spare)
        if self._is_narrow:
            self._launch_narrow(launches, image, epilogue)
            return
        window, row_axes = self._window, image.rank - 1
        shape = (*image.shape[:-1], *window, image.shape[-1])
        left = image.restrided(shape, (*image.strides[:-1], *(0,) * len(window), 1))
        line = product(image.shape[2:-1])
        reaches = reaching(epilogue.out, image.shape[1], line, window[0], window[0])
        placed = epilogue.each(self._by_place)
        launch_gemm(
            launches, "transposed conv", left, self._panels, placed, row_axes, reaches=reaches
        )

    def _launch_narrow(self, launches: Launches, image: View, epilogue: Epilogue) -> None:
        row_axes, shape = image.rank - 1, self._by_place(epilogue.out).shape
        columns = launches.allocate(
            (*shape[:row_axes], product(shape[row_axes:])), self.microkernel.dot.sums
        )
        launch_gemm(launches, "pointwise", image, self._panels, Epilogue.into(columns), row_axes)
        windows = columns.reshaped(shape)
        assert windows is not None
        if epilogue.expression.parts:
            placed = launches.allocate(epilogue.out.shape, columns.dtype)
            copy(launches, windows, self._by_place(placed))
            elementwise(launches, epilogue.fed_by(placed))
        else:
            copy(launches, windows, self._by_place(epilogue.out))


class _Phase(NamedTuple):
    """Along one axis, the outputs that the same taps reach: `first`, then one in each stride."""

    first: int
    taps: list[int]
    source: int  # the input that the first tap brings to `first`


def _phases(taps: int, stride: int, dilation: int, cut: int) -> list[_Phase]:
    phases = []
    for first in range(stride):
        used = [tap for tap in range(taps) if (first + cut - tap * dilation) % stride == 0]
        phases.append(_Phase(first, used, (first + cut - used[0] * dilation) // stride))
    return phases


class _Phased:
    """The sub-pixel decomposition: each phase of the output is an ordinary convolution."""

    def __init__(self, op: ConvTranspose, weight: Array, layer: GemmLayer) -> None:
        channels, filters, *window = weight.shape
        depth, cuts = channels // op.groups, [before for before, _ in op.pads]
        self._op, self._layer = op, layer
        self._axes = list(map(_phases, window, op.strides, op.dilations, cuts))
        # All the phases read one image, so they share a microkernel.
        sizes = GemmShape(filters, math.prod(len(phases[0].taps) for phases in self._axes), depth)
        self.microkernel = layer.choose(sizes, op.groups)
        self._depth, self._spare = depth, -depth % self.microkernel.dot.terms
        self._panels = []
        for phases in itertools.product(*self._axes):
            part = weight.reshape(op.groups, depth, filters, *window)
            for axis, phase in enumerate(phases, 3):
                part = part.take(phase.taps, axis)
            ordered = np.moveaxis(part, (1, 2), (-2, -1))
            matrices = ordered.reshape(op.groups, -1, depth, filters)
            self._panels.append(layer.pack(matrices, self.microkernel))

    def _padding(self, x: View, out: View) -> Padding:
        op, pads = self._op, []
        for axis, phases in enumerate(self._axes):
            lowest = min(each.source - (len(each.taps) - 1) * op.dilations[axis] for each in phases)
            count = ceil_div(out.shape[1 + axis], op.strides[axis])
            beyond = max(each.source for each in phases) + count - x.shape[2 + axis]
            pads.append((max(-lowest, 0), larger(beyond, 0)))
        return pads

    def launch(self, launches: Launches, x: View, epilogue: Epilogue) -> None:
        op, pads = self._op, self._padding(x, epilogue.out)
        image = padded_image(launches, x, pads, self._layer, self.microkernel, self._spare)
        backward = [-dilation for dilation in op.dilations]
        for phases, panels in zip(itertools.product(*self._axes), self._panels):
            views, start = epilogue.views, image
            for axis, (phase, stride, (before, _)) in enumerate(zip(phases, op.strides, pads), 1):
                count = ceil_div(epilogue.out.shape[axis] - phase.first, stride)
                views = [view.narrowed(axis, phase.first, count, stride) for view in views]
                start = start.narrowed(axis, before + phase.source, count)
            if not views[0].size:
                continue
            taps, places = [len(phase.taps) for phase in phases], views[0].shape[1:-1]
            run = self._depth + self._spare
            left = windows_of(start, places, [1] * len(taps), taps, backward, op.groups, run)
            part = grouped(epilogue.with_views(views), op.groups)
            launch_gemm(launches, "transposed conv", left, panels, part, 1 + len(taps))
