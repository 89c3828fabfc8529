"""What every planner offers, and the table that finds one for an op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

from oarlock.core.op import Op
from oarlock.core.types import FLOAT32, Array, TensorType
from oarlock.engines.native.codegen.target import Target
from oarlock.engines.native.kernels.elementwise import repacked
from oarlock.engines.native.kernels.sink import Formula, Sink
from oarlock.engines.native.plan.launches import Launches
from oarlock.engines.native.plan.views import Constant, Formal, Sizes, View, channels_last

Allocator = Callable[[Sizes, Sequence[int], Any], View]


class Result:
    """The tensor that a planner must produce, with the formula that is fused after it."""

    def __init__(
        self,
        p: Launches,
        allocator: Allocator,
        shape: Sizes,
        formula: Formula,
        tensors: Sequence[View] = (),
        scalars: Sequence[int] = (),
    ) -> None:
        self._p, self._allocator, self.shape = p, allocator, shape
        self._formula, self._tensors, self._scalars = formula, tensors, scalars
        self.is_plain = not formula.steps

    def allocate(self, order: Sequence[int] = ()) -> View:
        """Its last axis in `order` has no gaps. It may be a slice of a concat."""
        return self._allocator(self.shape, order or range(len(self.shape)), self._formula.result)

    def sink(self, order: Sequence[int]) -> tuple[View, Sink]:
        """The output, and a sink for it with the axes put in `order`."""
        out = self.allocate(order)
        views = [out.transposed(order)]
        for tensor in self._tensors:
            view = tensor.broadcast(self.shape).transposed(order)
            if view.shape[-1] != 1 and view.strides[-1] not in (0, 1):
                tensor = tensor.broadcast((1,) * (len(order) - len(tensor.shape)) + tensor.shape)
                view = repacked(self._p, tensor, order).broadcast(self.shape).transposed(order)
            views.append(view)
        return out, Sink(self._formula, views, self._scalars)


class Planner:
    """Made at compile time, which is when weights are packed.

    One that packs may serve several nodes, so it depends only on its op and its constant operands.
    """

    known: ClassVar[slice] = slice(0)  # operands whose contents a plan depends on
    fuses: ClassVar[bool] = False  # whether it writes through `Result.sink`
    takes_empty: ClassVar[bool] = False  # whether it copes with operands that have no elements
    gives_empty: ClassVar[bool] = False  # whether it has work to do even if its results have none

    def __init__(self, op: Any, operands: Sequence[TensorType], target: Target) -> None:
        self.op = op
        self.packed: Sequence[int] = ()  # operands that it has copied, and is not given again

    @classmethod
    def accepts(cls, op: Any, operands: Sequence[TensorType]) -> bool:
        return operands[0].dtype == FLOAT32

    def plan(self, p: Launches, result: Result, *operands: Any, **_: Any) -> Any:
        """Launch kernels and return the result's view. Operands have passed the shape rule."""
        raise NotImplementedError


_PLANNERS: dict[type[Op], type[Planner]] = {}
_Class = TypeVar("_Class", bound=type[Planner])


def plans(*ops: type[Op]) -> Callable[[_Class], _Class]:
    def register(planner: _Class) -> _Class:
        _PLANNERS.update(dict.fromkeys(ops, planner))
        return planner

    return register


def find_planner(op: Op, operands: Sequence[TensorType]) -> type[Planner] | None:
    planner = _PLANNERS.get(type(op))
    if planner is None or any(x.is_list or x.dims is None for x in operands):
        return None
    return planner if planner.accepts(op, operands) else None


def contents(view: View) -> Array:
    """Of one of a planner's `known` operands."""
    assert isinstance(view.buffer, Constant | Formal)
    return view.buffer.array


def as_image(p: Launches, x: View) -> View:
    """[batch, channels, *space] as [batch, *space, channels], with adjacent channels."""
    order = channels_last(len(x.shape))
    if x.strides[1] != 1 and x.shape[1] != 1:
        x = repacked(p, x, order)
    return x.transposed(order)
