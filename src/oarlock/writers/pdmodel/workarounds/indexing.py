"""Ops that cut, join, index and rearrange tensors."""

from __future__ import annotations

from itertools import accumulate

import numpy as np

from oarlock.core.types import BOOL, FLOAT32, FLOAT64, INT32, INT64, TensorType
from oarlock.formats.program import VariableAttribute, code_of
from oarlock.writers.pdmodel.draft import Draft
from oarlock.writers.pdmodel.whole import write_into_new, write_whole
from oarlock.writers.pdmodel.workarounds.site import (
    Site,
    Workaround,
    as_scalar,
    broadcast,
    element,
    transposed,
)

_END = 2**31 - 1


def _listed_values(op: Site, d: Draft) -> None:
    """Lite ignores set_value's constant values, and leaves the result unwritten."""
    if "valuetensor" in op.inputs or op.dtype.kind == "c":
        return
    values = np.reshape(op.attr("values"), op.attr("shape") or [1]).astype(op.dtype)
    op.inputs["valuetensor"] = [d.weight(values)]
    op.set(values=[], shape=[])
    write_whole(op, d)


def _unfit_values(op: Site, d: Draft) -> str | None:
    """Lite mishandles booleans, and leading axes that the slice lacks."""
    if "valuetensor" not in op.inputs:
        return None
    values = op.operand("valuetensor")
    if op.dtype == BOOL:
        op.inputs["valuetensor"] = [d.cast(values, INT32)]
        return d.cast(op.on(d, d.cast(op.x, INT32), INT32, dtype=code_of(INT32)), BOOL)
    rank = len(d.dims(op.x)) - len(op.attr("decrease_axes")) + len(op.attr("none_axes"))
    if (extra := len(d.dims(values)) - max(rank, 1)) <= 0:
        return None
    op.inputs["valuetensor"] = [d.op("squeeze2", {"axes": list(range(extra))}, X=values)]
    return op.on(d, op.x)


def _scalar_bounds(op: Site, d: Draft) -> None:
    """Lite takes each number of a list as a vector."""
    lists = {slot: names for slot, names in op.inputs.items() if slot.endswith("tensorlist")}
    if any(d.types[name].dims == () for names in lists.values() for name in names):
        op.inputs |= {slot: list(map(d.vector, names)) for slot, names in lists.items()}
        write_whole(op, d)


def _constant_bounds(op: Site, d: Draft) -> None:
    """Lite infers no size for an axis whose flag says that its bounds are dynamic."""
    if op.inputs.keys() != {"input"} or -1 not in op.attr("infer_flags") or d.types[op.x].is_list:
        return
    # With that flag, Paddle takes -1:0 on an axis that it drops for the last element.
    bounds = zip(op.attr("axes"), op.attr("starts"), op.attr("ends"))
    ends = [
        _END if (start, end) == (-1, 0) and axis in op.attr("decrease_axis") else end
        for axis, start, end in bounds
    ]
    op.set(ends=ends, infer_flags=[1] * len(ends))
    write_whole(op, d)


def _start_from_the_end(op: Site, d: Draft) -> str | None:
    """Lite's strided_slice does not clamp a negative start, as its slice does."""
    strides = op.attr("strides")
    if op.inputs.keys() != {"input"} or min(op.attr("starts"), default=0) >= 0:
        return None
    if min(strides) < 0:
        return None
    if min(op.attr("starts")) <= -_END:  # from the very first, which oneDNN takes only as 0
        return op.on(d, op.x, starts=[0 if n <= -_END else n for n in op.attr("starts")])
    if max(strides) == 1:
        op.becomes("slice")
        return op.on(d, op.x)
    cut = {name: op.attr(name) for name in ("axes", "starts", "ends", "infer_flags")}
    whole = {"starts": [0] * len(strides), "ends": [_END] * len(strides)}
    return op.on(d, d.op("slice", cut, Input=op.x), **whole)


def _one_element(op: Site, d: Draft) -> str | None:
    """oneDNN and Lite give a vector for a scalar slice. Slices of a shape tolerate that."""
    if op.dtype != FLOAT32 or op.result is None or op.result.dims != () or d.types[op.x].is_list:
        return None
    if not (axes := op.attr("decrease_axis")):
        return None
    return as_scalar(d, d.op("reshape2", {"shape": [1]}, X=op.on(d, op.x, decrease_axis=axes[1:])))


