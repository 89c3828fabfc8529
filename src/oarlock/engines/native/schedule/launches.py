"""A plan's kernel launches in program order, with what the scheduler needs to know of each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from oarlock.core.types import DType
from oarlock.engines.native.base.sizes import Size, Sizes, Trace, larger, smaller, softly_unequal
from oarlock.engines.native.base.slots import ABSOLUTE
from oarlock.engines.native.base.target import Budgets, Target
from oarlock.engines.native.base.views import Buffer, View, packed_strides
from oarlock.engines.native.codegen.kernel import KernelCall


class Work(NamedTuple):
    """A launch's size and cost, from which the scheduler cuts it into tasks."""

    units: Size
    cycles: Size  # a rough cost of one unit
    pixels: Size = 0  # in one unit; 0 keeps the launch out of any chain
    grain: Size = 1  # tasks are best given a multiple of this many units
    least: Size = 1  # and no fewer than this, for the sake of the cache


def shared_tasks(budgets: Budgets, threads: Size) -> Size:
    """How many tasks keep the threads busy. A lone thread needs one."""
    return larger(budgets.tasks_per_thread * threads * smaller(threads - 1, 1), 1)


class Reach(NamedTuple):
    """A sliding window over a buffer, for a launch that works in image lines of `line` pixels.

    Line y touches only the bytes from y * advance - before up to (y + 1) * advance + after.
    """

    line: Size
    advance: Size
    before: Size
    after: Size

    def bytes_of(self, pixels: Size) -> Size:
        return pixels // self.line * self.advance


Reaches = Mapping[Buffer, Reach]


def reaching(
    image: View, lines: Size, line: Size, stride: int = 1, extent: int = 1, top: Size = 0
) -> dict[Buffer, Reach]:
    """The `Reach` into `image` [n, y, ...] of a launch with `lines` output lines an image.

    Each line reads `extent` rows, starting `stride` rows below the last. `top` rows are padding.
    """
    row = _pitch(image.narrowed(0, 0, 1), 2)
    is_batch, advance = softly_unequal(image.shape[0], 1), lines * stride * image.strides[1]
    if not row or (is_batch and softly_unequal(image.strides[0], advance)):
        return {}
    return {image.buffer: Reach(line, stride * row, top * row, (extent - stride - top) * row)}


class Launch(NamedTuple):
    call: KernelCall
    work: Work
    written: Buffer
    # For each buffer, the bytes from one pixel to the next if a pixel only touches its own; else 0.
    pitches: dict[Buffer, Size]
    reaches: Reaches
    label: str
    instructions: str  # for profiles: the dot-product instructions, if not plain FMA
    node: int


class Launches:
    def __init__(self, target: Target, threads: Size, trace: Trace | None = None) -> None:
        self.target, self.threads = target, threads
        self.trace = trace or Trace([])  # Its subject is the op being planned.
        self.node = 0  # that op's index, for profiles
        self.items: list[Launch] = []
        self.faults: list[str] = []

    def allocate(self, shape: Sizes, dtype: DType, order: Sequence[int] = ()) -> View:
        """A contiguous tensor in the arena, with its axes in `order`, outermost first."""
        view = View(Buffer(0), dtype, shape, packed_strides(shape, order or range(len(shape))))
        view.buffer.nbytes = view.size * dtype.itemsize
        return view

    def add(
        self,
        label: str,
        call: KernelCall,
        work: Work,
        out: View,
        *,
        by_pixel: Sequence[View] = (),
        pixel_axes: int = 0,
        reaches: Reaches | None = None,
        instructions: str = "",
    ) -> None:
        """Append a launch that writes `out`.

        `by_pixel` are the arguments in which each pixel touches only its own part. Their first
        `pixel_axes` axes index the pixels, in the order of the work units.
        """
        pitches: dict[Buffer, Size] = {}
        reaches = dict(reaches or {})
        for view in call.arguments.words:
            if type(view) is View and view.buffer.slot != ABSOLUTE:
                pitch = _pitch(view, pixel_axes) if view in by_pixel else 0
                if view.buffer in pitches:  # A reach describes one view only.
                    reaches.pop(view.buffer, None)
                if pitches.setdefault(view.buffer, pitch) != pitch:
                    pitches[view.buffer] = 0
        self.items.append(
            Launch(call, work, out.buffer, pitches, reaches, label, instructions, self.node)
        )

    def add_table(self, label: str, call: KernelCall, cycles: Size, out: View) -> None:
        """Adds a launch that reads only its own arguments. It goes first, so it breaks no chain."""
        self.add(label, call, Work(1, cycles), out)
        self.items.insert(0, self.items.pop())

    def fault(self, message: str) -> int:
        """The number by which a kernel reports an error. `message` formats two numbers."""
        self.faults.append(f"{literal(self.trace.subject)}: {message}")
        return len(self.faults)


def literal(text: str) -> str:
    """The format string that gives this text."""
    return text.replace("{", "{{").replace("}", "}}")


def _pitch(view: View, pixel_axes: int) -> Size:
    """The bytes from one pixel to the next, if that is uniform and no two overlap; else 0."""
    pitch: Size = 0
    expected: Size = 0
    for axis in reversed(range(pixel_axes)):
        size, stride = view.shape[axis], view.strides[axis]
        if not softly_unequal(size, 1):
            continue
        if stride <= 0 or (pitch and softly_unequal(stride, expected)):
            return 0
        pitch, expected = pitch or stride, stride * size
    last = view.offset
    for size, stride in zip(view.shape[pixel_axes:], view.strides[pixel_axes:]):
        if stride < 0:
            return 0
        last += (size - 1) * stride
    return pitch * view.dtype.itemsize if view.offset >= 0 and last < pitch else 0
