"""A builder for the Paddle 2.6 program that is being written."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from oarlock.core.types import INT32, Array, DType, Shape, TensorType
from oarlock.errors import UnsupportedError
from oarlock.formats.program import Block, Operation, Variable, code_of
from oarlock.frontends.paddle.op import spelling
from oarlock.writers.pdmodel.definitions import Width, definitions

Names = str | Sequence[str]


class NoLegacyForm(UnsupportedError):
    """Paddle 2.6 has no single equivalent op."""


class Draft:
    def __init__(self, taken: Iterable[str]) -> None:
        self.root = self.block = Block()
        self.weights: dict[str, Array] = {}
        self.types: dict[str, TensorType] = {}  # what each variable holds at this point
        self.pieces: dict[str, list[str]] = {}  # the elements that a vector was stacked from
        self.int32_copies: dict[str, str] = {}  # the same sizes as int32
        self.notices: dict[str, None] = {}
        self._taken = {"feed", "fetch", *taken}
        self._random_array: set[str] = set()

    def new_name(self, stem: str) -> str:
        name = f"{stem}.{len(self._taken)}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def variable(self, stem: str, known: TensorType | None = None) -> str:
        """A new variable of the current block."""
        name = self.new_name(stem)
        kind: Any = "array" if known and known.is_list else "tensor"
        self.block.variables[name] = Variable(name, kind)
        self._random_array.add(name)
        if known is not None:
            self.types[name] = known
        return name

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer, self.block = self.block, block
        try:
            yield block
        finally:
            self.block = outer

    def add(
        self,
        op_type: str,
        inputs: Mapping[str, Names],
        outputs: Mapping[str, Names],
        attrs: Mapping[str, Any] | None = None,
        blocks: tuple[Block, ...] = (),
    ) -> None:
        """Append an op, with the default attributes and scratch outputs that are not given."""
        defined = definitions()[op_type]
        reads, writes = (
            {spelling(slot): _listed(names) for slot, names in side.items()}
            for side in (inputs, outputs)
        )
        self._avoid_faults(op_type, reads)
        given = {spelling(name): value for name, value in (attrs or {}).items()}
        operation = Operation(op_type, {}, {}, {}, blocks)
        for key, slot in defined.inputs.items():
            operation.inputs[slot.name] = reads.pop(key, ())
        for key, slot in defined.outputs.items():
            names = writes.pop(key, ())
            if not (names or slot.is_optional or slot.is_list):
                names = (self.variable(f"{op_type}.{key}"),)
            operation.outputs[slot.name] = names
        for key, attr in defined.attrs.items():
            value = given.pop(key, True if key == "istest" else attr.default)
            if value is None and attr.width != Width.BLOCK:
                raise NoLegacyForm(f"Paddle 2.6 needs the attribute {attr.name}")
            if value is not None:
                operation.attrs[attr.name] = value
        assert not (reads or writes or given), f"{op_type} has no {[*reads, *writes, *given]}"
        self.block.operations.append(operation)

    def _avoid_faults(self, op_type: str, reads: dict[str, tuple[str, ...]]) -> None:
        """Adjusts operands on which Paddle 2.6 fails with its default optimizers."""
        if op_type == "concat" and (first := reads["x"][0]) in self.weights:
            # It crashes unless an op has made the first part.
            copy = self.op("assign", None, self.weights[first].dtype, X=first)
            reads["x"] = (copy, *reads["x"][1:])
        elif op_type.startswith("elementwise_"):
            # oneDNN cannot broadcast a tensor of rank 0.
            ranks = {s: self.types[x].dims for s, (x,) in reads.items() if x in self.types}
            for slot, other in ("xy", "yx"):
                if ranks.get(slot) == () and ranks.get(other):
                    reads[slot] = (self.vector(reads[slot][0]),)

    def op(
        self,
        op_type: str,
        attrs: Mapping[str, Any] | None = None,
        dtype: DTypeLike | None = None,
        **inputs: Names,
    ) -> str:
        """Append an op and give its result, which has `dtype`, or else its first operand's."""
        if dtype is None:
            dtype = self.dtype(_listed(next(iter(inputs.values())))[0])
        result = self.variable(op_type, TensorType(np.dtype(dtype), None))
        self.add(op_type, inputs, {definitions()[op_type].main_output: result}, attrs)
        return result

    def give(self, value: str, name: str) -> None:
        """Make the variable `name` hold `value`, which nothing will read again."""
        last = self.block.operations[-1].outputs if self.block.operations else {}
        slots = [slot for slot, names in last.items() if names == (value,)]
        if slots and value in self._random_array:
            last[slots[0]] = (name,)
        else:
            self.copy(value, name)

    def copy(self, value: str, name: str) -> None:
        self.add("assign", {"X": value}, {"Out": name})

    def dtype(self, name: str) -> DType:
        return self.types[name].dtype

    def dims(self, name: str) -> Shape:
        known = self.types[name].dims
        if known is None:
            raise NoLegacyForm("the rank of an operand is not known before the run")
        return known

    def contents(self, name: str) -> Array | None:
        return self.types[name].constant if name in self.types else None

    def weight(self, array: Array, stem: str = "constant") -> str:
        name = self.new_name(stem)
        self.weights[name], self.types[name] = array, TensorType.of(array)
        return name

    def constant(self, contents: Any, dtype: DTypeLike | None = None) -> str:
        array = np.asarray(contents, dtype)
        if array.size > 1 or array.dtype.kind == "c":
            return self.weight(array)
        number = array.item() if array.size else 0
        # The attribute `value` is float32, and the text keeps every digit.
        text = repr(int(number) if array.dtype.kind == "b" else number)
        with np.errstate(over="ignore"):
            attrs = {"value": np.float32(number).item(), "str_value": text}
        attrs |= {"shape": list(array.shape), "dtype": code_of(array.dtype)}
        name = self.op("fill_constant", attrs, array.dtype)
        self.types[name] = TensorType.of(array)
        return name

    def cast(self, x: str, dtype: DTypeLike) -> str:
        known, wanted = self.types[x], np.dtype(dtype)
        if known.dtype == wanted:
            return x
        if wanted == INT32 and x in self.int32_copies:
            return self.int32_copies[x]
        if known.constant is not None:
            held = known.constant
            if held.dtype.kind == "i" and wanted == INT32:  # As a bound, it means "to the end".
                held = np.clip(held, 1 - 2**31, 2**31 - 1)
            return self.constant(held.astype(wanted))
        attrs = {"in_dtype": code_of(known.dtype), "out_dtype": code_of(wanted)}
        result = self.op("cast", attrs, wanted, X=x)
        self.types[result] = TensorType(wanted, known.dims)
        return result

    def vector(self, x: str) -> str:
        """`x` with one axis. Lite and OpenVINO take sizes in no other form."""
        known = self.types[x]
        if known.dims is not None and known.rank == 1:
            return x
        if known.constant is not None:
            return self.constant(known.constant.reshape(-1))
        result = self.op("reshape2", {"shape": [known.size or -1]}, X=x)
        self.types[result] = TensorType(known.dtype, (known.size,))
        return result

    def elements(self, x: str) -> list[str]:
        """Each number of a short vector, as a tensor of its own."""
        known = self.types[x]
        if x in self.pieces:
            return self.pieces[x]
        if known.size is None:
            raise NoLegacyForm("the length of an operand is not known before the run")
        if known.size == 1:
            return [x]
        if known.constant is not None:
            return [self.constant(number) for number in known.constant.reshape(-1, 1)]
        parts = [self.variable("split", TensorType(INT32, (1,))) for _ in range(known.size)]
        whole = self.vector(self.cast(x, INT32))
        self.add("split", {"X": whole}, {"Out": parts}, {"num": known.size})
        return parts

    def sizes(self, names: Sequence[str]) -> list[str]:
        """Integer operands as every reader takes them: int32 vectors."""
        return [self.vector(self.cast(name, INT32)) for name in names]


def _listed(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