def _booleans(op: Site, d: Draft) -> str | None:
    """Lite has these ops for numbers only, not for booleans."""
    if op.dtype != BOOL or any(d.types[name].is_list for name in op.inputs[op.first_slot]):
        return None
    op.inputs[op.first_slot] = [d.cast(name, INT32) for name in op.inputs[op.first_slot]]
    return d.cast(write_into_new(op, d, TensorType(INT32, None)), BOOL)


def _ragged_rows(op: Site, d: Draft) -> str | None:
    """oneDNN's concat loses the LoD. It has no float64 kernel, so casting keeps it away."""
    parts = op.inputs["x"]
    if op.dtype != FLOAT32 or op.attr("axis") != 0 or "axistensor" in op.inputs:
        return None
    if not all(op.declared[name].lod_level for name in parts):
        return None
    op.inputs["x"] = [d.cast(name, FLOAT64) for name in parts]
    return d.cast(write_into_new(op, d, TensorType(FLOAT64, None)), FLOAT32)


def _open_section(op: Site, d: Draft) -> None:
    """oneDNN misplaces the sections after a -1, and Lite keeps its size from the first run."""
    sections = op.attr("sections")
    if op.inputs.keys() != {"x"} or sections.count(-1) != 1 or 0 in sections:
        return
    place, axis = sections.index(-1), op.attr("axis") % len(d.dims(op.x))
    from_end = [-n for n in accumulate(reversed(sections[place + 1 :]))]
    cuts = [0, *accumulate(sections[:place]), *reversed(from_end), _END]
    for name, start, end in zip(op.outputs["out"], cuts, cuts[1:]):
        attrs = {"axes": [axis], "starts": [start], "ends": [end], "infer_flags": [1]}
        d.add("slice", {"Input": op.x}, {"Out": name}, attrs)


def _negative_axes(op: Site, d: Draft) -> None:
    """oneDNN and Lite do not count negative axes from the end."""
    axes, rank = op.attr("axis"), len(d.dims(op.x))
    if rank and np.min(axes) < 0:
        op.set(axis=(np.array(axes) % rank).tolist())
        write_whole(op, d)


def _false_shuffle(op: Site, d: Draft) -> str | None:
    """Between two reshapes, Lite takes this order for a channel shuffle, whatever they do."""
    before, readers = op.producers.get(op.x), op.readers.get(op.outputs["out"][0], [])
    if op.attr("axis") != [0, 2, 1, 3, 4] or before is None or before.type != "reshape2":
        return None
    ends = [op.expected_dims(each.outputs["Out"][0]) for each in readers if each.type == "reshape2"]
    image, split = op.expected_dims(before.inputs["X"][0]) or (), op.expected_dims(op.x) or ()
    is_shuffle = ends == [image] and len(image) == 4 and image[2:] == split[3:]
    return op.on(d, d.op("assign", X=op.x)) if ends and not is_shuffle else None


def _flat_roll(op: Site, d: Draft) -> str | None:
    """With no axis, Lite rolls only the first few elements."""
    if op.attr("axis"):
        return None
    dims = d.op("shape", dtype=INT32, Input=op.x)
    rolled = op.on(d, d.op("reshape2", {"shape": [-1]}, X=op.x), axis=[0])
    return d.op("reshape2", X=rolled, Shape=dims)


def _to_scalar(op: Site, d: Draft) -> str | None:
    """Lite takes an empty shape for a missing one."""
    if op.inputs.keys() != {"x"} or op.attr("shape"):
        return None
    return as_scalar(d, op.on(d, op.x, shape=[1]))


def _scalar_index(op: Site, d: Draft) -> str | None:
    """Lite makes a scalar index a vector, and so keeps the axis."""
    index = op.operand("index")
    if d.types[index].dims != () or "axis" in op.inputs or len(d.dims(op.x)) < 2:
        return None
    op.inputs["index"] = [d.vector(index)]
    return d.op("squeeze2", {"axes": [op.attr("axis")]}, X=op.on(d, op.x))


def _along_axis(op: Site, d: Draft) -> str:
    """Lite has no take_along_axis, so each element is gathered by all its coordinates."""
    index, rank = d.cast(op.operand("index"), INT64), len(d.dims(op.x))
    dims = d.op("shape", dtype=INT32, Input=index)
    coordinates = []
    for axis in range(rank):
        places = index
        if axis != op.attr("axis") % rank:
            count = d.cast(element(d, dims, axis), INT64)
            places = d.op(
                "range", Start=d.constant([0], INT64), End=count, Step=d.constant([1], INT64)
            )
            shape = [-1 if other == axis else 1 for other in range(rank)]
            places = broadcast(d, d.op("reshape2", {"shape": shape}, X=places), index)
        coordinates.append(d.op("unsqueeze2", {"axes": [rank]}, X=places))
    return d.op("gather_nd", X=op.x, Index=d.op("concat", {"axis": rank}, X=coordinates))


