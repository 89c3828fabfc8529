"""Chooses a convolution's algorithm: depthwise, Winograd or GEMM. Biases are in the epilogue."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from oarlock.core.op import Op
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.integer import IntegerConv
from oarlock.core.types import BFLOAT16, Array, TensorType
from oarlock.engines.native.base.dtypes import INT16, UINT8
from oarlock.engines.native.base.sizes import Sizes, ceil_div, round_up
from oarlock.engines.native.base.target import Budgets
from oarlock.engines.native.base.views import View, nhwc_order
from oarlock.engines.native.kernels.depthwise import Sliding, slide
from oarlock.engines.native.kernels.elementwise import repacked
from oarlock.engines.native.kernels.epilogue import Epilogue
from oarlock.engines.native.kernels.gemm.choice import GemmShape, cycles_per_row
from oarlock.engines.native.kernels.gemm.dots import FMA
from oarlock.engines.native.kernels.gemm.launch import launch_gemm
from oarlock.engines.native.kernels.gemm.microkernel import MemoryMicrokernel, Microkernel
from oarlock.engines.native.kernels.padding import padded
from oarlock.engines.native.kernels.taps import MOST_INTEGER_TAPS, Taps, multiplies_fours, pack_taps
from oarlock.engines.native.kernels.winograd import Winograd, is_exact, winograd_cycles
from oarlock.engines.native.schedule.launches import Launches, reaching
from oarlock.engines.native.selection.far_taps import FarTaps
from oarlock.engines.native.selection.images import (
    Padding,
    geometry,
    grouped,
    padded_image,
    windows_of,
)
from oarlock.engines.native.selection.launcher import (
    Launcher,
    LaunchOutput,
    Setup,
    as_image,
    serves,
)
from oarlock.engines.native.selection.layers import GemmLayer, has_kernels


class _Method(Protocol):
    def launch(self, launches: Launches, x: View, epilogue: Epilogue, pads: Padding) -> None: ...


@serves(Conv, IntegerConv)
class ConvLauncher(Launcher):
    fuses = takes_bfloat16 = True

    @classmethod
    def accepts(cls, op: Op, operands: Sequence[TensorType]) -> bool:
        x, weight, *bias = operands
        return isinstance(geometry(op), Conv) and not bias and has_kernels(op, x, weight)

    def __init__(self, op: Op, operands: Sequence[TensorType], setup: Setup) -> None:
        super().__init__(op, operands, setup)
        layer, conv = GemmLayer(op, operands[0].dtype, setup), geometry(op)
        assert operands[1].constant is not None and isinstance(conv, Conv)
        weight = layer.centered(operands[1].constant)
        self._is_line = weight.ndim == 3
        if self._is_line:  # It becomes an image of one row.
            pads = conv.pads and ((0, 0), *conv.pads)
            conv = Conv((1, *conv.strides), pads, (1, *conv.dilations), conv.groups)
            weight = weight[:, :, None]
        self.op, self.packed = conv, (1,)
        self._window = weight.shape[2:]
        self._method = method = _choose_method(conv, weight, layer)
        if isinstance(method, _Direct):
            self.multiplies_as = method.panels.microkernel.dot.left

    def launch(self, launches: Launches, result: LaunchOutput, x: View) -> View:
        out, epilogue = result.epilogue(nhwc_order(x.rank))
        if self._is_line:
            x, epilogue = x.unsqueezed(2), epilogue.each(lambda view: view.unsqueezed(1))
        self._method.launch(launches, x, epilogue, self.op.padding(x.shape[2:], self._window))
        return out


def _choose_method(op: Conv, weight: Array, layer: GemmLayer) -> _Method:
    filters, depth, *window = weight.shape
    target, store, _ = layer.setup
    sliding = Sliding("conv", tuple(window), op.strides, op.dilations)
    stays_exact = not layer.is_integer or math.prod(window) <= MOST_INTEGER_TAPS
    if depth == 1 < filters == op.groups and sliding.fits() and stays_exact:
        in_fours = layer.left == UINT8 and op.dilations[1] == 1 and multiplies_fours(target)
        taps = pack_taps(weight, target.lanes, store, layer.zero_point, in_fours)
        return _Depthwise(sliding, taps)
    is_first = op.groups == 1 and depth <= target.budgets.planar_channels
    if is_first and op.dilations[-1] == 1 < window[-1]:
        return _Planar(op, weight, layer)
    sizes, microkernel = _fastest_direct(op, weight, layer)
    if op.groups == 1 and op.strides == (1, 1) and min(op.dilations) > target.budgets.near_dilation:
        for_one_tap = layer.choose(GemmShape(filters, 1, depth))
        if for_one_tap.dot == FMA and max(window) > 1:
            return FarTaps(op, weight, layer, for_one_tap)
    if suits_winograd(op, weight, target.budgets):
        dot, is_3x3 = microkernel.dot, window == [3, 3]
        if dot.left == BFLOAT16 and is_3x3:
            cycles = winograd_cycles(filters, depth, op.dilations[0], target)
            cheaper = cycles < cycles_per_row(microkernel, sizes)
            dot = FMA if cheaper else dot
        # Winograd's int16 weights only pay where there is no 8-bit dot product.
        if dot == FMA or (
            dot.left == INT16 and is_3x3 and is_exact(weight, op.dilations[0], target.budgets)
        ):
            winograd = Winograd(weight, dot, target, store, layer.zero_point, op.dilations[0])
            return _ByWinograd(winograd)
    return _Direct(op, weight, layer, sizes, microkernel)


def suits_winograd(op: Conv, weight: Array, budgets: Budgets) -> bool:
    filters, depth, *window = weight.shape
    if op.strides != (1, 1) or op.groups != 1 or min(filters, depth) < budgets.winograd_channels:
        return False
    if window == [3, 3]:
        return op.dilations[0] == op.dilations[1] <= budgets.near_dilation
    # A part takes 25 multiplies for 9 pixels. The rest of the margin pays for the transforms.
    parts = math.prod(ceil_div(taps, 3) for taps in window)
    return op.dilations == (1, 1) and math.prod(window) >= 5 * parts and parts > 1


def _fastest_direct(op: Conv, weight: Array, layer: GemmLayer) -> tuple[GemmShape, Microkernel]:
    """The GEMM's shape and microkernel. A run is one tap's channels or, for AMX, a row of taps."""
    filters, depth, *window = weight.shape
    by_tap = GemmShape(filters // op.groups, math.prod(window), depth)
    microkernel = layer.choose(by_tap, op.groups)
    if op.groups == 1 and op.dilations[-1] == 1 < window[-1]:
        by_row = GemmShape(filters, math.prod(window[:-1]), window[-1] * depth)
        other = layer.choose(by_row)
        fills_lanes = depth % other.dot.terms == 0
        gains = cycles_per_row(other, by_row) < cycles_per_row(microkernel, by_tap)
        if isinstance(other, MemoryMicrokernel) and fills_lanes and gains:
            return by_row, other
    return by_tap, microkernel


class _Depthwise(NamedTuple):
    how: Sliding
    taps: Taps

    def launch(self, launches: Launches, x: View, epilogue: Epilogue, pads: Padding) -> None:
        slide(
            launches, self.how, as_image(launches, x), epilogue, (pads[0][0], pads[1][0]), self.taps
        )


class _ByWinograd(NamedTuple):
    winograd: Winograd

    def launch(self, launches: Launches, x: View, epilogue: Epilogue, pads: Padding) -> None:
        self.winograd.launch(launches, as_image(launches, x), epilogue, (pads[0][0], pads[1][0]))


def _matrices(ordered: Array, groups: int, run: int) -> Array:
    """[filter, *summed] as [group, run, term, column]."""
    return np.moveaxis(ordered.reshape(groups, len(ordered) // groups, -1, run), 1, -1)


class _Direct:
    """An implicit GEMM, whose rows are the output's pixels."""

    def __init__(
        self,
        op: Conv,
        weight: Array,
        layer: GemmLayer,
        sizes: GemmShape,
        microkernel: Microkernel,
    ) -> None:
        assert sizes.run is not None
        self.op, self.window, self.layer = op, weight.shape[2:], layer
        self.panels = layer.pack_fastest(
            _matrices(np.moveaxis(weight, 1, -1), op.groups, sizes.run), microkernel
        )
        self.run = round_up(sizes.run, microkernel.dot.terms)
        self._spare = self.run - sizes.run
        self._joins_taps = sizes.run > weight.shape[1]

    def _image(self, launches: Launches, x: View, pads: Padding) -> View:
        image = padded_image(launches, x, pads, self.layer, self.panels.microkernel, self._spare)
        has_gaps = image.strides[-2] != image.shape[-1]
        return repacked(launches, image) if self._joins_taps and has_gaps else image

    def _left(self, image: View, places: Sizes) -> View:
        op, taps = self.op, self.window if max(*self.window, *self.op.strides) > 1 else ()
        taps = taps[:-1] if self._joins_taps else taps
        return windows_of(
            image, places, op.strides, taps, op.dilations[: len(taps)], op.groups, self.run
        )

    def launch(self, launches: Launches, x: View, epilogue: Epilogue, pads: Padding) -> None:
        op, places = self.op, epilogue.out.shape[1:-1]
        image = self._image(launches, x, pads)
        reaches = None
        if len(places) == 2 and max(*self.window, *op.strides) > 1:
            extent = (self.window[0] - 1) * op.dilations[0] + 1
            reaches = reaching(image, places[0], places[1], op.strides[0], extent)
        label = "pointwise" if max(self.window) == 1 else "conv"
        left, epilogue = self._left(image, places), grouped(epilogue, op.groups)
        launch_gemm(launches, label, left, self.panels, epilogue, 1 + len(places), reaches=reaches)


