"""Dynamic quantization: its launchers, and the layers that gain from it on this processor."""

from __future__ import annotations

from oarlock.core.ops.conv import Conv
from oarlock.core.ops.dynamic_quantize import QuantizeImages, QuantizeRows, TensorRange
from oarlock.core.ops.linear import Hadamard
from oarlock.engines.native.base.dtypes import INT8, UINT8
from oarlock.engines.native.base.sizes import ceil_div, product
from oarlock.engines.native.base.target import Target
from oarlock.engines.native.base.views import View, inverse, nhwc_order
from oarlock.engines.native.kernels.dynamic_quantize import quantize_images, quantize_rows
from oarlock.engines.native.kernels.elementwise import adjacent
from oarlock.engines.native.kernels.gemm.choice import (
    GemmShape,
    cycles_per_row,
    for_any_bytes,
    for_floats,
)
from oarlock.engines.native.kernels.gemm.dots import BYTE_PAIRS
from oarlock.engines.native.kernels.hadamard import hadamard
from oarlock.engines.native.kernels.tensor_range import tensor_range
from oarlock.engines.native.kernels.winograd import winograd_cycles
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.conv import suits_winograd
from oarlock.engines.native.selection.launcher import Launcher, LaunchOutput, as_image, serves
from oarlock.engines.native.selection.movement import reshaped
from oarlock.passes.dynamic_quantization import Int8Format, is_pointwise
from oarlock.passes.weighted_layers import WeightedLayer

# Cycles for each vector of a layer's input, and of its output. An image's range needs all of the
# image first, so that makes a trip through memory.
_QUANTIZE_ROWS, _QUANTIZE_IMAGES, _RESCALE = 4, 12, 2
_WINOGRAD_OVERHEAD = 1.4  # for partial tiles, and for weights that are 16 times those in int8
_WORTHWHILE = 0.85  # of float32's time


@serves(QuantizeRows)
class QuantizeRowsLauncher(Launcher):
    def launch(
        self, launches: Launches, result: LaunchOutput, x: View, gains: View
    ) -> tuple[View, ...]:
        order = [*(axis for axis in range(x.rank) if axis != self.op.axis), self.op.axis]
        rows = adjacent(launches, x.transposed(order))
        views = quantize_rows(launches, rows, gains, self.op.dtype)
        return tuple(view.transposed(inverse(order)) for view in views)


@serves(Hadamard)
class HadamardLauncher(Launcher):
    takes_bfloat16 = True

    def launch(self, launches: Launches, result: LaunchOutput, x: View, signs: View) -> View:
        out, epilogue = result.epilogue(range(2))
        hadamard(launches, adjacent(launches, x), signs, epilogue)
        return out


@serves(QuantizeImages)
class QuantizeImagesLauncher(Launcher):
    def launch(
        self, launches: Launches, result: LaunchOutput, x: View, gains: View
    ) -> tuple[View, ...]:
        image, pads = as_image(launches, x), self.op.padding(x.shape)
        order = inverse(nhwc_order(x.rank))
        if x.rank == 3:  # It becomes an image of one column, whose lines threads can share.
            image, pads, order = image.unsqueezed(2), (*pads, (0, 0)), [0, 3, 1]
        views = quantize_images(launches, image, gains, self.op.dtype, pads)
        return tuple(view.transposed(order) for view in views)


@serves(TensorRange)
class TensorRangeLauncher(Launcher):
    def launch(self, launches: Launches, result: LaunchOutput, x: View) -> tuple[View, ...]:
        x = x.transposed(x.order())
        if x.rank > 4:
            x = reshaped(launches, x, (product(x.shape[:-3]), *x.shape[-3:]))
        while x.rank < 4:  # Rows become lines, which threads can share.
            x = x.unsqueezed(2 if x.rank == 3 else 0)
        return tensor_range(launches, adjacent(launches, x))


def int8_format(target: Target) -> Int8Format:
    dot = for_any_bytes(target, GemmShape(None, 1, None)).dot
    return Int8Format(INT8 if dot.left == INT8 else UINT8, limits_pairs=dot == BYTE_PAIRS)


def is_faster_in_int8(target: Target, layer: WeightedLayer) -> bool:
    groups, filters, channels, taps = layer.filters.shape
    rows = layer.node.output.shape[2:] if isinstance(layer.op, Conv) else (None,)
    if set(rows) == {1} and layer.weight.nbytes <= 4 * target.budgets.cached_weight_bytes:
        return False  # One row an image, as in squeeze-and-excite, costs next to nothing.
    if groups > 1 and channels % 4:
        return False
    sizes = GemmShape(filters, taps, channels)
    floats = cycles_per_row(for_floats(target, sizes, may_round=False), sizes)
    quantizing = _QUANTIZE_ROWS
    if isinstance(conv := layer.op, Conv) and not is_pointwise(layer):
        quantizing = _QUANTIZE_IMAGES * conv.strides[0] * conv.strides[-1]
        if layer.weight.shape[2:] == (3, 3) and suits_winograd(conv, layer.weight, target.budgets):
            floats = _WINOGRAD_OVERHEAD * winograd_cycles(
                filters, channels, conv.dilations[0], target
            )
    integers = cycles_per_row(for_any_bytes(target, sizes), sizes)
    integers += quantizing * ceil_div(channels, target.lanes)
    return bool(integers + _RESCALE * ceil_div(filters, target.lanes) < _WORTHWHILE * floats)
