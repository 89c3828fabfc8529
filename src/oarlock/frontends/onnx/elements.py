"""Follow one element of a short vector back through the ops that only moved it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oarlock.core.graph import Node, Value
from oarlock.core.ops.elementwise import Cast
from oarlock.core.ops.indexing import Gather
from oarlock.core.ops.shape import Reshape, ShapeOf, Squeeze, Unsqueeze
from oarlock.core.ops.slicing import Concat, Slice
from oarlock.core.types import INT32, INT64, MAX_RANK


class SizeOf(NamedTuple):
    tensor: Value
    axis: int


def trace_element(vector: Value, place: int) -> int | float | SizeOf | None:
    """A number, or one of a tensor's sizes; None if it is neither, as far as can be seen."""
    while vector.constant is None:
        node = vector.producer
        if node and isinstance(node.op, ShapeOf):
            x = node.inputs[0]
            size = x.type.dims[place] if x.type.dims and place < x.rank else None
            return SizeOf(x, place) if size is None else size
        if node is None or (source := _source(node, place)) is None:
            return None
        vector, place = source
    number: int | float | None = (
        vector.constant.item(place) if place < vector.constant.size else None
    )
    return number


def _source(node: Node, place: int) -> tuple[Value, int] | None:
    op = node.op
    if not node.inputs or len(node.output.type.dims or ()) > 1:
        return None
    first, *others = node.inputs
    if isinstance(op, Concat):
        for part in node.inputs:
            if part.type.size is None or place < part.type.size:
                return None if part.type.size is None else (part, place)
            place -= part.type.size
    is_index_cast = isinstance(op, Cast) and {first.dtype, op.dtype} <= {INT32, INT64}
    if is_index_cast or isinstance(op, Reshape | Squeeze | Unsqueeze):
        return first, place
    arrays = [x.constant for x in others if x.constant is not None]
    count = first.type.size
    is_short = count is not None and count <= 2 * MAX_RANK and first.rank == 1
    if isinstance(op, Slice | Gather) and is_short and len(arrays) == len(others):
        return first, int(np.ravel(op.compute(np.arange(count or 0), *arrays))[place])
    return None
