"""Builds graphs, inferring types and folding small constants on the way."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from oarlock.core.attributes import check_attributes
from oarlock.core.graph import Graph, Node, Value, constant
from oarlock.core.interpreter import compute, infer
from oarlock.core.op import Op, RegionOp
from oarlock.core.ops.elementwise import Cast, Elementwise, Where
from oarlock.core.ops.indexing import Gather
from oarlock.core.ops.matmul import MatMul
from oarlock.core.ops.reduction import Reduce, Reduction
from oarlock.core.ops.shape import Expand, Reshape, ShapeOf, Squeeze, Transpose, Unsqueeze
from oarlock.core.ops.slicing import END, Concat, Pad, Slice
from oarlock.core.types import INT64, UNKNOWN, TensorType, check_axes, check_axis
from oarlock.errors import OperandError

Operand = Value | bool | int | float  # a number takes the dtype of the value beside it
Ints = Value | Sequence[int | Value]  # a 1-D tensor, or its elements

_EARLY_FOLD_LIMIT = 4096  # elements


class Builder:
    def __init__(self, graph: Graph | None = None) -> None:
        self.graph = Graph() if graph is None else graph
        self.origin = ""  # stamped on each new node

    def emit(self, op: Op, *operands: Value) -> Value:
        (result,) = self.emit_all(op, *operands)
        return result

    def emit_all(self, op: Op, *operands: Value) -> list[Value]:
        check_attributes(op)
        given = [operand.type for operand in operands]
        types = _fold(op, given, infer(op, given))
        if all(result.constant is not None for result in types):
            return [Value(result) for result in types]
        return self._append(Node(op, list(operands), []), types)

    def emit_regions(
        self,
        op: RegionOp,
        operands: Sequence[Value],
        regions: Sequence[Graph],
        types: Sequence[TensorType],
    ) -> list[Value]:
        return self._append(Node(op, list(operands), [], tuple(regions)), types)

    def _append(self, node: Node, types: Sequence[TensorType]) -> list[Value]:
        node.origin = self.origin
        node.outputs = [Value(result, producer=node) for result in types]
        self.graph.nodes.append(node)
        return list(node.outputs)

    @contextmanager
    def region(self, inputs: Sequence[Value] = ()) -> Iterator[Graph]:
        """Inside this, new nodes go to a new graph, whose outputs the caller sets."""
        outer, self.graph = self.graph, Graph(list(inputs))
        try:
            yield self.graph
        finally:
            self.graph = outer

    def constant(self, contents: Any, dtype: DTypeLike | None = None) -> Value:
        array = np.asarray(contents)
        with np.errstate(all="ignore"):
            return constant(array if dtype is None else array.astype(dtype, copy=False))

    def ints(self, items: Ints) -> Value:
        """A 1-D int64 tensor, from a tensor or from numbers and tensors to be joined."""
        if isinstance(items, Value):
            return self.cast(self.flatten(items), INT64)
        if not any(isinstance(item, Value) for item in items):
            return self.constant(items, INT64)
        return self.concat([self.ints(n if isinstance(n, Value) else [n]) for n in items], 0)

    def apply(self, function: str, *operands: Operand, parameters: Sequence[float] = ()) -> Value:
        """One of the elementwise `FUNCTIONS`."""
        return self.emit(Elementwise(function, tuple(parameters)), *self._alike(operands))

    def add(self, x: Operand, y: Operand) -> Value:
        return self.apply("add", x, y)

    def sub(self, x: Operand, y: Operand) -> Value:
        return self.apply("sub", x, y)

    def mul(self, x: Operand, y: Operand) -> Value:
        return self.apply("mul", x, y)

    def div(self, x: Operand, y: Operand) -> Value:
        return self.apply("div", x, y)

    def where(self, condition: Value, x: Operand, y: Operand) -> Value:
        return self.emit(Where(), condition, *self._alike((x, y)))

    def _alike(self, operands: Sequence[Operand]) -> list[Value]:
        dtype = next((x.dtype for x in operands if isinstance(x, Value)), None)
        return [x if isinstance(x, Value) else self.constant(x, dtype) for x in operands]

    def cast(self, x: Value, dtype: DTypeLike) -> Value:
        return x if x.dtype == dtype else self.emit(Cast(np.dtype(dtype)), x)

    def matmul(self, a: Value, b: Value) -> Value:
        return self.emit(MatMul(), a, b)

    def reduce(
        self, kind: Reduction, x: Value, axes: Sequence[int] | None = None, keepdims: bool = False
    ) -> Value:
        """Over `axes`, or over all of them if that is None."""
        counted = check_axes(range(x.rank) if axes is None else axes, x.rank)
        return self.emit(Reduce(kind, tuple(sorted(counted)), keepdims), x) if counted else x

    def shape(self, x: Value) -> Value:
        return self.emit(ShapeOf(), x)

    def dim(self, x: Value, axis: int) -> Value:
        """One of x's sizes, as an int64 tensor of shape [1]."""
        return self.gather(self.shape(x), self.ints([check_axis(axis, x.rank)]))

    def reshape(self, x: Value, shape: Ints, zero_copies: bool = True) -> Value:
        return self.emit(Reshape(zero_copies), x, self.ints(shape))

    def flatten(self, x: Value) -> Value:
        return x if x.type.dims is not None and x.rank == 1 else self.reshape(x, [-1])

    def scalar(self, x: Value) -> Value:
        """A tensor of one element, at rank 0."""
        return x if x.type.dims == () else self.reshape(x, [])

    def squeeze(self, x: Value, axes: Sequence[int]) -> Value:
        return self.emit(Squeeze(check_axes(axes, x.rank)), x) if axes else x

    def unsqueeze(self, x: Value, axes: Sequence[int]) -> Value:
        return self.emit(Unsqueeze(check_axes(axes, x.rank + len(axes))), x) if axes else x

    def transpose(self, x: Value, perm: Sequence[int]) -> Value:
        order = check_axes(perm, x.rank)
        return x if order == tuple(range(x.rank)) else self.emit(Transpose(order), x)

    def move_axis(self, x: Value, source: int, target: int) -> Value:
        order = list(range(x.rank))
        order.insert(check_axis(target, x.rank), order.pop(check_axis(source, x.rank)))
        return self.transpose(x, order)

    def expand(self, x: Value, shape: Ints) -> Value:
        return self.emit(Expand(), x, self.ints(shape))

    def full(self, shape: Ints, fill: float, dtype: DTypeLike) -> Value:
        return self.expand(self.constant(fill, dtype), shape)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        if len(parts) == 1:
            return parts[0]
        return self.emit(Concat(check_axis(axis, parts[0].rank) if parts else axis), *parts)

    def slice(
        self, x: Value, axes: Sequence[int], starts: Ints, ends: Ints, steps: Ints | None = None
    ) -> Value:
        bounds = map(self.ints, (starts, ends, [1] * len(axes) if steps is None else steps))
        return self.emit(Slice(check_axes(axes, x.rank)), x, *bounds)

    def narrow(self, x: Value, axis: int, start: int | Value, end: int | Value = END) -> Value:
        return self.slice(x, [axis], [start], [end])

    def pad(
        self, x: Value, amounts: Mapping[int, Sequence[int | Value]], fill: float | Value = 0
    ) -> Value:
        """`amounts` gives (before, after) for some of the axes."""
        sides = [amounts.get(axis, (0, 0))[side] for side in (0, 1) for axis in range(x.rank)]
        filler = fill if isinstance(fill, Value) else self.constant(fill, x.dtype)
        return self.emit(Pad(), x, self.ints(sides), filler)

    def gather(self, x: Value, indices: Value, axis: int = 0, wraps: bool = True) -> Value:
        return self.emit(Gather(check_axis(axis, x.rank), wraps), x, indices)


