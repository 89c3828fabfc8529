"""Bilinear sampling at pixel coordinates, and deformable convolution."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.sampling import GridSample
from oarlock.errors import ModelError
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.layout import cell_coordinates, spatial_sizes


def sample_pixels(g: Builder, x: Value, places: Value) -> Value:
    """Bilinear samples at (x, y) in pixels, with zeros all around."""
    return g.emit(GridSample("linear", "zeros", align_corners=False, in_pixels=True), x, places)


def deformable_convolution(
    g: Builder,
    conv: Conv,
    groups: int,
    x: Value,
    offset: Value,
    mask: Value | None,
    weight: Value,
    *bias: Value,
) -> Value:
    """Sample the input at each filter tap's offset, then apply a pointwise convolution."""
    strides, dilations, padding = list(conv.strides), list(conv.dilations), conv.pads or ()
    pads = [before for before, _ in padding]
    if min(groups, *strides) < 1:
        raise ModelError(f"strides {strides} and deformable_groups {groups} must be positive")
    window, space = spatial_sizes(g, weight), spatial_sizes(g, offset)
    extent = g.add(g.mul(g.sub(window, 1), g.ints(dilations)), 1)
    room = g.sub(g.add(spatial_sizes(g, x), g.ints(list(map(sum, padding)))), extent)
    fits = g.apply("equal", g.add(g.div(room, g.ints(strides)), 1), space)
    offset = require(g, offset, fits, "the offsets do not have the size of the output")

    def lattice(like: Value, steps: list[int]) -> Value:
        cells = cell_coordinates(g, [g.dim(like, 2), g.dim(like, 3)], x.dtype)
        return g.reshape(g.mul(cells, g.constant(steps[::-1], x.dtype)), [-1, 2])

    taps, pixels = g.reduce("prod", window), g.reduce("prod", space)
    origins = g.sub(lattice(offset, strides), g.constant(pads[::-1], x.dtype))
    regular = g.add(g.unsqueeze(lattice(weight, dilations), [1]), origins)
    shifts = g.gather(g.reshape(offset, [-1, taps, 2, pixels]), g.ints([1, 0]), 2)
    grouped = g.reshape(x, [-1, g.div(g.dim(x, 1), groups), spatial_sizes(g, x)])
    seen = sample_pixels(g, grouped, g.add(regular, g.move_axis(shifts, 2, 3)))
    if mask:
        seen = g.mul(seen, g.reshape(mask, [-1, 1, taps, pixels]))
    columns = g.reshape(seen, [g.dim(x, 0), g.mul(g.dim(x, 1), taps), space])
    mix = Conv((1, 1), ((0, 0), (0, 0)), (1, 1), conv.groups)
    return g.emit(mix, columns, g.reshape(weight, [0, -1, 1, 1]), *bias)
