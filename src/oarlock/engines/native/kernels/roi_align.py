"""RoIAlign on an NHWC image: the mean of bilinear samples in each bin of each box."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from oarlock.core.ops.regions import RoiAlign
from oarlock.core.types import FLOAT32, INT32, INT64
from oarlock.engines.native.base.sizes import ceil_div
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import F32, I64
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.schedule.launches import Launches, Work

_LARGEST_COORDINATE = 2**31
_LARGEST_BIN = 2**20  # in pixels; beyond this, float32 could not tell its samples apart


class _RoiAlign(Record):
    op = fields.fixed(RoiAlign)
    x = fields.tensor(FLOAT32, rank=4)  # [image, y, x, channel]
    boxes = fields.tensor(FLOAT32, rank=2)
    images = fields.tensor(INT32, INT64, rank=1)
    out = fields.tensor(FLOAT32, rank=4)  # [box, y, x, channel]
    bad_image = fields.integer()
    bad_box = fields.integer()
    huge_bin = fields.integer()


def roi_align(
    launches: Launches, op: RoiAlign, x: View, boxes: View, images: View, out: View
) -> None:
    call = _roi_align(
        op=op,
        x=x,
        boxes=boxes,
        images=images,
        out=out,
        bad_image=launches.fault("index {} is out of range for size {}"),
        huge_bin=launches.fault("a box's bins are past the limit of {} pixels"),
        bad_box=launches.fault("a box has a coordinate that is huge or not a number"),
    )
    samples = (op.samples or 2) ** 2 * op.sizes[0] * op.sizes[1]
    cycles = samples * (20 + 4 * ceil_div(x.shape[3], launches.target.lanes))
    launches.add("roi align", call, Work(out.shape[0], cycles), out)


class _Axis(NamedTuple):
    """How one box is sampled along one axis."""

    start: Term
    step: Term  # from one bin to the next
    taken: Term  # samples in a bin
    size: Term

    @staticmethod
    def of(code: KernelCode, op: RoiAlign, start: Term, end: Term, bins: int, size: Term) -> _Axis:
        step = (end - start if op.aligned else (end - start).at_least(1)) / bins
        count = code.number(op.samples) if op.samples else step.intrinsic("ceil").to(I64)
        return _Axis(start, step, count, size)

    def samples(self, code: KernelCode, number: Term) -> Iterator[list[tuple[Term, Term]]]:
        """For each sample of a bin that is near the image: two pixels, with their shares."""
        count, length = self.taken.to(F32), self.size.to(F32)
        first, end = self._near(code, number)
        for nth in code.range(first, end):
            offset = number.to(F32) + (nth.to(F32) + 0.5) / count
            place = self.start + self.step.rounded_product(offset)
            with code.when((place >= -1) & (place <= length)):
                place = place.at_least(0).at_most(length - 1)
                below = place.to(I64).at_most(self.size - 1)
                upper = (place - below.to(F32)) / count
                yield [(below, 1 / count - upper), ((below + 1).at_most(self.size - 1), upper)]

    def _near(self, code: KernelCode, number: Term) -> tuple[Term, Term]:
        """The range of samples that can hit the image, so that a huge box costs no extra time."""
        # Its samples then lie about one pixel apart.
        is_long = (self.taken > 2 * self.size + 8) & (self.step > self.taken.to(F32) - 2)
        origin = self.start + self.step * number.to(F32)
        first = ((-2 - origin) * self.taken.to(F32) / self.step).to(I64).at_least(0)
        end = (first + self.size + 8).at_most(self.taken)
        return is_long.select(first, 0), is_long.select(end, self.taken)


@kernel(_RoiAlign)
def _roi_align(code: KernelCode, args: _RoiAlign) -> None:
    op, (count, height, width, channels) = args.op, args.x.shape
    for box in code.units():
        image = args.images.at(box).get().to(I64)
        corners = [args.boxes.at(box, n).get() for n in range(4)]
        corners = [corner.rounded_product(corner.like(op.scale)) for corner in corners]
        sane = [corner.intrinsic("fabs") < _LARGEST_COORDINATE for corner in corners]
        is_sane = sane[0] & sane[1] & sane[2] & sane[3]
        code.report(~is_sane, args.bad_box)
        if not op.samples:
            is_sane &= corners[2] - corners[0] < _LARGEST_BIN * op.sizes[1]
            is_sane &= corners[3] - corners[1] < _LARGEST_BIN * op.sizes[0]
            code.report(~is_sane, args.huge_bin, _LARGEST_BIN)
        code.report(~image.within(count), args.bad_image, image, count)
        with code.when(is_sane & image.within(count)):
            left, top, right, bottom = (corner - 0.5 * op.aligned for corner in corners)
            down = _Axis.of(code, op, top, bottom, op.sizes[0], height)
            across = _Axis.of(code, op, left, right, op.sizes[1], width)
            for y in code.range(0, op.sizes[0]):
                for x in code.range(0, op.sizes[1]):
                    total = args.out.at(box, y, x)
                    for lane, mask in code.vectors(channels):
                        (total + lane).store(code.vector(0), mask)
                    for rows in down.samples(code, y):
                        for columns in across.samples(code, x):
                            taps = [
                                (args.x.at(image, row, column), (share * other).splat())
                                for row, share in rows
                                for column, other in columns
                            ]
                            _add_sample(code, total, taps, channels)


def _add_sample(
    code: KernelCode, total: Pointer, taps: list[tuple[Pointer, Term]], channels: Term
) -> None:
    for lane, mask in code.vectors(channels):
        value = (total + lane).load(mask)
        for pixel, share in taps:
            value = (pixel + lane).load(mask).fma(share, value)
        (total + lane).store(value, mask)