class _Planar(_Direct):
    """For a first layer, whose few channels come as NCHW planes. The runs of K lie along x."""

    def __init__(self, op: Conv, weight: Array, layer: GemmLayer) -> None:
        self.op, self.window, self.layer = op, weight.shape[2:], layer
        self._channels, run = weight.shape[1], self.window[-1]
        self.panels = layer.pack(_matrices(weight, 1, run))
        self.run = round_up(run, self.panels.microkernel.dot.terms)

    def _image(self, launches: Launches, x: View, pads: Padding) -> View:
        # Each line holds the channels one after another, so that lines can be made as needed.
        microkernel, last = self.panels.microkernel, x.rank - 1
        x = self.layer.signed_to_suit(launches, x, microkernel)
        lines = x.transposed((0, *range(2, last), 1, last))
        along_x = pads[-1][0], pads[-1][1] + self.run - self.window[-1]
        all_pads = [(0, 0), *pads[:-1], (0, 0), along_x]
        image = padded(
            launches, lines, all_pads, microkernel.dot.left, self.layer.fill(microkernel)
        )
        return image.transposed((*range(last - 1), last, last - 1))

    def _left(self, image: View, places: Sizes) -> View:
        op, taps = self.op, (*self.window[:-1], self.run)
        left = windows_of(image, places, op.strides, taps, op.dilations, 1, self._channels)
        first_tap, channel = image.rank, left.rank - 1
        return left.transposed((*range(first_tap), channel, *range(first_tap, channel)))
