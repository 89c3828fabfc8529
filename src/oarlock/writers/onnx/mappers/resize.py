"""Resampling: by ONNX's Resize where that reads the same pixels, and by gathering where not."""

from __future__ import annotations

import numpy as np

from oarlock.core.graph import Value
from oarlock.core.ops.resample import CropAndResample, Resample
from oarlock.core.ops.resize import Resize
from oarlock.core.types import FLOAT32, FLOAT64, INT64, Dim
from oarlock.errors import UnsupportedError
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.registry import maps

_CUBIC = -0.75
_WIDEST = 1 << 15  # Rounding is compared up to this size where the real one is unknown.
_GRID = 1 << 10  # A multiple of its inverse, times a size, is exact even in float32.
_MAPPINGS = {
    "asymmetric": "asymmetric",
    "half_pixel": "pytorch_half_pixel",  # Like Paddle, it starts a lone output at the first input.
    "align_corners": "align_corners",
}


@maps(Resize)
def resize(op: Resize, g: OnnxBuilder, x: Value, target: Value) -> Value:
    if target.type.dims != (x.rank - 2,):
        target = g.reshape(target, [x.rank - 2])
    space, counts = x.shape[2:], op.infer(x.type, target.type).shape[2:]
    if space == counts and None not in space:
        return x
    factors = _whole_factors(target, space, counts)
    if not _resize_agrees(op, x, target, counts, factors):
        return _by_gathering(op, g, x, target)
    if factors and g.opset < 11 and op.mapping == "asymmetric" and op.mode != "cubic":
        listed = [1.0, 1.0, *map(float, factors)]
        if g.opset < 9:
            return g.onnx("Upsample", x, mode=op.mode, scales=listed)
        op_type = "Upsample" if g.opset == 9 else "Resize"
        return g.onnx(op_type, x, g.constant(listed, FLOAT32), mode=op.mode)
    unused = g.constant([], FLOAT32) if g.opset < 13 else None
    scales, sizes = unused, None
    if factors:
        scales = g.constant([1, 1, *factors], FLOAT32)
    elif target.dtype == FLOAT32 and op.mapping != "align_corners":
        scales = g.concat([g.constant([1, 1], FLOAT32), target], 0)
    else:
        sizes = g.ints([g.narrow(g.shape(x), 0, 0, 2), _counts(g, x, target)])
    rounding = "round_prefer_ceil" if op.mapping == "align_corners" else "floor"
    return g.onnx(
        "Resize",
        x,
        unused,
        scales,
        sizes,
        coordinate_transformation_mode=_MAPPINGS[op.mapping],
        mode=op.mode,
        nearest_mode=rounding if op.mode == "nearest" else None,
    )


def _whole_factors(target: Value, space: tuple[Dim, ...], counts: tuple[Dim, ...]) -> list[int]:
    """The factor for each axis, if all are known whole numbers."""
    if target.dtype == FLOAT32:
        factors = [0.5] if target.constant is None else target.constant.tolist()
    else:
        factors = [count / size if count and size else 0.5 for size, count in zip(space, counts)]
    return [int(n) for n in factors] if all(n % 1 == 0 for n in factors) else []