def _fold(
    op: Op, operands: Sequence[TensorType], types: tuple[TensorType, ...]
) -> tuple[TensorType, ...]:
    """`types` with their constant contents, whole or partial, where those are cheap to compute."""
    contents = [x.constant for x in operands]
    partly = any(known is None for known in contents)
    if partly:
        if not op.moves_data or types[0].dtype.kind != "i":
            return types
        contents = _partial_contents(op, operands)
    if not (op.deterministic and op.folds_early) or any(known is None for known in contents):
        return types
    if any(result.is_list or (result.size or 0) > _EARLY_FOLD_LIMIT for result in types):
        return types
    try:
        with np.errstate(all="ignore"):
            results = compute(op, contents, types)
    except OperandError:  # It may sit in a branch that never runs.
        return types
    if partly and (results[0] == UNKNOWN).any():
        return (TensorType(results[0].dtype, results[0].shape, partial=results[0]),)
    return tuple(map(TensorType.of, results))


def _partial_contents(op: Op, operands: Sequence[TensorType]) -> list[Any]:
    contents = [x.constant for x in operands]
    for index, x in enumerate(operands if isinstance(op, Concat) else operands[:1]):
        if x.partial is not None:
            contents[index] = x.partial
        elif x.constant is None and x.dtype.itemsize >= 4 and x.dims in ((), (1,)):
            contents[index] = np.full((1,) * x.rank, UNKNOWN, x.dtype)
    return contents
