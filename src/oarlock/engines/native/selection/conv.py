"""Convolutions. Their biases have become part of the fused formula."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from oarlock.core.ops.conv import Conv
from oarlock.core.types import FLOAT32, Array, TensorType
from oarlock.engines.native.base.sizes import Sizes
from oarlock.engines.native.base.views import View, channels_last
from oarlock.engines.native.kernels.depthwise import Sliding, Taps, pack_taps, slide
from oarlock.engines.native.kernels.matrix.dots import FMA
from oarlock.engines.native.kernels.matrix.panels import Panels, pack
from oarlock.engines.native.kernels.matrix.product import multiply
from oarlock.engines.native.kernels.matrix.vector import vector_microkernel
from oarlock.engines.native.kernels.padding import padded
from oarlock.engines.native.kernels.sink import Sink
from oarlock.engines.native.kernels.winograd import Winograd
from oarlock.engines.native.schedule.launches import Launches, reaching
from oarlock.engines.native.selection.images import Padding, grouped, padded_image, windows_of
from oarlock.engines.native.selection.launcher import Launcher, Result, Setup, as_image, serves


class _Method(Protocol):
    def launch(self, launches: Launches, x: View, sink: Sink, pads: Padding) -> None: ...


@serves(Conv)
class ConvLauncher(Launcher):
    fuses = True

    @classmethod
    def accepts(cls, op: Conv, operands: Sequence[TensorType]) -> bool:
        x, weight, *bias = operands
        return x.dtype == FLOAT32 and weight.constant is not None and not bias

    def __init__(self, op: Conv, operands: Sequence[TensorType], setup: Setup) -> None:
        weight = operands[1].constant
        assert weight is not None
        self._is_line = weight.ndim == 3
        if self._is_line:  # It becomes an image of one row.
            pads = op.pads and ((0, 0), *op.pads)
            op = Conv((1, *op.strides), pads, (1, *op.dilations), op.groups)
            weight = weight[:, :, None]
        self.op, self.packed = op, (1,)
        self._window = weight.shape[2:]
        self._method = _choose_method(op, weight, setup)

    def launch(self, launches: Launches, result: Result, x: View) -> View:
        out, sink = result.sink(channels_last(x.rank))
        if self._is_line:
            x, sink = x.unsqueezed(2), sink.each(lambda view: view.unsqueezed(1))
        self._method.launch(launches, x, sink, self.op.padding(x.shape[2:], self._window))
        return out


def _choose_method(op: Conv, weight: Array, setup: Setup) -> _Method:
    filters, depth, *window = weight.shape
    budgets = setup.target.budgets
    sliding = Sliding("conv", tuple(window), op.strides, op.dilations)
    if depth == 1 < filters == op.groups and sliding.fits():
        return _Depthwise(sliding, pack_taps(weight, setup.target.lanes, setup.store))
    is_plain_3x3 = window == [3, 3] and op.strides == op.dilations == (1, 1) and op.groups == 1
    if is_plain_3x3 and min(filters, depth) >= budgets.winograd_channels:
        return _ByWinograd(Winograd(weight, setup.target, setup.store))
    if op.groups == 1 and depth <= budgets.planar_channels and op.dilations[-1] == 1 < window[-1]:
        return _Planar(op, weight, setup)
    return _Direct(op, weight, setup)


class _Depthwise(NamedTuple):
    how: Sliding
    taps: Taps

    def launch(self, launches: Launches, x: View, sink: Sink, pads: Padding) -> None:
        slide(launches, self.how, as_image(launches, x), sink, (pads[0][0], pads[1][0]), self.taps)


class _ByWinograd(NamedTuple):
    winograd: Winograd

    def launch(self, launches: Launches, x: View, sink: Sink, pads: Padding) -> None:
        self.winograd.launch(launches, as_image(launches, x), sink, (pads[0][0], pads[1][0]))


class _Direct:
    """One product, whose rows are the output's pixels. Each tap is a run of channels."""

    def __init__(self, op: Conv, weight: Array, setup: Setup) -> None:
        self.op, self.window = op, weight.shape[2:]
        self.panels = self._packed(np.moveaxis(weight, 1, -1), setup)

    def _packed(self, ordered: Array, setup: Setup) -> Panels:
        """From [filter, *taps, term]."""
        groups, run = self.op.groups, ordered.shape[-1]
        columns = len(ordered) // groups
        matrices = np.moveaxis(ordered.reshape(groups, columns, -1, run), 1, -1)
        microkernel = vector_microkernel(FMA, setup.target, columns, ordered[0].size, run)
        return pack(matrices, microkernel, setup.store)

    def _image(self, launches: Launches, x: View, pads: Padding) -> View:
        return padded_image(launches, x, pads, self.panels.microkernel.dot.left)

    def _left(self, image: View, places: Sizes) -> View:
        op = self.op
        if max(*self.window, *op.strides) == 1:
            return windows_of(image, places, op.strides, (), (), op.groups)
        return windows_of(image, places, op.strides, self.window, op.dilations, op.groups)

    def launch(self, launches: Launches, x: View, sink: Sink, pads: Padding) -> None:
        op, places = self.op, sink.out.shape[1:-1]
        image = self._image(launches, x, pads)
        reaches = None
        if len(places) == 2 and max(*self.window, *op.strides) > 1:
            extent = (self.window[0] - 1) * op.dilations[0] + 1
            reaches = reaching(image, places[0], places[1], op.strides[0], extent)
        label = "pointwise" if max(self.window) == 1 else "conv"
        left, sink = self._left(image, places), grouped(sink, op.groups)
        multiply(launches, label, left, self.panels, sink, 1 + len(places), reaches=reaches)


class _Planar(_Direct):
    """For a first layer, with few channels that come one after another. Runs lie along x."""

    def __init__(self, op: Conv, weight: Array, setup: Setup) -> None:
        self.op, self.window = op, weight.shape[2:]
        self.panels = self._packed(weight, setup)

    def _image(self, launches: Launches, x: View, pads: Padding) -> View:
        # Each line holds the channels one after another, so that lines can be made as needed.
        last = x.rank - 1
        lines = x.transposed((0, *range(2, last), 1, last))
        dtype = self.panels.microkernel.dot.left
        image = padded(launches, lines, [(0, 0), *pads[:-1], (0, 0), pads[-1]], dtype)
        return image.transposed((*range(last - 1), last, last - 1))

    def _left(self, image: View, places: Sizes) -> View:
        left = super()._left(image, places)
        first_tap, channel = image.rank, left.rank - 1
        return left.transposed((*range(first_tap), channel, *range(first_tap, channel)))
