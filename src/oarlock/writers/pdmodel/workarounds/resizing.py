"""Resizes that oneDNN or Paddle Lite would sample elsewhere than Paddle, written as gathers."""

from __future__ import annotations

from typing import NamedTuple

from oarlock.core.types import BOOL, FLOAT32, INT32, INT64
from oarlock.writers.pdmodel.draft import Draft
from oarlock.writers.pdmodel.workarounds.site import Site, Workaround, element


class _ResizedAxis(NamedTuple):
    """All but `number` name float32 variables of one element."""

    number: int
    last: str  # the input's last index
    new_size: str
    step: str  # through the input, from one new pixel to the next


def _nearest(op: Site, d: Draft) -> str | None:
    """oneDNN picks each pixel by its center, so the pixels are gathered instead.

    It leaves the older nearest_interp alone, but OpenVINO cannot read that op.
    """
    if op.dtype != FLOAT32:
        return None
    if _is_sized(op):
        old, new = ((op.expected_dims(x) or ())[2:] for x in (op.x, op.outputs["out"][0]))
        is_whole = bool(new) and all(a > 0 and b > 0 and b % a == 0 for a, b in zip(old, new))
    else:
        is_whole = "scale" not in op.inputs and all(n % 1 == 0 for n in op.attr("scale"))
    if is_whole and not op.attr("align_corners"):
        return None  # Both ways pick the same.
    x = op.x
    for axis in reversed(_axes(op, d)):
        source = _coordinates(d, axis)
        if op.attr("align_corners"):
            source = d.op("scale", {"bias": 0.5}, X=source)
        x = _pixels_at(d, x, axis, d.op("floor", X=source))
    return x


def _bilinear(op: Site, d: Draft) -> str | None:
    if op.dtype != FLOAT32 or not _is_unsafe_bilinear(op):
        return None
    x, zero, one = op.x, d.constant([0], FLOAT32), d.constant([1], FLOAT32)
    is_centered = op.attr("align_mode") == 0 and not op.attr("align_corners")
    for axis in reversed(_axes(op, d)):
        # Paddle takes a single new pixel from the start of the axis.
        is_long = d.op("greater_than", None, BOOL, X=axis.new_size, Y=one)
        step = d.op("where", None, FLOAT32, Condition=is_long, X=axis.step, Y=zero)
        source = _coordinates(d, axis._replace(step=step), 0.5 if is_centered else 0.0)
        source = d.op("elementwise_max", X=source, Y=zero)
        before = d.op("floor", X=source)
        low = _pixels_at(d, x, axis, before)
        high = _pixels_at(d, x, axis, d.op("scale", {"bias": 1.0}, X=before))
        shape = {"shape": [-1 if other == axis.number else 1 for other in range(4)]}
        weight = d.op("reshape2", shape, X=d.op("elementwise_sub", X=source, Y=before))
        rest = d.op("scale", {"scale": -1.0, "bias": 1.0}, X=weight)
        low, high = (d.op("elementwise_mul", X=y, Y=k) for y, k in ((low, rest), (high, weight)))
        x = d.op("elementwise_add", X=low, Y=high)
    return x


def _is_unsafe_bilinear(op: Site) -> bool:
    old, new = ((op.expected_dims(x) or (-1,) * 4)[2:] for x in (op.x, op.outputs["out"][0]))
    if any(b == 1 != a for a, b in zip(old, new)) and not op.attr("align_corners"):
        return True  # OpenVINO samples the middle of the axis, and Paddle its start.
    if _is_sized(op):
        return False
    # Lite misreads a scale tensor, and steps by the ratio of the sizes instead of the scale.
    pairs = zip(op.attr("scale"), old)
    is_exact = all(k % 1 == 0 or (size > 0 and size * k % 1 == 0) for k, size in pairs)
    return "scale" in op.inputs or not (is_exact or op.attr("align_corners"))


