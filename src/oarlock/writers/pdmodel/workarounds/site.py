"""What a workaround knows of its op, and the steps that several of them take."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from oarlock.core.types import BOOL, INT32, DType, TensorType
from oarlock.formats.program import Operation, Variable, code_of
from oarlock.frontends.paddle.op import spelling
from oarlock.writers.pdmodel.definitions import definitions
from oarlock.writers.pdmodel.draft import Draft
from oarlock.writers.pdmodel.whole import PendingOp, write_into_new


class InParts(Exception):
    """The op is better written as the core ops that it lowers to, if they all have forms."""


@dataclass(kw_only=True)
class Site(PendingOp):
    producers: Mapping[str, Operation] = field(repr=False)  # of each variable, so far
    readers: Mapping[str, list[Operation]] = field(repr=False)  # of each variable that is needed
    declared: Mapping[str, Variable] = field(repr=False)

    def expected_dims(self, name: str) -> tuple[int, ...] | None:
        """The dims for the declared inputs, -1 if dynamic. They may pick a form, not go into it."""
        return self.declared[name].dims

    def attr(self, name: str) -> Any:
        return self.attrs[spelling(name)]

    @property
    def first_slot(self) -> str:
        """The slot of the tensor that the op works on."""
        return next(slot for slot in ("x", "input", "ids") if slot in self.inputs)

    @property
    def x(self) -> str:
        return self.operand(self.first_slot)

    def producer_type(self, name: str) -> str:
        return self.producers[name].type if name in self.producers else ""

    def is_read(self, slot: str) -> bool:
        return any(name in self.readers for name in self.outputs.get(slot, ()))

    def on(self, d: Draft, x: str, gives: DType | None = None, /, **attrs: Any) -> str:
        """Writes the op on another operand, with these attributes, and gives its main result."""
        self.inputs[self.first_slot] = [x]
        self.set(**attrs)
        return write_into_new(self, d, TensorType(gives or self.dtype, None))

    def becomes(self, op_type: str) -> None:
        """Changes the op's type, and keeps the attributes that the new type has too."""
        defined = definitions()[op_type]
        self.type, self.decisive = op_type, set()
        self.attrs = {key: value for key, value in self.attrs.items() if key in defined.attrs}


Workaround = Callable[[Site, Draft], str | None]


def in_parts(op: Site, d: Draft) -> None:
    raise InParts


def transposed(d: Draft, x: str, order: Sequence[int]) -> str:
    return d.op("transpose2", {"axis": list(order)}, X=x)


def element(d: Draft, vector: str, index: int) -> str:
    cut = {"axes": [0], "starts": [index], "ends": [index + 1], "infer_flags": [1]}
    return d.op("slice", cut, Input=vector)


def as_scalar(d: Draft, x: str) -> str:
    return d.op("squeeze2", {"axes": [0]}, X=x)


def negated(d: Draft, x: str) -> str:
    return d.op("scale", {"scale": -1.0}, X=x)


def broadcast(d: Draft, x: str, other: str) -> str:
    """`x`, with the shape that it has together with `other`."""
    dtype = d.dtype(x)
    wide = INT32 if dtype == BOOL else dtype
    ones = d.op("fill_any_like", {"value": 1, "dtype": code_of(wide)}, wide, X=other)
    return d.cast(d.op("elementwise_mul", X=d.cast(x, wide), Y=ones), dtype)
