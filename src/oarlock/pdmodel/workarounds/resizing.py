"""Resizing. oneDNN takes over nearest_interp_v2, but picks each pixel by its center."""

from __future__ import annotations

from oarlock.core.types import FLOAT32, INT32, INT64
from oarlock.pdmodel.draft import Draft
from oarlock.pdmodel.workarounds.site import Site, Workaround, element


def _one_scale(op: Site, d: Draft) -> str | None:
    """Lite reads a scale for each axis."""
    if "scale" not in op.inputs or op.expected_dims(op.operand("scale")) not in ((), (1,)):
        return None
    scale = d.vector(op.operand("scale"))
    repeated = d.op("concat", X=[scale, scale])
    cut = {"axes": [0], "starts": [0], "ends": [2], "infer_flags": [1]}
    op.inputs["scale"] = [d.op("slice", cut, Input=repeated)]
    return op.on(d, op.x)


def _nearest(op: Site, d: Draft) -> str | None:
    if op.dtype != FLOAT32:
        return None
    rank, scales = len(d.dims(op.x)), op.attr("scale")
    is_sized = bool({"sizetensor", "outsize"} & op.inputs.keys())
    if is_sized or not (scales or "scale" in op.inputs):
        if rank != 4:
            return _by_gathering(op, d, _given_sizes(op, d), None)
        op.becomes("nearest_interp")  # the earlier op, which oneDNN leaves alone
        op.inputs.pop("scale", None)
        if "sizetensor" in op.inputs:
            op.inputs["sizetensor"] = d.sizes(op.inputs["sizetensor"])
        return op.on(d, op.x, scale=0.0)
    if "scale" in op.inputs:  # The first number serves for every axis, if it is alone.
        given = d.vector(op.operand("scale"))
        repeated = d.op("concat", X=[given] * (rank - 2))
        factors = [element(d, repeated, index) for index in range(rank - 2)]
    elif all(n % 1 == 0 for n in scales) and not op.attr("align_corners"):
        return None  # Both ways pick the same.
    else:
        factors = [d.constant([n], FLOAT32) for n in scales]
    return _by_gathering(op, d, None, factors)


def _given_sizes(op: Site, d: Draft) -> list[str]:
    if "sizetensor" in op.inputs:
        return d.sizes(op.inputs["sizetensor"])
    if "outsize" in op.inputs:
        return d.elements(op.operand("outsize"))
    return [d.constant([op.attr(f"out_{side}")], INT32) for side in "dhw"]


def _by_gathering(op: Site, d: Draft, sizes: list[str] | None, factors: list[str] | None) -> str:
    """Paddle's own float32 arithmetic on the places, as ops."""
    x, dims = op.x, d.op("shape", dtype=INT32, Input=op.x)
    one, aligns = d.constant([1], FLOAT32), op.attr("align_corners")

    olds = [d.cast(element(d, dims, axis), FLOAT32) for axis in range(2, len(d.dims(x)))]
    if factors:
        news = [d.op("floor", X=d.op("elementwise_mul", X=n, Y=f)) for n, f in zip(olds, factors)]
    else:
        news = [d.cast(size, FLOAT32) for size in sizes or ()]
    # Paddle copies an input that keeps its size, whatever the scale.
    gaps = [d.op("square", X=d.op("elementwise_sub", X=a, Y=b)) for a, b in zip(olds, news)]
    total = d.op("reduce_sum", {"dim": [0], "keep_dim": True}, X=d.op("concat", X=gaps))
    changes = d.op("greater_equal", None, bool, X=total, Y=one)
    for axis, (old, new) in enumerate(zip(olds, news), 2):
        last = d.op("scale", {"bias": -1.0}, X=old)
        if aligns:
            steps = d.op("elementwise_max", X=d.op("scale", {"bias": -1.0}, X=new), Y=one)
            ratio = d.op("elementwise_div", X=last, Y=steps)
        elif factors:
            ratio = d.op("elementwise_div", X=one, Y=factors[axis - 2])
            ratio = d.op("where", None, FLOAT32, Condition=changes, X=ratio, Y=one)
        else:
            ratio = d.op("elementwise_div", X=old, Y=new)
        places = d.op("range", Start=d.constant([0], FLOAT32), End=new, Step=one)
        source = d.op("elementwise_mul", X=places, Y=ratio)
        source = d.op("scale", {"bias": 0.5}, X=source) if aligns else source
        index = d.cast(d.op("elementwise_min", X=source, Y=last), INT64)
        x = d.op("gather", {"axis": axis}, X=x, Index=index)
    return x


WORKAROUNDS: list[tuple[str, Workaround]] = [
    ("bilinear_interp_v2", _one_scale),
    ("nearest_interp_v2", _nearest),
]
