"""The base class of launchers, which choose and launch an op's kernels, and their registry."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

from oarlock.core.op import Op
from oarlock.core.types import FLOAT32, Array, DType, TensorType
from oarlock.engines.native.base.memory import WeightStore
from oarlock.engines.native.base.sizes import Sizes
from oarlock.engines.native.base.target import Target
from oarlock.engines.native.base.views import Constant, SymbolicBuffer, View, nhwc_order
from oarlock.engines.native.kernels.elementwise import repacked
from oarlock.engines.native.kernels.epilogue import Epilogue
from oarlock.engines.native.kernels.expression import Expression
from oarlock.engines.native.schedule.launches import Launches

# Gives room for a result: its shape, its dtype, and the order of its axes in memory.
Allocator = Callable[[Sizes, DType, Sequence[int]], View]


class Setup(NamedTuple):
    """What every launcher of one model is constructed with."""

    target: Target
    store: WeightStore
    precision: str = "float32"


class LaunchOutput:
    """The tensor that a launcher must produce, with the epilogue that is fused after it."""

    def __init__(
        self,
        launches: Launches,
        allocator: Allocator,
        shape: Sizes,
        expression: Expression,
        tensors: Sequence[View] = (),
        scalars: Sequence[Array] = (),
    ) -> None:
        self._launches, self._allocator = launches, allocator
        self._expression, self._tensors, self._scalars = expression, tensors, scalars
        self.shape, self.dtype = shape, expression.result
        self.is_plain = not expression.parts

    def allocate(self, order: Sequence[int] = ()) -> View:
        """The output, contiguous on the last axis of `order`. It may be a slice of a concat."""
        return self._allocator(self.shape, self.dtype, order or range(len(self.shape)))

    def epilogue(self, order: Sequence[int]) -> tuple[View, Epilogue]:
        """The output, and an epilogue for it with the axes put in `order`."""
        out = self.allocate(order)
        views = [out.transposed(order)]
        for tensor in self._tensors:
            view = tensor.broadcast(self.shape).transposed(order)
            if view.shape[-1] != 1 and view.strides[-1] not in (0, 1):
                ranked = tensor.broadcast((1,) * (len(order) - tensor.rank) + tensor.shape)
                tensor = repacked(self._launches, ranked, order)
                view = tensor.broadcast(self.shape).transposed(order)
            views.append(view)
        return out, Epilogue(self._expression, views, self._scalars)


class Launcher:
    """Chooses the kernels for one op. It is made at compile time, which is when weights are packed.

    One that packs weights may serve several nodes, so it may depend only on its op and its
    constants.
    """

    known: ClassVar[slice] = slice(0)  # operands whose contents a plan depends on
    takes_traced: ClassVar[bool] = False  # whether those may be traced sizes
    fuses: ClassVar[bool] = False  # whether it writes through `LaunchOutput.epilogue`
    takes_empty: ClassVar[bool] = False  # whether it copes with operands that have no elements
    takes_bfloat16: ClassVar[bool] = False  # whether its float32 tensors may be stored as that
    takes_any_rank: ClassVar[bool] = False  # whether ranks may be unknown until it is launched
    gives_empty: ClassVar[bool] = False  # whether it has work to do even if its results have none

    def __init__(self, op: Any, operands: Sequence[TensorType], setup: Setup) -> None:
        self.op = op
        self.packed: Sequence[int] = ()  # operands that it has copied, and is not given again
        self.multiplies_as: DType | None = None  # the dtype that its GEMM converts operands to

    @classmethod
    def accepts(cls, op: Any, operands: Sequence[TensorType]) -> bool:
        return operands[0].dtype == FLOAT32

    def pinned(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        """The operands, with any traced size pinned that the op's shape rule cannot work on."""
        return operands

    def launch(self, launches: Launches, result: LaunchOutput, *operands: Any, **_: Any) -> Any:
        """Adds kernel calls, and returns the result's view. Operands have passed the shape rule."""
        raise NotImplementedError


_LAUNCHERS: dict[type[Op], list[type[Launcher]]] = {}
_Class = TypeVar("_Class", bound=type[Launcher])


def serves(*ops: type[Op]) -> Callable[[_Class], _Class]:
    """Of an op's launchers, the latest that accepts its operands is used."""

    def register(launcher: _Class) -> _Class:
        for op in ops:
            _LAUNCHERS.setdefault(op, []).insert(0, launcher)
        return launcher

    return register


def find_launcher(op: Op, operands: Sequence[TensorType]) -> type[Launcher] | None:
    if any(x.is_list for x in operands):
        return None
    is_ranked = all(x.dims is not None for x in operands)
    able = (each for each in _LAUNCHERS.get(type(op), ()) if is_ranked or each.takes_any_rank)
    return next((each for each in able if each.accepts(op, operands)), None)


def contents(view: View) -> Array:
    """The elements of one of a launcher's `known` operands."""
    assert isinstance(view.buffer, Constant | SymbolicBuffer)
    return view.buffer.array


def as_image(launches: Launches, x: View) -> View:
    """An NCHW view as NHWC with contiguous channels, copying if need be."""
    order = nhwc_order(x.rank)
    if x.strides[1] != 1 and x.shape[1] != 1:
        x = repacked(launches, x, order)
    return x.transposed(order)
