"""Pooling and resizing of NHWC images, driven by one small lookup table for each axis."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.types import FLOAT32, INT64
from oarlock.engines.native.base.dtypes import BYTES, FLOATS
from oarlock.engines.native.base.sizes import Size, ceil_div
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields, vector_math
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import F32
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.records import Encoded, Record
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.epilogue import Epilogue, EpilogueArguments
from oarlock.engines.native.kernels.windows import lowest
from oarlock.engines.native.schedule.launches import Launches, Work


def _work(launches: Launches, epilogue: Epilogue, cycles_per_vector: Size) -> Work:
    images, height, width, channels = epilogue.out.shape
    vectors = width * ceil_div(channels, launches.target.lanes)
    return Work(images * height, vectors * cycles_per_vector, pixels=width)


class _Pool(Record):
    is_max = fields.fixed(bool)
    x = fields.tensor(*FLOATS, *BYTES, rank=4)
    # For y and for x, a row of (start, end, divisor) for each output place.
    windows = fields.several(fields.pointer(INT64), 2)
    epilogue = fields.nested(EpilogueArguments)


def pool(
    launches: Launches, kind: str, x: View, windows: Sequence[View], epilogue: Epilogue
) -> None:
    """Pooling with any windows, adaptive ones included."""
    call = _pool(is_max=kind == "max", x=x, windows=windows, epilogue=epilogue.encode(pixel_axis=2))
    work = _work(launches, epilogue, 6 + x.size // epilogue.out.size)
    launches.add("pool", call, work, epilogue.out, by_pixel=epilogue.views, pixel_axes=3)


@kernel(_Pool)
def _pool(code: KernelCode, args: _Pool) -> None:
    images, height, width, channels = args.epilogue.shape
    epilogue, (y_windows, x_windows) = args.epilogue.cursor(code), args.windows
    neutral = code.vector(lowest(args.x.dtype) if args.is_max else 0)
    combine = vector_math.maximum if args.is_max else Term.__add__
    for (image,), low, high in code.spans([images, height]):
        for y in code.range(low, high):
            top, bottom, y_divisor = ((y_windows + y * 3 + i).get() for i in range(3))
            line = epilogue.at([image, y])
            for x in code.range(0, width):
                left, right, x_divisor = ((x_windows + x * 3 + i).get() for i in range(3))
                share = (1 / (y_divisor * x_divisor).to(F32)).splat()
                for channel, mask in code.heavy_vectors(channels):
                    total = [neutral]
                    for row in code.range(top, bottom, carry=total):
                        start, part = args.x.at(image, row) + channel, [neutral]
                        for column in code.range(left, right, carry=part):
                            seen = (start + column * args.x.strides[2]).floats(mask)
                            part[0] = combine(part[0], seen)
                        total[0] = combine(total[0], part[0])
                    result = total[0] if args.is_max else total[0] * share
                    line.at_pixel(2, x).store(channel, result, mask)


class Blend(Record):
    """How one axis is resized: for each output index, `taps` input indices and their weights."""

    taps = fields.fixed(int)
    indices = fields.pointer(INT64)
    shares = fields.pointer(FLOAT32)


class _Resize(Record):
    x = fields.tensor(*FLOATS, *BYTES, rank=4)
    down = fields.optional(fields.nested(Blend))  # None keeps the axis as it is
    across = fields.optional(fields.nested(Blend))
    width = fields.integer()
    channels = fields.integer()
    epilogue = fields.nested(EpilogueArguments)


def resize(
    launches: Launches,
    taps: int,
    x: View,
    down: Encoded | None,
    across: Encoded | None,
    epilogue: Epilogue,
) -> None:
    _, _, width, channels = epilogue.out.shape
    if not across and all(v.strides[2] == channels * v.strides[3] for v in (x, *epilogue.views)):
        width, channels = 1, width * channels  # One run, whatever the number of channels.
    call = _resize(
        x=x, down=down, across=across, width=width, channels=channels, epilogue=epilogue.encode(2)
    )
    work = _work(launches, epilogue, 2 + taps)
    launches.add("resize", call, work, epilogue.out, by_pixel=epilogue.views, pixel_axes=3)


def _sources(axis: Blend | None, place: Term, stride: Term) -> tuple[list[Term], list[Term]]:
    """The input offsets for one output index, and their weights."""
    if axis is None:
        return [place * stride], []
    entries = [place * axis.taps + tap for tap in range(axis.taps)]
    offsets = [(axis.indices + entry).get() * stride for entry in entries]
    return offsets, [(axis.shares + entry).get().splat() for entry in entries]


@kernel(_Resize)
def _resize(code: KernelCode, args: _Resize) -> None:
    epilogue = args.epilogue.cursor(code)
    for (image,), low, high in code.spans(args.epilogue.shape[:2]):
        start = args.x.at(image)
        for y in code.range(low, high):
            line = epilogue.at([image, y])
            rows, y_shares = _sources(args.down, y, args.x.strides[1])
            for x in code.range(0, args.width):
                place = line.at_pixel(2, x)
                columns, x_shares = _sources(args.across, x, args.x.strides[2])
                pixels = [[start + row + column for column in columns] for row in rows]
                for channel, mask in code.vectors(args.channels):
                    seen = [[(pixel + channel).load(mask) for pixel in row] for row in pixels]
                    value = blended([blended(row, x_shares) for row in seen], y_shares)
                    place.store(channel, value, mask)


def blended(values: Sequence[Term], shares: Sequence[Term]) -> Term:
    if len(values) == 1:
        return values[0]
    total = values[0].to(F32) * shares[0]
    for value, share in zip(values[1:], shares[1:]):
        total = value.to(F32).fma(share, total)
    return total
