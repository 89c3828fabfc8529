"""What a plan knows about each value, and the arithmetic on shapes that it does by itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.core.graph import Node
from oarlock.core.interpreter import evaluate, infer
from oarlock.core.ops.elementwise import FUNCTIONS, Cast, Elementwise
from oarlock.core.ops.shape import ShapeOf
from oarlock.core.ops.slicing import Concat
from oarlock.core.types import INT32, INT64, Array, DType, TensorType
from oarlock.engines.native.plan.sizes import Size
from oarlock.engines.native.plan.views import Formal, View
from oarlock.errors import OperandError


class Held(NamedTuple):
    type: TensorType
    view: View | None  # None for a weight that has been packed


def held_view(view: View) -> Held:
    return Held(TensorType(view.dtype, view.shape), view)


def held_array(array: Array) -> Held:
    array = np.require(array, requirements="A")
    return Held(TensorType.of(array), View.of(array))


def _held_sizes(sizes: Any, dtype: DType) -> Held:
    array = np.empty(np.shape(sizes), object)
    array[...] = sizes
    if not any(type(size) is Size for size in array.flat):
        return held_array(array.astype(dtype))
    view = View(Formal(array), dtype, array.shape, (0,) * array.ndim)
    return Held(TensorType(dtype, array.shape, array), view)


def _is_formal(held: Held) -> bool:
    return held.view is not None and type(held.view.buffer) is Formal


def pinned(held: Held) -> Held:
    """With real numbers in place of traced sizes, which ties the trace to these."""
    sizes = held.type.constant
    if sizes is None or not _is_formal(held):
        return held
    return held_array(np.array(list(map(int, sizes.flat)), held.type.dtype).reshape(sizes.shape))


def work_out(node: Node, operands: Sequence[Held]) -> list[Held]:
    if isinstance(node.op, ShapeOf):
        return [_held_sizes(operands[0].type.dims, INT64)]
    if any(map(_is_formal, operands)) and (traced := _trace_through(node, operands)):
        return [traced]
    return list(map(held_array, evaluate(node, [pinned(x).type.constant for x in operands])))


def _trace_through(node: Node, operands: Sequence[Held]) -> Held | None:
    """The ops that models use to build one shape from another keep the sizes traced."""
    op, dtype = node.op, node.output.dtype
    is_arithmetic = isinstance(op, Elementwise) and op.function in ("add", "sub", "mul")
    if not (op.moves_data or is_arithmetic or isinstance(op, Cast)) or dtype not in (INT32, INT64):
        return None
    data = len(operands) if is_arithmetic or isinstance(op, Concat) else 1
    operands = [*operands[:data], *map(pinned, operands[data:])]
    arrays: list[Any] = [x.type.constant for x in operands]
    arrays[:data] = [array.astype(object) for array in arrays[:data]]
    try:
        infer(op, [x.type for x in operands])
        if isinstance(op, Elementwise):
            sizes = FUNCTIONS[op.function].meaning(*arrays)
        else:
            sizes = arrays[0] if isinstance(op, Cast) else op.compute(*arrays)
    except OperandError:  # `evaluate` will say it with the op's name.
        return None
    return _held_sizes(sizes, dtype) if _fits(sizes) else None


def _fits(sizes: Any) -> bool:
    """Python's integers never wrap around, so only small ones behave as a tensor's would."""
    return all(-(2**31) <= size < 2**31 for size in np.asarray(sizes, object).flat)
