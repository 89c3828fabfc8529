"""The encoding of Lite up to 2.6 (meta version 0): every field in order, with no padding."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from oarlock import limits
from oarlock.errors import ModelError, UnsupportedError
from oarlock.formats.assemble import checked_dims
from oarlock.formats.cursor import Cursor, tensor_view
from oarlock.formats.program import DTYPES, Block, Operation, Variable, VariableKind

_Item = TypeVar("_Item")
# This encoding numbers its types differently from Paddle, from 7 on.
_DTYPES = {code: DTYPES[paddle] for code, paddle in enumerate((0, 1, 2, 3, 4, 5, 6, 19, 20, 21))}
_KINDS: dict[int, VariableKind] = {10: "tensor", 16: "array"}


def read_blocks(data: memoryview) -> list[Block]:
    reader = _SequentialReader(data)
    blocks = reader.several(reader.block)
    limits.OPS.check(sum(len(block.operations) + 1 for block in blocks), "the program")
    return blocks


def read_joined_weights(data: memoryview) -> dict[str, NDArray[Any]]:
    reader = _SequentialReader(data)
    weights = dict(reader.several(reader.weight))
    if reader.remaining:
        raise ModelError(f"{reader.remaining:,} bytes are left after the last weight")
    return weights


def read_loose_weight(data: memoryview) -> NDArray[Any]:
    return _SequentialReader(data).weight()[1]


class _SequentialReader(Cursor):
    def several(self, read: Callable[[], _Item]) -> list[_Item]:
        return [read() for _ in range(self.number("Q"))]

    def text(self) -> str:
        return str(self.take(self.number("Q")), "utf-8", "replace")

    def numbers(self, code: str) -> list[Any]:
        count = self.number("Q")
        data = self.take(count * struct.calcsize("<" + code))
        return list(struct.unpack(f"<{count}{code}", data))

    def block(self) -> Block:
        self.take(8)  # its own number and its parent's
        variables = self.several(self._variable)
        operations = self.several(self._operation)
        self.take(4)  # the forward block's number
        return Block({variable.name: variable for variable in variables}, operations)

    def weight(self) -> tuple[str, NDArray[Any]]:
        name = self.text()
        self.take(12)  # a version and the number of LoD levels
        self.several(lambda: self.numbers("Q"))
        self.take(4)  # another version
        dtype, dims = self._tensor()
        return name, tensor_view(name, dtype, dims, self.take(self.number("Q")))

    def _tensor(self) -> tuple[np.dtype[Any] | None, tuple[int, ...]]:
        return _DTYPES.get(self.number("i")), checked_dims(self.numbers("q"), "a tensor")

    def _lod_tensor(self) -> tuple[np.dtype[Any] | None, tuple[int, ...]]:
        described = self._tensor()
        self.take(4)  # the LoD level, which Lite never fills in
        return described

    def _variable(self) -> Variable:
        name, kind = self.text(), _KINDS.get(self.number("i"), "other")
        self._tensor()  # of selected rows
        dtype, dims = self._lod_tensor()
        self._lod_tensor()  # of an array
        self.several(self._lod_tensor)  # of a reader
        self.numbers("i")  # of a tuple
        return Variable(name, kind, dtype, dims, None, self.number("?"))

    def _operation(self) -> Operation:
        op_type = self.text()
        inputs, outputs = dict(self.several(self._slot)), dict(self.several(self._slot))
        attrs = dict(self.several(self._attribute))
        self.take(1)  # is_target
        return Operation(op_type, inputs, outputs, attrs)

    def _slot(self) -> tuple[str, tuple[str, ...]]:
        return self.text(), tuple(self.several(self.text))

    def _attribute(self) -> tuple[str, Any]:
        name, code = self.text(), self.number("i")
        # One field for each type, in the order of the types' numbers.
        values = (
            self.number("i"), self.number("f"), self.text(),
            self.numbers("i"), self.numbers("f"), self.several(self.text),
            self.number("?"), self.numbers("?"),
            self.number("i"), self.number("q"), self.numbers("i"), self.numbers("q"),
        )  # fmt: skip
        if not 0 <= code < len(values):
            raise UnsupportedError(f"attribute {name!r} has the type {code}")
        return name, values[code]
