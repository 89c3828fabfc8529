"""Ops that cut, join and pad along axes."""

from __future__ import annotations

from oarlock.core.graph import Value
from oarlock.core.ops.indexing import ScatterNd
from oarlock.core.ops.slicing import END, Concat, Pad, SetSlice, Slice
from oarlock.core.types import INT64, check_axes, check_axis
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.registry import maps

_INT32_MAX = 2**31 - 1


@maps(Slice)
def slice_(op: Slice, g: OnnxBuilder, x: Value, *bounds: Value) -> Value:
    if not op.axes:
        return x
    axes, (starts, ends, steps) = check_axes(op.axes, x.rank), map(g.ints, bounds)
    plain = steps.constant is not None and bool((steps.constant == 1).all())
    if plain and starts.constant is not None and ends.constant is not None:
        reach = zip(axes, starts.constant.tolist(), ends.constant.tolist())
        if all(start == 0 and end >= (x.shape[axis] or END) for axis, start, end in reach):
            return x
    if plain and g.opset < 10 and starts.constant is not None and ends.constant is not None:
        return g.onnx("Slice", x, axes=axes, starts=starts.constant, ends=ends.constant)
    if g.opset < 10 and steps.constant is not None:
        for index, (axis, step) in enumerate(zip(axes, steps.constant.tolist())):
            start, end = (g.gather(bound, g.ints([index])) for bound in (starts, ends))
            x = g.gather(x, _picked(g, g.dim(x, axis), start, end, step), axis, wraps=False)
        return x
    if steps.constant is None or (steps.constant < 0).any():
        starts, ends = _backward_bounds(g, g.gather(g.shape(x), g.ints(axes)), starts, ends, steps)
    dynamic = [axis for axis in axes if x.shape[axis] is None]
    if g.opset == 10 and dynamic and ends.constant is not None:
        # Given constant bounds, that opset infers that a dynamic axis keeps its size.
        ends = g.add(ends, g.mul(g.dim(x, dynamic[0]), 0))
    return g.onnx("Slice", x, starts, ends, g.ints(axes), None if plain else steps)


def _picked(g: OnnxBuilder, size: Value, start: Value, end: Value, step: int) -> Value:
    """The places that a slice picks, for an opset whose Slice has only fixed bounds and no step."""
    lowest, highest = (0, size) if step > 0 else (-1, g.sub(size, 1))

    def clamped(bound: Value) -> Value:
        counted = g.add(bound, g.mul(g.cast(g.apply("less", bound, 0), INT64), size))
        return g.apply("min", g.apply("max", counted, lowest), highest)

    first, last = clamped(start), clamped(end)
    span = g.sub(last, first) if step > 0 else g.sub(first, last)
    count = g.div(g.add(g.apply("max", span, 0), abs(step) - 1), abs(step))
    return g.add(first, g.mul(g.arange(count), step))


def _backward_bounds(
    g: OnnxBuilder, sizes: Value, starts: Value, ends: Value, steps: Value
) -> tuple[Value, Value]:
    """Going backward, two kinds of slice are empty in Python and not in ONNX Runtime."""
    backward = g.apply("less", steps, 0)
    # It reads the largest integers as "to the front".
    ends = g.where(g.apply("and", backward, g.apply("greater_equal", ends, _INT32_MAX)), -1, ends)
    if starts.constant is not None and (starts.constant >= -1).all():
        return starts, ends
    # ONNX moves a start that lies before the axis onto its first element.
    before = g.apply("and", backward, g.apply("less", starts, g.apply("neg", sizes)))
    return starts, g.where(before, 0, ends)


@maps(SetSlice, since=11)
def set_slice(op: SetSlice, g: OnnxBuilder, x: Value, update: Value, *bounds: Value) -> Value:
    """Brings the sliced axes to the front, and scatters at the places that the slice picks."""
    axes = check_axes(op.axes, x.rank)
    if not axes:
        return g.expand(update, g.shape(x))
    rest = [axis for axis in range(x.rank) if axis not in axes]
    places = [
        g.slice(g.arange(g.dim(x, axis)), [0], *(g.narrow(g.ints(b), 0, i, i + 1) for b in bounds))
        for i, axis in enumerate(axes)
    ]
    counts = [g.shape(along) for along in places]
    grid = []
    for i, along in enumerate(places):
        along = g.unsqueeze(along, [j for j in range(len(axes) + 1) if j != i])
        grid.append(along if len(axes) == 1 else g.expand(along, [*counts, 1]))
    order = [*axes, *rest]
    update = g.transpose(g.unsqueeze(update, range(x.rank - update.rank)), order)
    update = g.expand(update, [*counts, *(g.dim(x, axis) for axis in rest)])
    written = g.emit(ScatterNd(), g.transpose(x, order), g.concat(grid, -1), update)
    return g.transpose(written, [order.index(axis) for axis in range(x.rank)])


@maps(Concat)
def concat(op: Concat, g: OnnxBuilder, *parts: Value) -> Value:
    axis = check_axis(op.axis, parts[0].rank)
    filled = [part for part in parts if part.shape[axis] != 0] or list(parts[:1])
    return g.onnx("Concat", *filled, axis=axis) if len(filled) > 1 else filled[0]


@maps(Pad)
def pad(op: Pad, g: OnnxBuilder, x: Value, pads: Value, fill: Value) -> Value:
    pads, fill = g.ints(pads), g.scalar(fill)
    amounts = pads.constant
    if amounts is not None and not amounts.any():
        return x
    crops = amounts is None or bool((amounts < 0).any())
    if op.mode == "wrap" or (crops and op.mode != "constant"):
        return _pad_by_gathering(op, g, x, pads)
    if g.opset < 11 and amounts is not None and fill.constant is not None and x.dtype == "float32":
        return g.onnx("Pad", x, mode=op.mode, pads=amounts, value=float(fill.constant))
    return g.onnx("Pad", x, pads, fill if op.mode == "constant" else None, mode=op.mode)


def _pad_by_gathering(op: Pad, g: OnnxBuilder, x: Value, pads: Value) -> Value:
    """For wrapping, which came late to ONNX, and for crops, which ONNX makes before it pads."""
    amounts = pads.type.ints() or (None,) * (2 * x.rank)
    for axis in range(x.rank):
        if amounts[axis] == amounts[axis + x.rank] == 0:
            continue
        before, after = (g.gather(pads, g.ints([i])) for i in (axis, axis + x.rank))
        size = g.dim(x, axis)
        last = g.sub(size, 1)
        places = g.sub(g.arange(g.add(size, g.add(before, after))), before)
        if op.mode == "wrap":
            places = g.apply("mod", places, size)
        elif op.mode == "reflect":
            places = g.sub(last, g.apply("abs", g.sub(last, g.apply("abs", places))))
        else:
            places = g.apply("min", g.apply("max", places, 0), last)
        x = g.gather(x, g.cast(places, INT64), axis, wraps=False)
    return x
