"""Images as the left-hand side of a product."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.types import DType
from oarlock.engines.native.base.sizes import Size, Sizes
from oarlock.engines.native.base.views import View
from oarlock.engines.native.kernels.elementwise import converted
from oarlock.engines.native.kernels.padding import padded
from oarlock.engines.native.kernels.sink import Sink
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.launcher import as_image

Padding = Sequence[tuple[Size, Size]]  # before and after, for each spatial axis


def padded_image(launches: Launches, x: View, pads: Padding, dtype: DType) -> View:
    """[batch, channels, *space] as [batch, *space, channels], with its padding."""
    image = as_image(launches, x)
    if any(before or after for before, after in pads):
        return padded(launches, image, [(0, 0), *pads, (0, 0)], dtype)
    return converted(launches, image, dtype)


def windows_of(
    image: View,
    places: Sizes,
    strides: Sequence[int],
    taps: Sequence[int],
    dilations: Sequence[int],
    groups: int,
) -> View:
    """A padded image as [batch, *places, group, *taps, channel in the group]."""
    batch_stride, *pixel_strides, channel_stride = image.strides
    depth = image.shape[-1] // groups
    return image.restrided(
        (image.shape[0], *places, groups, *taps, depth),
        (
            batch_stride,
            *(pixel * stride for pixel, stride in zip(pixel_strides, strides)),
            depth * channel_stride,
            *(pixel * dilation for pixel, dilation in zip(pixel_strides, dilations)),
            channel_stride,
        ),
    )


def grouped(sink: Sink, groups: int) -> Sink:
    """With its filters as [group, filter in the group]."""
    last, filters = sink.out.rank - 1, sink.out.shape[-1]
    return sink.each(lambda view: view.split(last, groups, filters // groups))
