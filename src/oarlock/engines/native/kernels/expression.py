"""The elementwise expression of a fused epilogue, applied while results are in registers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from oarlock.core.ops.dynamic_quantize import Rescale
from oarlock.core.ops.elementwise import Cast
from oarlock.core.ops.fused import Part
from oarlock.core.ops.integer import Saturate
from oarlock.core.types import FLOAT32, DType
from oarlock.engines.native.codegen import vector_math
from oarlock.engines.native.codegen.terms import Term


class Expression:
    """A list of elementwise ops, `parts`, whose operands are given by number.

    The numbering is: the kernel's own result (the anchor) if any, the tensors, the scalars, then
    the parts' results. The dtypes are those that it computes with, however the tensors are stored.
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
        """`leaves` are the tensors and scalars. An integer `value` may be passed as a float."""
        known = [
            leaf.to(vector_math.computed_as(dtype))
            for leaf, dtype in zip(leaves, self.tensors + self.scalars, strict=True)
        ]
        if self.anchor is not None:
            assert value is not None
            users = {part.op for part in self.parts if 0 in part.operands}
            is_only_cast = users == {Cast(FLOAT32)}
            known.insert(
                0, value if is_only_cast else value.to(vector_math.computed_as(self.anchor))
            )
        # After a float sum, the last bit is uncertain anyway. Elsewhere a floor or a comparison
        # may expose it, so it must not depend on whether the processor has FMA.
        exact = self.anchor is None or self.anchor.kind != "f"
        exact &= not any(isinstance(part.op, Rescale) for part in self.parts)
        for count, (op, operands) in enumerate(self.parts, 1):
            if count == len(self.parts) and isinstance(op, Saturate):
                return vector_math.saturated(
                    op, known[operands[0]]
                )  # The store narrows it, just once.
            known.append(vector_math.emit(op, [known[n] for n in operands], exact))
        return known[-1]

    def __repr__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self._text == other._text


@cache
def plain(dtype: DType) -> Expression:
    """The expression that stores the kernel's own result unchanged."""
    return Expression(dtype, anchor=dtype)


@cache
def copying(dtype: DType) -> Expression:
    """The expression that copies its one tensor."""
    return Expression(dtype, anchor=None, tensors=(dtype,))
