"""What a plan knows about each value, and the arithmetic on shapes that it does by itself."""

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
from oarlock.engines.native.base.views import Formal, View, packed_strides
from oarlock.errors import NAMED_ERRORS, OperandError

_MOST_TRACED_NUMBERS = 1025
_MOST_RECIPE_BYTES = 1 << 20  # Every plan holds its own, spelled out even where it is a broadcast.


def _natural(function: Operator) -> Operator:
    """All ways to divide agree on such numbers."""

    def checked(a: int, b: int) -> Any:
        if a < 0 or b <= 0:
            raise OperandError("a replay cannot divide these")
        return function(a, b)

    return checked


# A comparison leaves a guard, and so gives a plain truth value.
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
    type: TensorType  # Its dims, and the contents of a shape, may be traced sizes.
    view: View | None  # None for a weight that has been packed, or until `as_data` makes one
    recipe: TracedArray | None = None  # for contents that follow from traced sizes


def known_view(view: View, dtype: DType) -> Known:
    # The core's shape rules only do arithmetic and comparisons, which a traced size records.
    return Known(TensorType(dtype, cast(Shape, view.shape)), view)


def known_array(array: Array) -> Known:
    array = np.require(array, requirements="A")
    return Known(TensorType.of(array), View.of(array))


def is_traceable(array: Array) -> bool:
    """Whether a trace can take the contents of a known input as sizes, such as offsets."""
    is_small = array.dtype in (INT32, INT64) and array.size <= _MOST_TRACED_NUMBERS
    return is_small and _fits(array)


def known_sizes(sizes: Any, dtype: DType) -> Known:
    array = np.empty(np.shape(sizes), object)
    array[...] = sizes
    if not any(type(size) is Traced for size in array.flat):
        return known_array(array.astype(dtype))
    view = View(Formal(array), dtype, array.shape, (0,) * array.ndim)
    recipe = TracedArray(partial(_array_of, dtype, array.shape), *array.flat)
    return Known(TensorType(dtype, array.shape, array), view, recipe)


def _array_of(dtype: DType, shape: tuple[int, ...], *numbers: int) -> Array:
    return np.array(numbers, dtype).reshape(shape)


def _is_formal(known: Known) -> bool:
    return known.view is not None and type(known.view.buffer) is Formal


def as_numbers(known: Known) -> Known:
    """With real numbers in place of traced sizes, which ties the trace to these."""
    return known_array(_packed(known.recipe.pinned())) if known.recipe else known


def as_sizes(known: Known) -> Known:
    """With contents that planning can read: traced sizes if it is a shape, and else numbers."""
    return known if _is_formal(known) else as_numbers(known)


def as_data(known: Known) -> Known:
    """With contents that a kernel can read, and that tie the trace to no size."""
    if known.recipe is None:
        return known
    dtype, shape = known.type.dtype, cast(Sizes, known.type.shape)
    strides = packed_strides(shape, range(len(shape)))
    return known_view(View(known.recipe.table(shape), dtype, shape, strides), dtype)


def work_out(node: Node, operands: Sequence[Known]) -> list[Known]:
    """The results of a node that depends only on shapes and constants."""
    if isinstance(node.op, ShapeOf):
        return [known_sizes(operands[0].type.dims, INT64)]
    is_traced = any(x.recipe for x in operands)
    if is_traced and (traced := _trace_through(node, operands) or _by_recipe(node, operands)):
        return [traced]
    arrays = evaluate(node, [as_numbers(x).type.constant for x in operands])
    return [known_array(_packed(array)) for array in arrays]


def _packed(array: Array) -> Array:
    """As a recipe would give it, so that a traced plan takes the same paths as a plain one."""
    return np.require(array, requirements="C") if array.nbytes <= _MOST_RECIPE_BYTES else array


def _by_recipe(node: Node, operands: Sequence[Known]) -> Known | None:
    """Any other op keeps the trace general if its shape rule can work on traced sizes."""
    try:
        result, *others = infer(node.op, [x.type for x in operands])
    except NAMED_ERRORS:  # If it is real, `evaluate` will say it with the op's name.
        return None
    if others or (size := result.size) is None or size * result.dtype.itemsize > _MOST_RECIPE_BYTES:
        return None
    ingredients = (x.recipe or x.type.constant for x in operands)
    recipe = TracedArray(lambda *arrays: _packed(evaluate(node, arrays)[0]), *ingredients)
    return Known(TensorType(result.dtype, result.dims), None, recipe)


def _trace_through(node: Node, operands: Sequence[Known]) -> Known | None:
    """The ops that models use to build one shape from another keep the sizes traced."""
    op, dtype = node.op, node.output.dtype
    data = len(operands) if isinstance(op, Elementwise | Where | Concat) else 1
    arrays: list[Any] = [x.type.constant for x in operands]
    is_shape = all(array is not None and array.size <= 2 * MAX_RANK for array in arrays)
    is_integer = operands[data - 1].type.dtype in (INT32, INT64)
    meaning = _meaning_on_sizes(op)
    if not (is_shape and is_integer and meaning) or any(map(_is_formal, operands[data:])):
        return None
    arrays[:data] = [array.astype(object) for array in arrays[:data]]
    try:
        infer(op, [x.type for x in operands])
        sizes = meaning(*arrays)
    except OperandError:  # `evaluate` will say it with the op's name.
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
    """Python's integers never wrap around, so only small ones behave as a tensor's would."""
    return all(-(2**31) <= size < 2**31 for size in np.asarray(sizes, object).flat)
