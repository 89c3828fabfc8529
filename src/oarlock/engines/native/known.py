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
from oarlock.core.ops.elementwise import Cast, Elementwise, Where
from oarlock.core.ops.shape import ShapeOf
from oarlock.core.ops.slicing import Concat
from oarlock.core.types import INT32, INT64, MAX_RANK, Array, DType, Shape, TensorType
from oarlock.engines.native.base.sizes import Operator, Sizes, Traced, larger, smaller
from oarlock.engines.native.base.traced_arrays import TracedArray
from oarlock.engines.native.base.views import SymbolicBuffer, View, packed_strides
from oarlock.errors import NAMED_ERRORS, OperandError

_MAX_TRACED_NUMBERS = 1025
_MAX_TRACED_BYTES = 1 << 20  # Every plan holds its own copy, with broadcasts expanded.


def _natural(function: Operator) -> Operator:
    """Division restricted to a >= 0 and b > 0, where truncating and flooring agree."""

    def checked(a: int, b: int) -> Any:
        if a < 0 or b <= 0:
            raise OperandError("a replay cannot divide these")
        return function(a, b)

    return checked


# Comparing traced sizes records a guard, and gives a plain bool.
_ON_SIZES: dict[str, Operator] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _natural(operator.floordiv),
    "floor_div": _natural(operator.floordiv),
    "mod": _natural(operator.mod),
    "max": larger,
    "min": smaller,
    "equal": operator.eq,
    "less": operator.lt,
    "greater": operator.gt,
}


class Known(NamedTuple):
    """A value during planning: its type, and where it lies in memory."""

    type: TensorType  # Its dims, and the contents of a shape, may be traced sizes.
    view: View | None  # None for a weight that has been packed, or until `as_data` makes one
    traced_array: TracedArray | None = None  # if its contents depend on traced sizes


def known_view(view: View, dtype: DType) -> Known:
    # The core's shape rules only do arithmetic and comparisons, which a traced size records.
    return Known(TensorType(dtype, cast(Shape, view.shape)), view)


def known_array(array: Array) -> Known:
    array = np.require(array, requirements="A")
    return Known(TensorType.of(array), View.of(array))


def is_traceable(array: Array) -> bool:
    """Whether a trace can treat this input's elements as sizes, as it does with LoD offsets."""
    is_small = array.dtype in (INT32, INT64) and array.size <= _MAX_TRACED_NUMBERS
    return is_small and _fits(array)


def known_sizes(sizes: Any, dtype: DType) -> Known:
    array = np.empty(np.shape(sizes), object)
    array[...] = sizes
    if not any(type(size) is Traced for size in array.flat):
        return known_array(array.astype(dtype))
    view = View(SymbolicBuffer(array), dtype, array.shape, (0,) * array.ndim)
    traced_array = TracedArray(partial(_array_of, dtype, array.shape), *array.flat)
    return Known(TensorType(dtype, array.shape, array), view, traced_array)


def _array_of(dtype: DType, shape: tuple[int, ...], *numbers: int) -> Array:
    return np.array(numbers, dtype).reshape(shape)


def _is_symbolic(known: Known) -> bool:
    return known.view is not None and type(known.view.buffer) is SymbolicBuffer


def as_numbers(known: Known) -> Known:
    """The value with concrete contents. This pins the trace to the current sizes."""
    return known_array(_packed(known.traced_array.pinned())) if known.traced_array else known


def as_sizes(known: Known) -> Known:
    """The value with contents that the planner can read: symbolic for a shape, else concrete."""
    return known if _is_symbolic(known) else as_numbers(known)


def as_data(known: Known) -> Known:
    """The value as a buffer for a kernel. Each replay recomputes it, so no size is pinned."""
    if known.traced_array is None:
        return known
    dtype, shape = known.type.dtype, cast(Sizes, known.type.shape)
    strides = packed_strides(shape, range(len(shape)))
    return known_view(View(known.traced_array.table(shape), dtype, shape, strides), dtype)


def evaluate_known(node: Node, operands: Sequence[Known]) -> list[Known]:
    """Evaluate a node that depends only on shapes and constants."""
    if isinstance(node.op, ShapeOf):
        return [known_sizes(operands[0].type.dims, INT64)]
    is_traced = any(x.traced_array for x in operands)
    if is_traced and (traced := _trace_through(node, operands) or _deferred(node, operands)):
        return [traced]
    arrays = evaluate(node, [as_numbers(x).type.constant for x in operands])
    return [known_array(_packed(array)) for array in arrays]


def _packed(array: Array) -> Array:
    """Row-major like a `TracedArray`'s, so that traced and plain plans choose the same kernels."""
    return np.require(array, requirements="C") if array.nbytes <= _MAX_TRACED_BYTES else array


def _deferred(node: Node, operands: Sequence[Known]) -> Known | None:
    """Defer the op to each replay, if its shape rule can work on traced sizes."""
    try:
        result, *others = infer(node.op, [x.type for x in operands])
    except NAMED_ERRORS:  # A real error is raised again by `evaluate`, with the op's name.
        return None
    if others or (size := result.size) is None or size * result.dtype.itemsize > _MAX_TRACED_BYTES:
        return None
    arguments = (x.traced_array or x.type.constant for x in operands)
    traced_array = TracedArray(lambda *arrays: _packed(evaluate(node, arrays)[0]), *arguments)
    return Known(TensorType(result.dtype, result.dims), None, traced_array)


def _trace_through(node: Node, operands: Sequence[Known]) -> Known | None:
    """Evaluate the op symbolically, if it is one that models use to compute shapes."""
    op, dtype = node.op, node.output.dtype
    data = len(operands) if isinstance(op, Elementwise | Where | Concat) else 1
    arrays: list[Any] = [x.type.constant for x in operands]
    is_shape = all(array is not None and array.size <= 2 * MAX_RANK for array in arrays)
    is_integer = operands[data - 1].type.dtype in (INT32, INT64)
    meaning = _meaning_on_sizes(op)
    if not (is_shape and is_integer and meaning) or any(map(_is_symbolic, operands[data:])):
        return None
    arrays[:data] = [array.astype(object) for array in arrays[:data]]
    try:
        infer(op, [x.type for x in operands])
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
    return op.compute if op.moves_data or isinstance(op, Where) else None


def _each(function: Operator, first: Array, second: Array) -> Any:
    return np.frompyfunc(function, 2, 1)(first, second)


def _fits(sizes: Any) -> bool:
    """Whether all fit int32. Python's integers never wrap around, as a tensor's would."""
    return all(-(2**31) <= size < 2**31 for size in np.asarray(sizes, object).flat)