def _masked_fill(op: Site, d: Draft) -> str | None:
    """Lite has no index_put, which is what `x[mask] = number` becomes."""
    (mask, *others), value = op.inputs["indices"], op.operand("value")
    if others or d.dtype(mask) != BOOL or d.types[value].size != 1 or op.attr("accumulate"):
        return None
    if op.dtype not in (FLOAT32, INT32, INT64):
        return None
    if axes := list(range(len(d.dims(mask)), len(d.dims(op.x)))):
        mask = d.op("unsqueeze2", {"axes": axes}, X=mask)
    mask, value = (broadcast(d, name, op.x) for name in (mask, d.vector(value)))
    return d.op("where", None, op.dtype, Condition=mask, X=value, Y=op.x)


def _uneven_padding(op: Site, d: Draft) -> str | None:
    """Between unsqueeze and squeeze, Lite makes it pad2d, with height and width swapped."""
    if op.producer_type(op.x) != "unsqueeze2":
        return None
    is_even = op.attr("paddings")[:2] == op.attr("paddings")[2:4] and "paddings" not in op.inputs
    depth = 2 if op.attr("data_format") == "NCDHW" else 1
    is_image = op.producers[op.x].attrs["axes"] == [depth]
    if is_even and is_image and op.attr("mode") in ("constant", "reflect"):
        return None
    return op.on(d, d.op("assign", X=op.x))


def _pad(op: Site, d: Draft) -> str | None:
    """oneDNN writes past the end of the result. pad3d pads the last three of five axes."""
    rank, amounts = len(d.dims(op.x)), op.attr("paddings")
    if (
        op.dtype != FLOAT32
        or isinstance(op.attr("pad_value"), VariableAttribute)
        or not 0 < rank <= 5
    ):
        return None
    added = {"axes": list(range(5 - rank))}
    x = d.op("unsqueeze2", added, X=op.x) if rank < 5 else op.x
    pairs = [(0, 0)] * (5 - rank) + list(zip(amounts[::2], amounts[1::2]))

    def padded(x: str, depth: tuple[int, int], *plane: tuple[int, int]) -> str:
        sides = [amount for pair in (*reversed(plane), depth) for amount in pair]
        return d.op("pad3d", {"paddings": sides, "value": op.attr("pad_value")}, X=x)

    if np.any(pairs[:2]):
        swap = [3, 4, 2, 0, 1]
        x = transposed(d, padded(transposed(d, x, swap), (0, 0), *pairs[:2]), swap)
    x = padded(x, *pairs[2:])
    return d.op("squeeze2", added, X=x) if rank < 5 else x


def _padding_value(op: Site, d: Draft) -> str | None:
    """Lite's pad3d fills with zeros only."""
    if op.attr("mode") != "constant" or not (value := op.attr("value")) or op.dtype != FLOAT32:
        return None
    ones = d.op("fill_any_like", {"value": 1.0, "dtype": code_of(FLOAT32)}, X=op.x)
    y = op.on(d, op.x, value=0.0)
    inside = d.cast(op.on(d, ones), BOOL)
    border = broadcast(d, d.weight(np.array([value], FLOAT32)), y)
    return d.op("where", None, FLOAT32, Condition=inside, X=y, Y=border)


WORKAROUNDS: list[tuple[str, Workaround]] = [
    ("set_value", _listed_values),
    ("set_value", _unfit_values),
    ("set_value slice strided_slice", _scalar_bounds),
    ("slice strided_slice", _constant_bounds),
    ("strided_slice", _start_from_the_end),
    ("slice", _one_element),
    ("concat flip slice stack strided_slice transpose2", _booleans),
    ("concat", _ragged_rows),
    ("split", _open_section),
    ("transpose2 unbind", _negative_axes),
    ("transpose2", _false_shuffle),
    ("roll", _flat_roll),
    ("reshape2", _to_scalar),
    ("gather", _scalar_index),
    ("take_along_axis", _along_axis),
    ("index_put", _masked_fill),
    ("pad", _pad),
    ("pad3d", _padding_value),
    ("pad3d", _uneven_padding),
]
