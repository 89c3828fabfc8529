"""What a plan knows about each value, and the arithmetic on shapes that it does by itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from oarlock.core.graph import Node
from oarlock.core.interpreter import evaluate, infer
from oarlock.core.ops.elementwise import FUNCTIONS, Cast, Elementwise
from oarlock.core.ops.shape import ShapeOf
from oarlock.core.ops.slicing import Concat
from oarlock.core.types import INT32, INT64, Array, DType, Shape, TensorType
from oarlock.engines.native.base.sizes import Traced, pin
from oarlock.engines.native.base.views import Formal, View
from oarlock.errors import OperandError


class Known(NamedTuple):
    type: TensorType  # Its dims, and the contents of a shape, may be traced sizes.
    view: View | None  # None for a weight that has been packed


def known_view(view: View, dtype: DType) -> Known:
    # The core's shape rules only do arithmetic and comparisons, which a traced size records.
    return Known(TensorType(dtype, cast(Shape, view.shape)), view)


def known_array(array: Array) -> Known:
    array = np.require(array, requirements="A")
    return Known(TensorType.of(array), View.of(array))


def _known_sizes(sizes: Any, dtype: DType) -> Known:
    array = np.empty(np.shape(sizes), object)
    array[...] = sizes
    if not any(type(size) is Traced for size in array.flat):
        return known_array(array.astype(dtype))
    view = View(Formal(array), dtype, array.shape, (0,) * array.ndim)
    return Known(TensorType(dtype, array.shape, array), view)


def _is_formal(known: Known) -> bool:
    return known.view is not None and type(known.view.buffer) is Formal


def as_numbers(known: Known) -> Known:
    """With real numbers in place of traced sizes, which ties the trace to these."""
    sizes = known.type.constant
    if sizes is None or not _is_formal(known):
        return known
    numbers = [pin(size, "a size that is used as data") for size in sizes.flat]
    return known_array(np.array(numbers, known.type.dtype).reshape(sizes.shape))


def work_out(node: Node, operands: Sequence[Known]) -> list[Known]:
    """The results of a node that depends only on shapes and constants."""
    if isinstance(node.op, ShapeOf):
        return [_known_sizes(operands[0].type.dims, INT64)]
    if any(map(_is_formal, operands)) and (traced := _trace_through(node, operands)):
        return [traced]
    return list(map(known_array, evaluate(node, [as_numbers(x).type.constant for x in operands])))


def _trace_through(node: Node, operands: Sequence[Known]) -> Known | None:
    """The ops that models use to build one shape from another keep the sizes traced."""
    op, dtype = node.op, node.output.dtype
    is_arithmetic = isinstance(op, Elementwise) and op.function in ("add", "sub", "mul")
    if not (op.moves_data or is_arithmetic or isinstance(op, Cast)) or dtype not in (INT32, INT64):
        return None
    data = len(operands) if is_arithmetic or isinstance(op, Concat) else 1
    operands = [*operands[:data], *map(as_numbers, operands[data:])]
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
    return _known_sizes(sizes, dtype) if _fits(sizes) else None


def _fits(sizes: Any) -> bool:
    """Python's integers never wrap around, so only small ones behave as a tensor's would."""
    return all(-(2**31) <= size < 2**31 for size in np.asarray(sizes, object).flat)
