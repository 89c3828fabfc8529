"""Computes the lookup tables that drive pooling and resizing: one small table for each axis."""

from __future__ import annotations

import numpy as np

from oarlock.core.ops.pool import Pool, Pooling
from oarlock.core.ops.resample import TIE, Resample
from oarlock.core.ops.resize import CUBIC_SLOPE, Resize
from oarlock.core.types import FLOAT32, INT64
from oarlock.engines.native.base.sizes import Size
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import F32, F64, I64
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.records import Encoded, Record
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.sampling import Blend
from oarlock.engines.native.schedule.launches import Launches

TAPS = {"nearest": 1, "linear": 2, "cubic": 4}


class _Sliding(Record):
    window = fields.integer()
    stride = fields.integer()
    before = fields.integer()
    exclusive = fields.integer()


class _Windows(Record):
    size = fields.integer()
    sliding = fields.optional(fields.nested(_Sliding))  # None is adaptive pooling
    windows = fields.tensor(INT64, rank=2)
    factors = fields.pointer(FLOAT32)


def pooling_tables(
    launches: Launches, op: Pooling, axis: int, size: Size, count: Size
) -> tuple[View, View]:
    """For each output place: a row of (start, end, divisor), and the divisor's reciprocal."""
    sliding = None
    if isinstance(op, Pool):
        sliding = _Sliding.encode(
            window=op.window[axis],
            stride=op.strides[axis],
            before=op.padding(axis, size)[0],  # type: ignore[arg-type]
            exclusive=int(op.exclusive),
        )
    windows, factors = launches.allocate((count, 3), INT64), launches.allocate((count,), FLOAT32)
    call = _windows(size=size, sliding=sliding, windows=windows, factors=factors)
    launches.add_table("windows", call, 20 * count, windows)
    return windows, factors


@kernel(_Windows)
def _windows(code: KernelCode, args: _Windows) -> None:
    size, count, sliding = args.size, args.windows.shape[0], args.sliding
    for place in code.range(0, count):
        if sliding is None:
            start, end = place * size // count, ((place + 1) * size).ceil_div(count)
            divisor = end - start
        else:
            first = place * sliding.stride - sliding.before
            last = (first + sliding.window).at_most(size + sliding.before)
            start, end = first.at_least(0), last.at_most(size)
            divisor = sliding.exclusive.differs(0).select(end - start, last - first)
        for column, word in enumerate((start, end, divisor)):
            args.windows.at(place, column).set(word)
        (args.factors + place).set(1 / divisor.to(F32))


class _Taps(Record):
    op = fields.fixed(Resize)
    size = fields.integer()
    count = fields.integer()
    # What the op divides places by if it is a `Resample`, and else multiplies them by.
    scale = fields.optional(fields.scalar())
    blend = fields.nested(Blend)


def resizing_tables(
    launches: Launches, op: Resize, scale: float | None, size: Size, count: Size
) -> Encoded:
    taps = TAPS[op.mode]
    indices, shares = (launches.allocate((count, taps), dtype) for dtype in (INT64, FLOAT32))
    blend = Blend.encode(taps=taps, indices=indices, shares=shares)
    factor = np.array(scale if isinstance(op, Resample) else 1 / scale, FLOAT32) if scale else None
    call = _taps(op=op, size=size, count=count, scale=factor, blend=blend)
    launches.add_table("taps", call, 20 * count, indices)
    return blend


@kernel(_Taps)
def _taps(code: KernelCode, args: _Taps) -> None:
    op, taps = args.op, args.blend.taps
    size, count = args.size.to(F32), args.count.to(F32)
    given = None if args.scale is None else args.scale.get()
    for place in code.range(0, args.count):
        if isinstance(op, Resample):
            source = _onnx_source(op, place.to(F32), size, count, given or count / size)
        else:
            source = _paddle_source(op, place.to(F32), size, count, given or size / count)
        below = source.intrinsic("floor")
        indices = [below.to(I64) + (tap - (taps - 1) // 2) for tap in range(taps)]
        weights = _weights(op, source - below)
        if isinstance(op, Resample) and op.exclude_outside and taps > 1:
            weights = [n.within(args.size).select(x, 0) for n, x in zip(indices, weights)]
            total = sum(weights[1:], weights[0])
            weights = [weight / total.equals(0).select(1, total) for weight in weights]
        for tap, (index, weight) in enumerate(zip(indices, weights)):
            (args.blend.indices + place * taps + tap).set(index.at_most(args.size - 1).at_least(0))
            (args.blend.shares + place * taps + tap).set(weight)


def _paddle_source(op: Resize, place: Term, size: Term, count: Term, ratio: Term) -> Term:
    """Where in the input an output lies, rounded as `Resize.taps` does."""
    if op.mapping == "align_corners":
        ratio = (size - 1) / (count - 1)
    ratio = count.equals(1).select(0, ratio)
    if op.mapping == "half_pixel":
        source = ratio.rounded_product(place + 0.5) - 0.5
    else:
        source = ratio.rounded_product(place)
    if op.mode == "nearest" and op.mapping == "align_corners":
        return source + 0.5
    return source.at_least(0) if op.mode == "linear" else source


def _onnx_source(op: Resample, place: Term, size: Term, count: Term, scale: Term) -> Term:
    """Likewise for `Resample`. For its nearest mode, the result is whole."""
    if op.mapping == "asymmetric":
        source = place / scale
    elif op.mapping == "tf_half_pixel_for_nn":
        source = (place + 0.5) / scale
    elif op.mapping == "align_corners":
        source = place * (size - 1) / (count - 1)
    elif op.mapping == "half_pixel_symmetric":
        offset = size * 0.5 * (1 - count / (scale * size))
        source = (offset.to(F64) + (place.to(F64) + 0.5) / scale.to(F64) - 0.5).to(F32)
    else:
        source = (place + 0.5) / scale - 0.5
    if op.mapping in ("align_corners", "pytorch_half_pixel"):
        source = (count > 1).select(source, place)
    if op.mode != "nearest" or op.rounding == "floor":
        return source
    if op.rounding == "round_prefer_floor":
        return (source.to(F64) - 0.5 - TIE).intrinsic("ceil").to(F32)
    if op.rounding == "round_prefer_ceil":
        return (source.to(F64) + 0.5 + TIE).intrinsic("floor").to(F32)
    above = source.intrinsic("ceil")
    return above if op.rounding == "ceil" else (scale < 1).select(above, source)


def _weights(op: Resize, t: Term) -> list[Term]:
    """For an output that lies a fraction `t` past an input."""
    if op.mode != "cubic":
        return [t.like(1)] if op.mode == "nearest" else [1 - t, t]
    slope = op.cubic if isinstance(op, Resample) else CUBIC_SLOPE
    near = [(d * (slope + 2) - (slope + 3)) * d * d + 1 for d in (t, 1 - t)]
    far = [(((d - 5) * d + 8) * d - 4) * slope for d in (t + 1, 2 - t)]
    return [far[0], *near, far[1]]