def _resize_agrees(
    op: Resize, x: Value, target: Value, counts: tuple[Dim, ...], factors: list[int]
) -> bool:
    if target.dtype == FLOAT64:  # ONNX's scales are float32, and may give another size.
        return False
    if op.mode == "linear":
        return x.dtype != FLOAT64 and x.rank in (4, 5)
    if op.mode == "cubic":
        # ONNX Runtime moves transposes through a Resize, and then cannot shrink a cubic one.
        sides = zip(x.shape[2:], counts)
        grows = bool(factors) or all(size and n and n >= size for size, n in sides)
        several = min(factors, default=0) > 1 or all(n and n > 1 for n in counts)
        return (
            x.dtype != FLOAT64 and x.rank == 4 and grows and (several or op.mapping != "half_pixel")
        )
    # Nearest picks another pixel wherever rounding falls the other way, and runtimes round as they
    # like. A whole factor leaves them no choice, so it is enough that Paddle's picks are exact.
    if not factors or op.mapping != "asymmetric" or x.dtype in (FLOAT64, INT64):
        return False
    for known, factor in zip(x.shape[2:], factors):
        size = known or -(-_WIDEST // factor)
        picks, _ = op.taps(size, size * factor, factor if target.dtype == FLOAT32 else None)
        if not np.array_equal(picks[:, 0], np.arange(size * factor) // factor):
            return False
    return True


def _counts(g: OnnxBuilder, x: Value, target: Value) -> Value:
    if target.dtype.kind != "f":
        return g.cast(target, INT64)
    return g.cast(g.mul(g.cast(g.narrow(g.shape(x), 0, 2), target.dtype), target), INT64)


def _by_gathering(op: Resize, g: OnnxBuilder, x: Value, target: Value) -> Value:
    """`Resize.taps`, worked out in the graph."""
    space, counts = g.narrow(g.shape(x), 0, 2), _counts(g, x, target)
    ratios = _ratios(op, g, space, counts, target)
    for axis in reversed(range(2, x.rank)):  # The last axis is the slowest to gather along.
        size, count, ratio = (g.gather(v, g.ints([axis - 2])) for v in (space, counts, ratios))
        source = _source(op, g, g.cast(g.arange(count), FLOAT32), ratio)
        below = g.apply("floor", source)
        terms: list[Value] = []
        for offset, weight in _weights(op, g, g.sub(source, below)):
            index = g.add(below, offset) if offset else below
            if offset < 0 or op.mapping == "half_pixel":
                index = g.apply("relu", index)
            index = g.apply("min", index, g.cast(g.sub(size, 1), FLOAT32))
            term = g.gather(x, g.cast(index, INT64), axis, wraps=False)
            if weight is not None:
                term = g.mul(term, g.unsqueeze(g.cast(weight, x.dtype), range(1, x.rank - axis)))
            terms.append(g.add(terms[-1], term) if terms else term)
        x = terms[-1]
    return x


def _ratios(op: Resize, g: OnnxBuilder, space: Value, counts: Value, target: Value) -> Value:
    if op.mapping == "align_corners":
        ratios = _quotient(op, g, g.sub(space, 1), g.sub(counts, 1))
    elif target.dtype.kind == "f":
        ratios = g.cast(g.div(1, target), FLOAT32)
    else:
        ratios = _quotient(op, g, space, counts)
    ratios = g.where(g.apply("equal", counts, 1), 0, ratios)
    if target.dtype.kind != "f" and (op.mode, op.mapping) != ("cubic", "half_pixel"):
        return ratios
    return g.where(g.reduce("all", g.apply("equal", space, counts)), 1, ratios)  # Paddle copies.


def _quotient(op: Resize, g: OnnxBuilder, a: Value, b: Value) -> Value:
    """a / b, correctly rounded in float32, since the last bit picks the nearest pixel.

    OpenVINO multiplies by 1 / b, and so finds 61 / 122 below a half. Dividing only a small
    remainder avoids that.
    """
    if op.mode != "nearest":
        return g.div(g.cast(a, FLOAT32), g.cast(b, FLOAT32))
    a, b = g.cast(a, FLOAT64), g.cast(b, FLOAT64)
    coarse = g.mul(g.apply("round", g.mul(g.div(a, b), _GRID)), 1 / _GRID)
    return g.cast(g.add(coarse, g.div(g.sub(a, g.mul(coarse, b)), b)), FLOAT32)


def _source(op: Resize, g: OnnxBuilder, places: Value, ratio: Value) -> Value:
    if op.mapping == "half_pixel":
        source = g.sub(g.mul(ratio, g.add(places, 0.5)), 0.5)
        return g.apply("relu", source) if op.mode == "linear" else source
    source = g.mul(ratio, places)
    return g.add(source, 0.5) if (op.mode, op.mapping) == ("nearest", "align_corners") else source


def _weights(op: Resize, g: OnnxBuilder, t: Value) -> list[tuple[int, Value | None]]:
    if op.mode == "nearest":
        return [(0, None)]
    if op.mode == "linear":
        return [(0, g.sub(1, t)), (1, t)]

    def near(d: Value) -> Value:
        return g.add(g.mul(g.mul(g.sub(g.mul(d, _CUBIC + 2), _CUBIC + 3), d), d), 1)

    def far(d: Value) -> Value:
        return g.mul(g.sub(g.mul(g.add(g.mul(g.sub(d, 5), d), 8), d), 4), _CUBIC)

    return [(-1, far(g.add(t, 1))), (0, near(t)), (1, near(g.sub(1, t))), (2, far(g.sub(2, t)))]


@maps(Resample, CropAndResample, since=11)
def resample(
    op: Resample | CropAndResample, g: OnnxBuilder, x: Value, target: Value, *window: Value
) -> Value:
    how = op.how if isinstance(op, CropAndResample) else op
    unused = g.constant([], FLOAT32) if g.opset < 13 else None
    is_stretched = how.aspect == "stretch"
    roi, scales, sizes = unused, unused, None
    if window:
        starts, ends = (g.narrow(window[0], 0, *span) for span in ((0, x.rank - 2), (x.rank - 2,)))
        whole = [g.constant([0, 0], FLOAT32), starts, g.constant([1, 1], FLOAT32), ends]
        roi = g.concat(whole, 0) if is_stretched else window[0]
    if target.dtype.kind == "f":
        scales = g.concat([g.constant([1, 1], FLOAT32), target], 0)
    else:
        sizes = g.ints([g.narrow(g.shape(x), 0, 0, 2), target]) if is_stretched else target
    if how.mapping == "half_pixel_symmetric":
        g.require(19)
    if how.rounding == "simple" and how.mode == "nearest":
        if target.constant is None or target.constant.min() < 1 < target.constant.max():
            raise UnsupportedError("opset 10's rounding has no later form for these scales")
        rounding = "ceil" if target.constant.min() < 1 else "floor"
    else:
        rounding = how.rounding
    return g.onnx(
        "Resize",
        x,
        roi,
        scales,
        sizes,
        antialias=how.antialias or None,
        axes=None if is_stretched else list(range(2, x.rank)),
        coordinate_transformation_mode=how.mapping,
        cubic_coeff_a=how.cubic if how.mode == "cubic" else None,
        exclude_outside=how.exclude_outside or None,
        extrapolation_value=op.fill if isinstance(op, CropAndResample) else None,
        keep_aspect_ratio_policy=None if is_stretched else how.aspect,
        mode=how.mode,
        nearest_mode=rounding if how.mode == "nearest" else None,
    )
