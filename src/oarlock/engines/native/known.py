"""What the planner knows about each value, and shape arithmetic done at planning time.

Shapes and the constants computed from them never reach a kernel. While sizes are traced (see
`base/sizes.py`), that arithmetic stays symbolic where it can, so that the trace serves other input
shapes too.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from oarlock.core.graph import Node
from oarlock.core.interpreter import evaluate, infer
from oarlock.core.op import Op
from oarlock.core.ops.control import Require
from oarlock.core.ops.elementwise import Cast, Elementwise, Where
from oarlock.core.ops.reduction import Reduce
from oarlock.core.ops.shape import Expand, ShapeOf, Tile
from oarlock.core.ops.slicing import Concat
from oarlock.core.types import INT32, INT64, MAX_RANK, Array, DType, Shape, TensorType
from oarlock.engines.native.base.sizes import Operator, Sizes, Traced, ceil_div, larger, smaller
from oarlock.engines.native.base.traced_arrays import (
    MAX_TRACED_BYTES,
    TracedArray,
    array_of,
    result_of,
    row_major,
)
from oarlock.engines.native.base.views import SymbolicBuffer, View, packed_strides
from oarlock.engines.native.kernels.progression import write_sizes
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.sequences import RangeLength
from oarlock.errors import NAMED_ERRORS, OperandError

_KEEP_WHOLE = ("add", "sub", "mul", "max", "min")
_EXACT_IN_FLOAT32 = 2**23


def _natural(function: Operator) -> Operator:
    """Division restricted to a >= 0 and b > 0, where truncating and flooring agree."""

    def checked(a: int, b: int) -> Any:
        if a < 0 or b <= 0:
            raise OperandError("a replay cannot divide these")
        return function(a, b)

    return checked


# Comparing traced sizes records a guard, and gives a plain bool.
_ON_SIZES: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _natural(operator.floordiv),
    "floor_div": _natural(operator.floordiv),
    "mod": _natural(operator.mod),
    "max": larger,
    "min": smaller,
    "neg": operator.neg,
    "abs": abs,
    "sign": lambda size: smaller(larger(size, -1), 1),
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}


class Known(NamedTuple):
    """A value during planning: its type, and where it lies in memory."""

    type: TensorType  # Its dims, and the contents of a shape, may be traced sizes.
    view: View | None  # None for a weight that has been packed, or until `as_data` makes one
    traced_array: TracedArray | None = None  # if its contents depend on traced sizes
    whole: Known | None = None  # for floats that are exactly some traced sizes, those as int64


def known_view(view: View, dtype: DType) -> Known:
    # The core's shape rules only do arithmetic and comparisons, which a traced size records.
    return Known(TensorType(dtype, cast(Shape, view.shape)), view)


def known_array(array: Array) -> Known:
    array = np.require(array, requirements="A")
    return Known(TensorType.of(array), View.of(array))


def known_sizes(sizes: Any, dtype: DType) -> Known:
    array = np.empty(np.shape(sizes), object)
    array[...] = sizes
    if not any(type(size) is Traced for size in array.flat):
        return known_array(array.astype(dtype))
    view = View(SymbolicBuffer(array), dtype, array.shape, (0,) * array.ndim)
    traced_array = TracedArray(partial(array_of, dtype, array.shape), *array.flat)
    return Known(TensorType(dtype, array.shape, array), view, traced_array)


def is_symbolic(known: Known) -> bool:
    return known.view is not None and type(known.view.buffer) is SymbolicBuffer


def as_numbers(known: Known) -> Known:
    """The value with concrete contents. This pins the trace to the current sizes."""
    return known_array(row_major(known.traced_array.pinned())) if known.traced_array else known


def as_sizes(known: Known) -> Known:
    """The value with contents that the planner can read: symbolic for a shape, else concrete."""
    return known if is_symbolic(known) else as_numbers(known)


def as_data(known: Known) -> Known:
    """The value as a buffer for a kernel. Each replay recomputes it, so no size is pinned."""
    if known.traced_array is None:
        return known
    dtype, shape = known.type.dtype, cast(Sizes, known.type.shape)
    strides = packed_strides(shape, range(len(shape)))
    return known_view(View(known.traced_array.table(shape), dtype, shape, strides), dtype)


def as_written(launches: Launches, known: Known) -> Known:
    """The value as a buffer that needs no NumPy: a kernel writes sizes, and the rest is pinned."""
    if known.type.constant is None or not is_symbolic(known):
        return as_numbers(known)
    return known_view(
        write_sizes(launches, known.type.constant, known.type.dtype), known.type.dtype
    )


def evaluate_known(node: Node, operands: Sequence[Known]) -> list[Known]:
    """Evaluate a node that depends only on shapes and constants."""
    if isinstance(node.op, ShapeOf):
        return [known_sizes(operands[0].type.dims, INT64)]
    if any(x.traced_array for x in operands):
        dtype = node.output.dtype
        traced = _trace_through(node.op, dtype, operands) if dtype.kind != "f" else None
        if traced := traced or _deferred(node, operands):
            return [traced]
    arrays = evaluate(node, [as_numbers(x).type.constant for x in operands])
    return [known_array(row_major(array)) for array in arrays]


def _deferred(node: Node, operands: Sequence[Known]) -> Known | None:
    """Defer the op to each replay, if its shape rule can work on traced sizes."""
    try:
        result, *others = infer(node.op, [x.type for x in operands])
    except NAMED_ERRORS:  # A real error is raised again by `evaluate`, with the op's name.
        return None
    if others or (size := result.size) is None or size * result.dtype.itemsize > MAX_TRACED_BYTES:
        return None
    arguments = (x.traced_array or x.type.constant for x in operands)
    traced_array = TracedArray(partial(result_of, node), *arguments)
    whole = _whole_floats(node, operands) if result.dtype.kind == "f" else None
    return Known(TensorType(result.dtype, result.dims), None, traced_array, whole)


def _whole_floats(node: Node, operands: Sequence[Known]) -> Known | None:
    """A float result as integers, if it has to be whole. Exporters count ranges in floats."""
    op = node.op
    is_exact = op.moves_data or (isinstance(op, Elementwise) and op.function in _KEEP_WHOLE)
    if not (is_exact or isinstance(op, Cast)) or node.output.dtype.itemsize < 4:
        return None
    whole = _trace_through(Cast(INT64) if isinstance(op, Cast) else op, INT64, operands)
    sizes = whole and whole.type.constant
    return whole if sizes is not None and _fits(sizes, _EXACT_IN_FLOAT32) else None


def _as_whole(known: Known) -> Known:
    floats = known.type.constant
    if known.type.dtype.kind == "f" and floats is not None and floats.size <= 2 * MAX_RANK:
        is_whole = (floats == np.rint(floats)) & (np.abs(floats) < _EXACT_IN_FLOAT32)
        return known_array(floats.astype(INT64)) if is_whole.all() else known
    return known.whole or known


def _trace_through(op: Op, dtype: DType, operands: Sequence[Known]) -> Known | None:
    """Evaluate the op symbolically, if it is one that models use to compute shapes."""
    operands = list(map(_as_whole, operands))
    data = len(operands) if isinstance(op, Elementwise | Where | Concat | RangeLength) else 1
    arrays: list[Any] = [x.type.constant for x in operands]
    is_shape = all(array is not None and array.size <= 2 * MAX_RANK for array in arrays)
    is_integer = all(x.type.dtype in (INT32, INT64) for x in operands[isinstance(op, Where) : data])
    meaning = _meaning_on_sizes(op)
    if not (is_shape and is_integer and meaning) or any(map(is_symbolic, operands[data:])):
        return None
    arrays[:data] = [array.astype(object) for array in arrays[:data]]
    try:
        if (infer(op, [x.type for x in operands])[0].size or 0) > 2 * MAX_RANK:
            return None
        sizes = meaning(*arrays)
    except OperandError:  # `evaluate` raises it again, with the op's name.
        return None
    return known_sizes(sizes, dtype) if _fits(sizes) else None


def _meaning_on_sizes(op: Op) -> Callable[..., Any] | None:
    if isinstance(op, Elementwise):
        function = _ON_SIZES.get(op.function)
        return function and partial(_each, function)
    if isinstance(op, Cast):
        return np.asarray if op.dtype in (INT32, INT64) else None
    if isinstance(op, Reduce) and op.kind in ("sum", "prod"):
        return partial(_reduced, op)
    if isinstance(op, RangeLength):
        return _range_length
    passes_on = op.moves_data or isinstance(op, Where | Require | Expand | Tile)
    return op.compute if passes_on else None


def _each(function: Callable[..., Any], *operands: Array) -> Any:
    return np.frompyfunc(function, len(operands), 1)(*operands)


def _reduced(op: Reduce, sizes: Array) -> Any:
    return (np.sum if op.kind == "sum" else np.prod)(sizes, op.axes, keepdims=op.keepdims)


def _range_length(start: Array, end: Array, step: Array) -> Any:
    distance, stride = end.item() - start.item(), step.item()
    if stride == 0:
        raise OperandError("a replay cannot divide these")
    return larger(ceil_div(distance if stride > 0 else -distance, abs(stride)), 0)


def _fits(sizes: Any, limit: int = 2**31) -> bool:
    """Whether all fit int32, by default. Python's integers never wrap around, as tensors do."""
    return all(-limit <= size < limit for size in np.asarray(sizes, object).flat)
