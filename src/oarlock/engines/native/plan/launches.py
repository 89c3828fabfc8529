"""The kernel calls of a plan, in the order that they were asked for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from oarlock.core.types import FLOAT32, DType
from oarlock.engines.native.codegen.target import Target
from oarlock.engines.native.plan.views import Buffer, Constant, Sizes, View, packed_strides

Arguments = list[int | View]


class Work(NamedTuple):
    """How a launch may be cut into tasks."""

    units: int
    cycles: int  # a rough cost of one unit
    pixels: int = 0  # in one unit; 0 keeps the launch out of any chain
    grain: int = 1  # tasks are best given a multiple of this many units
    least: int = 1  # and no fewer than this, for the sake of the cache


class Reach(NamedTuple):
    """Line y of a launch, of `line` pixels, touches only these bytes of a buffer:

    from y * advance - before up to (y + 1) * advance + after.
    """

    line: int
    advance: int
    before: int
    after: int

    def bytes_of(self, pixels: int) -> int:
        return pixels // self.line * self.advance


def reaching(
    image: View, lines: int, line: int, stride: int = 1, extent: int = 1, top: int = 0
) -> dict[Buffer, Reach]:
    """For a launch with `lines` lines for each of the images in [image, y, ...]."""
    row = _pitch(image.narrowed(0, 0, 1), 2)
    if not row or (image.shape[0] != 1 and image.strides[0] != lines * stride * image.strides[1]):
        return {}
    return {image.buffer: Reach(line, stride * row, top * row, (extent - stride - top) * row)}


class Launch(NamedTuple):
    kernel: int
    arguments: Sequence[int | View]
    work: Work
    written: Buffer
    # For each buffer, the bytes from one pixel to the next if a pixel only touches its own; else 0.
    pitches: dict[Buffer, int]
    reaches: dict[Buffer, Reach]
    label: str
    node: int


class Launches:
    def __init__(self, target: Target, threads: int) -> None:
        self.target = target
        self.threads = threads
        self.node = 0  # the node being planned, for profiles and faults
        self.items: list[Launch] = []
        self.faults: list[tuple[int, str]] = []  # a node, and a message with gaps for two numbers

    def allocate(self, shape: Sizes, order: Sequence[int] = (), dtype: DType = FLOAT32) -> View:
        """A packed tensor, whose axes lie in `order`, outermost first."""
        view = View(Buffer(0), dtype, shape, packed_strides(shape, order or range(len(shape))))
        view.buffer.nbytes = view.size * dtype.itemsize
        return view

    def add(
        self,
        label: str,
        kernel: int,
        arguments: Sequence[int | View],
        work: Work,
        out: View,
        tiled: Sequence[View] = (),
        pixel_axes: int = 0,
        reaches: dict[Buffer, Reach] | None = None,
    ) -> None:
        """The first `pixel_axes` of each `tiled` view count pixels in the order of the units."""
        pitches: dict[Buffer, int] = {}
        reaches = dict(reaches or {})
        for view in arguments:
            if isinstance(view, View) and not isinstance(view.buffer, Constant):
                pitch = _pitch(view, pixel_axes) if view in tiled else 0
                if view.buffer in pitches:  # A reach speaks for one view only.
                    reaches.pop(view.buffer, None)
                if pitches.setdefault(view.buffer, pitch) != pitch:
                    pitches[view.buffer] = 0
        launch = Launch(kernel, arguments, work, out.buffer, pitches, reaches, label, self.node)
        self.items.append(launch)

    def fault(self, message: str) -> int:
        """The number by which a kernel reports this fault."""
        self.faults.append((self.node, message))
        return len(self.faults)


def _pitch(view: View, pixel_axes: int) -> int:
    pitch = expected = 0
    for axis in reversed(range(pixel_axes)):
        size, stride = view.shape[axis], view.strides[axis]
        if size == 1:
            continue
        if stride <= 0 or (pitch and stride != expected):
            return 0
        pitch, expected = pitch or stride, stride * size
    last = view.offset
    for size, stride in zip(view.shape[pixel_axes:], view.strides[pixel_axes:]):
        if stride < 0:
            return 0
        last += (size - 1) * stride
    return pitch * view.dtype.itemsize if view.offset >= 0 and last < pitch else 0
