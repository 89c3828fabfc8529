"""Resizing. oneDNN takes over nearest_interp_v2, but picks each pixel by its center."""

from __future__ import annotations

from oarlock.core.types import BOOL, FLOAT32, INT32, INT64
from oarlock.writers.pdmodel.draft import Draft
from oarlock.writers.pdmodel.workarounds.site import Site, Workaround, element


def _one_scale(op: Site, d: Draft) -> str | None:
    """Lite reads a scale for each axis."""
    if "scale" not in op.inputs or op.expected_dims(op.operand("scale")) not in ((), (1,)):
        return None
    op.inputs["scale"] = [d.op("concat", X=_given_scales(op, d, 2))]
    return op.on(d, op.x)


def _nearest(op: Site, d: Draft) -> str | None:
    """The earlier op, which oneDNN leaves alone, is one that OpenVINO cannot read."""
    if op.dtype != FLOAT32:
        return None
    count, scales = len(d.dims(op.x)) - 2, op.attr("scale")
    is_sized = op.inputs.keys() & {"sizetensor", "outsize"} or not (scales or "scale" in op.inputs)
    if is_sized:
        old, new = ((op.expected_dims(x) or ())[2:] for x in (op.x, op.outputs["out"][0]))
        is_whole = bool(new) and all(a > 0 and b > 0 and b % a == 0 for a, b in zip(old, new))
    else:
        is_whole = "scale" not in op.inputs and all(n % 1 == 0 for n in scales)
    if is_whole and not op.attr("align_corners"):
        return None  # Both ways pick the same.
    dims = d.op("shape", dtype=INT32, Input=op.x)
    sizes = [d.cast(element(d, dims, 2 + axis), FLOAT32) for axis in range(count)]
    if is_sized:
        counts = [d.cast(size, FLOAT32) for size in _given_sizes(op, d, count)]
        ratios = [d.op("elementwise_div", X=a, Y=b) for a, b in zip(sizes, counts)]
    else:
        counts, ratios = _by_scales(d, sizes, _given_scales(op, d, count))
    x = op.x
    for axis, measures in reversed(list(enumerate(zip(sizes, counts, ratios), 2))):
        places = _places(d, *measures, op.attr("align_corners"))
        x = d.op("gather", {"axis": axis}, X=x, Index=places)
    return x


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


def _places(d: Draft, size: str, count: str, ratio: str, aligns_corners: bool) -> str:
    """The pixels that Paddle picks along one axis, by its own float32 arithmetic."""
    one, last = d.constant([1], FLOAT32), d.op("scale", {"bias": -1.0}, X=size)
    if aligns_corners:
        steps = d.op("elementwise_max", X=d.op("scale", {"bias": -1.0}, X=count), Y=one)
        ratio = d.op("elementwise_div", X=last, Y=steps)
    places = d.op("range", Start=d.constant([0], FLOAT32), End=count, Step=one)
    source = d.op("elementwise_mul", X=places, Y=ratio)
    if aligns_corners:
        source = d.op("scale", {"bias": 0.5}, X=source)
    return d.cast(d.op("floor", X=d.op("elementwise_min", X=source, Y=last)), INT64)


WORKAROUNDS: list[tuple[str, Workaround]] = [
    ("bilinear_interp_v2", _one_scale),
    ("nearest_interp_v2", _nearest),
]
