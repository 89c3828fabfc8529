"""Resizing. oneDNN takes over nearest_interp_v2, but picks each pixel by its center."""

from __future__ import annotations

from oarlock.core.types import FLOAT32, INT32, INT64
from oarlock.pdmodel.draft import Draft
from oarlock.pdmodel.workarounds.site import Site, Workaround


def _one_scale(op: Site, d: Draft) -> str | None:
    """Lite reads a scale for each axis."""
    if "scale" not in op.inputs or d.types[op.operand("scale")].size != 1:
        return None
    scale = d.vector(op.operand("scale"))
    op.inputs["scale"] = [d.op("concat", X=[scale] * (len(d.dims(op.x)) - 2))]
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
        return op.on(d, op.x, scale=0.0)
    if "scale" in op.inputs:
        factors = d.elements(op.operand("scale"), FLOAT32)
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

    def element(axis: int) -> str:
        cut = {"axes": [0], "starts": [axis], "ends": [axis + 1], "infer_flags": [1]}
        return d.cast(d.op("slice", cut, Input=dims), FLOAT32)

    olds = list(map(element, range(2, len(d.dims(x)))))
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
    ("nearest_interp_v2 bilinear_interp_v2", _one_scale),
    ("nearest_interp_v2", _nearest),
]
