"""The interface of a core op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from oarlock.core.frozen import Frozen
from oarlock.core.types import TensorType

# Runs a region on its inputs and returns its outputs.
RegionRunner = Callable[[Sequence[Any]], Sequence[Any]]


class Op(Frozen):
    """A core op with its attributes. Subclasses are marked `@frozen`, so equal ops are equal.

    Optional operands come last. Both methods return a tuple when there are several outputs.
    """

    # False keeps an op out of constant folding and common subexpressions.
    deterministic: ClassVar[bool] = True
    # False keeps an op out of the folding that lowering does, so that passes and writers see it.
    folds_early: ClassVar[bool] = True
    # True if it only rearranges elements, so that a partly known shape can pass through it.
    moves_data: ClassVar[bool] = False

    @property
    def name(self) -> str:
        words = "".join(f"_{c.lower()}" if c.isupper() else c for c in type(self).__name__)
        return words.lstrip("_")

    def infer(self, *operands: Any, **_: Any) -> TensorType | tuple[TensorType, ...]:
        """Check the operands' TensorTypes and give the outputs'. Serves load time and run time."""
        raise NotImplementedError

    def compute(self, *operands: Any, **_: Any) -> Any:
        """The NumPy reference, on operands that `infer` accepted. It never writes to them."""
        raise NotImplementedError

    def flops(self, operands: Sequence[TensorType], result: TensorType) -> int:
        """The multiplies and adds of matmuls and convolutions. Other work counts as none."""
        return 0


class RegionOp(Op):
    """An op that runs nested graphs. Its output types are given when it is built."""

    def run(self, regions: Sequence[RegionRunner], operands: Sequence[Any]) -> Sequence[Any]:
        raise NotImplementedError
