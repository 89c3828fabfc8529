"""Finds the 8-bit ranges of float32 activations, and rounds them.

Extremes are found by comparing bits as integers, which costs no more and cannot lose a NaN: as
signed they order the positive floats, and as unsigned the negative ones.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from oarlock.core.ops.dynamic_quantize import LEAST_SPAN, STEPS
from oarlock.core.types import FLOAT32, DType
from oarlock.engines.native.base.dtypes import BYTES
from oarlock.engines.native.base.sizes import Size, ceil_div, product, round_up
from oarlock.engines.native.base.views import View, collapse
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import Code, KernelCode
from oarlock.engines.native.codegen.elements import F32, I32, U32
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.pointers import LaneMask, Pointer
from oarlock.engines.native.codegen.records import Encoded, Record
from oarlock.engines.native.codegen.terms import Term, each_combined
from oarlock.engines.native.codegen.vector_math import ROUNDER
from oarlock.engines.native.schedule.launches import Launches, Work, reaching

_STEP, _ZERO, _INVERSE = range(3)  # the floats of a range
_RANGE_BYTES = 16
_SIGN = -(2**31)
_CYCLES_PER_VECTOR = 2  # in each of the two passes


class QuantizedViews(NamedTuple):
    integers: View
    step: View
    zero: View


def _with_ranges(integers: View, ranges: View) -> QuantizedViews:
    last = ranges.rank - 1
    return QuantizedViews(integers, *(ranges.narrowed(last, n, 1) for n in (_STEP, _ZERO)))


def quantize_rows(launches: Launches, x: View, gains: View, dtype: DType) -> QuantizedViews:
    """`x` is [*rows, channel]. Each row's range follows its integers, so they are one buffer."""
    *rows, channels = x.shape
    room = round_up(channels, _RANGE_BYTES)
    both = launches.allocate((*rows, room + _RANGE_BYTES), dtype)
    strides = (*(stride // FLOAT32.itemsize for stride in both.strides[:-1]), 1)
    ranges = View(both.buffer, FLOAT32, (*rows, 3), strides, room // FLOAT32.itemsize)
    integers = both.narrowed(len(rows), 0, channels)
    _launch_rows(launches, "quantize", dtype, x, ranges, gains, integers)
    return _with_ranges(integers, ranges)


def quantize_images(
    launches: Launches, x: View, gains: View, dtype: DType, pads: Sequence[tuple[Size, Size]]
) -> QuantizedViews:
    """`x` is NHWC."""
    (images, height, width, channels), lanes = x.shape, launches.target.lanes
    (top, bottom), (left, right) = pads
    pixel_cycles = _CYCLES_PER_VECTOR * ceil_div(channels, lanes)
    image, extremes = _encoded(x, gains, lanes), line_extremes(launches, x, gains)
    ranges = launches.allocate((images, 3), FLOAT32)
    by_image = extremes.restrided((images, 2 * height), (2 * height, 1))
    _launch_rows(launches, "range", dtype, by_image, ranges)

    lines, line = top + height + bottom, left + width + right
    integers = launches.allocate((images, lines, line, channels), dtype)
    launches.add(
        "quantize",
        _padded_integers(image=image, ranges=ranges, integers=integers, top=top, left=left),
        Work(images * lines, line * pixel_cycles, pixels=line),
        integers,
        by_pixel=[integers],
        pixel_axes=3,
        reaches=reaching(integers, lines, line),
    )
    return _with_ranges(integers, ranges.unsqueezed(1).unsqueezed(1))


def line_extremes(launches: Launches, x: View, gains: View | None) -> View:
    """[image, y, 2] for an NHWC `x`. They are found as each line is made, while it is in cache."""
    (images, height, width, channels), lanes = x.shape, launches.target.lanes
    extremes = launches.allocate((images, height, 2), FLOAT32)
    cycles = width * _CYCLES_PER_VECTOR * ceil_div(channels, lanes)
    call = _line_extremes(image=_encoded(x, gains, lanes), extremes=extremes)
    work = Work(images * height, cycles, pixels=width)
    launches.add("extremes", call, work, extremes, by_pixel=[x], pixel_axes=3)
    return extremes


def _encoded(x: View, gains: View | None, lanes: int) -> Encoded:
    unrolled = _unrolled(x.shape[-1], lanes) if gains else 0  # Without gains, it may be dynamic.
    return _EqualizedImage.encode(x=x, gains=gains, unrolled=unrolled)


def _launch_rows(
    launches: Launches,
    label: str,
    dtype: DType,
    x: View,
    ranges: View,
    gains: View | None = None,
    integers: View | None = None,
) -> None:
    views = collapse([x, ranges, *([integers] if integers else [])], x.rank - 1, rank=3)
    (*grid, channels), lanes = views[0].shape, launches.target.lanes
    call = _quantize_rows(
        x=views[0],
        ranges=views[1],
        integers=views[2] if integers else None,
        gains=gains,
        unrolled=_unrolled(channels, lanes) if gains else 0,
        lowest=int(np.iinfo(dtype).min),
    )
    work = Work(product(grid), 8 + 2 * _CYCLES_PER_VECTOR * ceil_div(channels, lanes), pixels=1)
    launches.add(label, call, work, ranges, by_pixel=views, pixel_axes=len(grid))


def _unrolled(channels: Size, lanes: int) -> int:
    """The vectors in one iteration over a row, or 0 if it ends in a partial one."""
    return next((count for count in (6, 5, 4, 3, 2, 1) if channels % (count * lanes) == 0), 0)


def _vectors(
    code: Code, channels: Term, unrolled: int, carry: list[Term] | None = None
) -> Iterator[tuple[Term, LaneMask | None]]:
    if not unrolled:
        yield from code.vectors(channels, carry=carry)
        return
    for start in code.range(0, channels, unrolled * code.lanes, carry, never_empty=True):
        for number in range(unrolled):
            yield start + number * code.lanes, None


def _equalized(row: Pointer, gains: Pointer | None, lane: Term, mask: LaneMask | None) -> Term:
    values = (row + lane).load(mask)
    return values if gains is None else values.rounded_product((gains + lane).load(mask))


def no_extremes(code: Code) -> list[Term]:
    """0 and -0, as the highest and the lowest so far."""
    return [code.vector(0, I32), code.vector(_SIGN, I32).bits_as(U32)]


def widen(extremes: list[Term], values: Term) -> None:
    extremes[:] = [each.at_least(values.bits_as(each.element)) for each in extremes]


def _store_rounded(
    place: Pointer, values: Term, inverse: Term, shifted_zero: Term, mask: LaneMask | None
) -> None:
    place.store(values.fma(inverse, shifted_zero).bits_as(I32).to(place.element), mask)


class _QuantizeRows(Record):
    x = fields.tensor(FLOAT32)  # [*outer, row, channel]
    ranges = fields.tensor(FLOAT32)
    integers = fields.optional(fields.tensor(*BYTES))
    gains = fields.optional(fields.pointer(FLOAT32))
    unrolled = fields.fixed(int)
    lowest = fields.fixed(int)  # integer


@kernel(_QuantizeRows)
def _quantize_rows(code: KernelCode, args: _QuantizeRows) -> None:
    """Takes as many rows at a time as there are lanes, so that their ranges are one vector."""
    lanes, (*grid, channels) = code.lanes, args.x.shape
    partial = [code.stack(element, lanes * lanes) for element in (I32, U32)]
    ranges = code.stack(F32, 3 * lanes)
    for start in range(0, lanes * lanes, lanes):
        for vectors, neutral in zip(partial, no_extremes(code)):
            (vectors + start).store(neutral)
    with code.flushing():
        for outer, low, high in code.spans(grid):
            for first in code.range(low, high, lanes):
                count = (high - first).at_most(lanes)
                for row in code.range(0, count, never_empty=True):
                    source, extremes = args.x.at(*outer, first + row), no_extremes(code)
                    for lane, mask in _vectors(code, channels, args.unrolled, extremes):
                        widen(extremes, _equalized(source, args.gains, lane, mask))
                    for vectors, extreme in zip(partial, extremes):
                        (vectors + row * lanes).store(extreme)
                highest, lowest = (
                    each_combined(
                        [(vectors + n * lanes).load() for n in range(lanes)], Term.at_least
                    ).bits_as(F32)
                    for vectors in partial
                )
                span = highest - lowest
                inverse = STEPS / span.at_least(LEAST_SPAN)
                zero = (-lowest).rounded_product(inverse).intrinsic("ceil") + args.lowest
                for n, numbers in enumerate((span * (1 / STEPS), zero, inverse)):
                    (ranges + n * lanes).store(numbers)
                for row in code.range(0, count, never_empty=True):
                    own = [(ranges + row + n * lanes).get() for n in range(3)]
                    for n, number in enumerate(own):
                        (args.ranges.at(*outer, first + row) + n).set(number)
                    if args.integers is None:
                        continue
                    source, target = (x.at(*outer, first + row) for x in (args.x, args.integers))
                    inverse, zero = own[_INVERSE].splat(), own[_ZERO].splat() + ROUNDER
                    for lane, mask in _vectors(code, channels, args.unrolled):
                        values = _equalized(source, args.gains, lane, mask)
                        _store_rounded(target + lane, values, inverse, zero, mask)


class _EqualizedImage(Record):
    x = fields.tensor(FLOAT32, rank=4)
    gains = fields.optional(fields.pointer(FLOAT32))
    unrolled = fields.fixed(int)


class _LineExtremes(Record):
    image = fields.nested(_EqualizedImage)
    extremes = fields.tensor(FLOAT32, rank=3)  # [image, y, the highest and the lowest]


@kernel(_LineExtremes)
def _line_extremes(code: KernelCode, args: _LineExtremes) -> None:
    image, (*grid, width, channels) = args.image, args.image.x.shape
    with code.flushing():
        for (number,), low, high in code.spans(grid):
            for y in code.range(low, high):
                extremes = no_extremes(code)
                for x in code.range(0, width, carry=extremes):
                    pixel = image.x.at(number, y, x)
                    for lane, mask in _vectors(code, channels, image.unrolled, extremes):
                        widen(extremes, _equalized(pixel, image.gains, lane, mask))
                for n, extreme in enumerate(extremes):
                    whole = extreme.across_lanes(Term.at_least).lane(0)
                    args.extremes.at(number, y, n).set(whole.bits_as(F32))


class _PaddedIntegers(Record):
    image = fields.nested(_EqualizedImage)
    ranges = fields.tensor(FLOAT32, rank=2)
    integers = fields.tensor(*BYTES, rank=4)  # packed
    top = fields.integer()
    left = fields.integer()


@kernel(_PaddedIntegers)
def _padded_integers(code: KernelCode, args: _PaddedIntegers) -> None:
    image, (_, height, width, channels) = args.image, args.image.x.shape
    *grid, line, _ = args.integers.shape
    with code.flushing():
        for (number,), low, high in code.spans(grid):
            inverse, zero = (args.ranges.at(number, n).get().splat() for n in (_INVERSE, _ZERO))
            zero += ROUNDER
            for y in code.range(low, high):
                count = (y - args.top).within(height).select(width, 0)
                for start, stop in ((code.number(0), args.left), (args.left + count, line)):
                    padding = args.integers.at(number, y, start)
                    for lane, mask in code.vectors((stop - start) * channels):
                        (padding + lane).store(zero.bits_as(I32).to(padding.element), mask)
                for x in code.range(0, count):
                    source = image.x.at(number, y - args.top, x)
                    target = args.integers.at(number, y, x + args.left)
                    for lane, mask in _vectors(code, channels, image.unrolled):
                        values = _equalized(source, image.gains, lane, mask)
                        _store_rounded(target + lane, values, inverse, zero, mask)
