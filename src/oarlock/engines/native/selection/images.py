"""NHWC images and their windows, as the left operand of a GEMM."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.op import Op
from oarlock.core.ops.integer import IntegerConv
from oarlock.engines.native.base.sizes import Size, Sizes
from oarlock.engines.native.base.views import View, nhwc_order
from oarlock.engines.native.kernels.elementwise import converted, repacked
from oarlock.engines.native.kernels.epilogue import Epilogue
from oarlock.engines.native.kernels.gemm.microkernel import Microkernel
from oarlock.engines.native.kernels.padding import padded
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.layers import GemmLayer

Padding = Sequence[tuple[Size, Size]]  # before and after, for each spatial axis


def geometry(op: Op) -> Op:
    """The float convolution behind an integer one."""
    return op.conv if isinstance(op, IntegerConv) else op


def padded_image(
    launches: Launches,
    x: View,
    pads: Padding,
    layer: GemmLayer,
    microkernel: Microkernel,
    spare: int = 0,
) -> View:
    """[batch, channels, *space] as [batch, *space, channels], padded, for a microkernel.

    `spare` more channels may be read after each pixel's last.
    """
    dtype, order = microkernel.dot.left, nhwc_order(x.rank)
    x = layer.signed_to_suit(launches, x, microkernel)
    if x.strides[1] != 1 and x.shape[1] != 1:
        x = repacked(launches, x, order, dtype)
    image = x.transposed(order)
    if not (spare or any(before or after for before, after in pads)):
        return converted(launches, image, dtype)
    image = padded(launches, image, [(0, 0), *pads, (0, spare)], dtype, layer.fill(microkernel))
    return image.narrowed(image.rank - 1, 0, x.shape[1])


def windows_of(
    image: View,
    places: Sizes,
    strides: Sequence[int],
    taps: Sequence[int],
    dilations: Sequence[int],
    groups: int,
    run: int,
) -> View:
    """A padded image as [batch, *places, group, *taps, run of channels]."""
    batch_stride, *pixel_strides, channel_stride = image.strides
    depth = image.shape[-1] // groups
    return image.restrided(
        (image.shape[0], *places, groups, *taps, run),
        (
            batch_stride,
            *(pixel * stride for pixel, stride in zip(pixel_strides, strides)),
            depth * channel_stride,
            *(pixel * dilation for pixel, dilation in zip(pixel_strides, dilations)),
            channel_stride,
        ),
    )


def grouped(epilogue: Epilogue, groups: int) -> Epilogue:
    """With its filters as [group, filter in the group]."""
    last, filters = epilogue.out.rank - 1, epilogue.out.shape[-1]
    return epilogue.each(lambda view: view.split(last, groups, filters // groups))