def _is_sized(op: Site) -> bool:
    """Whether the op is given the new size, and not a scale."""
    has_scale = op.attr("scale") or "scale" in op.inputs
    return bool(op.inputs.keys() & {"sizetensor", "outsize"}) or not has_scale


def _axes(op: Site, d: Draft) -> list[_ResizedAxis]:
    rank = len(d.dims(op.x))
    dims, one = d.op("shape", dtype=INT32, Input=op.x), d.constant([1], FLOAT32)
    sizes = [d.cast(element(d, dims, axis), FLOAT32) for axis in range(2, rank)]
    if _is_sized(op):
        counts = [d.cast(size, FLOAT32) for size in _given_sizes(op, d, rank - 2)]
        steps = [d.op("elementwise_div", X=a, Y=b) for a, b in zip(sizes, counts)]
    else:
        counts, steps = _by_scales(d, sizes, _given_scales(op, d, rank - 2))
    lasts = [d.op("scale", {"bias": -1.0}, X=size) for size in sizes]
    if op.attr("align_corners"):
        gaps = (
            d.op("elementwise_max", X=d.op("scale", {"bias": -1.0}, X=n), Y=one) for n in counts
        )
        steps = [d.op("elementwise_div", X=a, Y=b) for a, b in zip(lasts, gaps)]
    return list(map(_ResizedAxis, range(2, rank), lasts, counts, steps))


def _given_sizes(op: Site, d: Draft, count: int) -> list[str]:
    if "sizetensor" in op.inputs:
        return d.sizes(op.inputs["sizetensor"])
    if "outsize" in op.inputs:
        return [element(d, op.operand("outsize"), index) for index in range(count)]
    return [d.constant([op.attr(f"out_{side}")], INT32) for side in "dhw"[-count:]]


def _given_scales(op: Site, d: Draft, count: int) -> list[str]:
    if "scale" not in op.inputs:
        return [d.constant([n], FLOAT32) for n in op.attr("scale")]
    repeated = d.op("concat", X=[d.vector(op.operand("scale"))] * count)  # One may serve for all.
    return [element(d, repeated, index) for index in range(count)]


def _by_scales(d: Draft, sizes: list[str], scales: list[str]) -> tuple[list[str], list[str]]:
    """The new sizes, and each axis's step through the input."""
    one = d.constant([1], FLOAT32)
    counts = [d.op("floor", X=d.op("elementwise_mul", X=n, Y=k)) for n, k in zip(sizes, scales)]
    # Paddle copies an input that keeps its size, whatever the scale.
    gaps = d.op("elementwise_sub", X=d.op("concat", X=sizes), Y=d.op("concat", X=counts))
    widest = d.op("reduce_max", {"dim": [0], "keep_dim": True}, X=d.op("abs", X=gaps))
    changes = d.op("greater_equal", None, BOOL, X=widest, Y=one)
    ratios = (d.op("elementwise_div", X=one, Y=scale) for scale in scales)
    return counts, [d.op("where", None, FLOAT32, Condition=changes, X=x, Y=one) for x in ratios]


def _coordinates(d: Draft, axis: _ResizedAxis, offset: float = 0.0) -> str:
    """Of each new pixel in the input, by Paddle's own float32 arithmetic."""
    start, one = d.constant([offset], FLOAT32), d.constant([1], FLOAT32)
    places = d.op("range", Start=start, End=axis.new_size, Step=one)
    source = d.op("elementwise_mul", X=places, Y=axis.step)
    return d.op("scale", {"bias": -offset}, X=source) if offset else source


def _pixels_at(d: Draft, x: str, axis: _ResizedAxis, places: str) -> str:
    index = d.cast(d.op("elementwise_min", X=places, Y=axis.last), INT64)
    return d.op("gather", {"axis": axis.number}, X=x, Index=index)


WORKAROUNDS: list[tuple[str, Workaround]] = [
    ("bilinear_interp_v2", _bilinear),
    ("nearest_interp_v2", _nearest),
]
