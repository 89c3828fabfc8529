"""An elementwise formula that a kernel applies to its results while they are in registers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from oarlock.core.ops.elementwise import Cast
from oarlock.core.ops.fused import Part
from oarlock.core.ops.integer import Saturate
from oarlock.core.types import FLOAT32, DType
from oarlock.engines.native.codegen import maths
from oarlock.engines.native.codegen.terms import Term


class Expression:
    """Operands are numbered: the kernel's own value if any, tensors, scalars, the parts' results.

    The dtypes are those that it computes with, however the tensors are stored.
    """

    def __init__(
        self,
        result: DType,
        anchor: DType | None,  # of the kernel's own value
        tensors: tuple[DType, ...] = (),
        scalars: tuple[DType, ...] = (),
        parts: tuple[Part, ...] = (),
    ) -> None:
        self.result, self.anchor = result, anchor
        self.tensors, self.scalars, self.parts = tensors, scalars, parts
        self._text = repr((result, anchor, tensors, scalars, parts))

    def unanchored(self) -> Expression:
        """The same parts, with the kernel's own value read from memory as the first tensor."""
        assert self.anchor is not None
        return Expression(self.result, None, (self.anchor, *self.tensors), self.scalars, self.parts)

    def emit(self, value: Term | None, leaves: Sequence[Term]) -> Term:
        """`leaves` are the tensors and scalars. A whole `value` may come as a float."""
        known = [
            leaf.to(maths.computed_as(dtype))
            for leaf, dtype in zip(leaves, self.tensors + self.scalars, strict=True)
        ]
        if self.anchor is not None:
            assert value is not None
            users = {part.op for part in self.parts if 0 in part.operands}
            is_only_cast = users == {Cast(FLOAT32)}
            known.insert(0, value if is_only_cast else value.to(maths.computed_as(self.anchor)))
        # Only after a sum of floats is the last bit uncertain anyway. Elsewhere it may show in a
        # floor or a comparison, and must not depend on whether the processor can fuse.
        exact = self.anchor is None or self.anchor.kind != "f"
        for count, (op, operands) in enumerate(self.parts, 1):
            if count == len(self.parts) and isinstance(op, Saturate):
                return maths.saturated(op, known[operands[0]])  # The store narrows it, just once.
            known.append(maths.emit(op, [known[n] for n in operands], exact))
        return known[-1]

    def __repr__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self._text == other._text


@cache
def plain(dtype: DType) -> Expression:
    """The kernel's own value."""
    return Expression(dtype, anchor=dtype)


@cache
def copying(dtype: DType) -> Expression:
    """The one tensor."""
    return Expression(dtype, anchor=None, tensors=(dtype,))
