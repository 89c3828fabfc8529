"""A Paddle op as a rule sees it, the same in the legacy and the PIR spelling."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.shape import ExpectRank
from oarlock.core.types import FLOAT32, DType
from oarlock.errors import ModelError, UnsupportedError
from oarlock.formats.program import BFLOAT16_CODE, DTYPES, Operation, Variable, VariableAttribute
from oarlock.frontends.common.bfloat16 import core_dtype, is_bfloat16
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle.guards import readable
from oarlock.frontends.paddle.scope import Scope

_REQUIRED: Any = object()
_NO_NAME = "@EMPTY@"
_MAIN_OUTPUTS = ("Out", "Output", "Y", "out")
_DTYPE_NAMES = {dtype.name: dtype for dtype in DTYPES.values()}


@cache
def spelling(name: str) -> str:
    """Slots and attributes match whatever their case and underscores."""
    return name.replace("_", "").lower()


@dataclass(frozen=True, slots=True)
class Signature:
    """How a rule wants its op presented. `registry.lowers` explains each field."""

    operands: tuple[str, ...]  # names for PIR's positional operands
    outputs: tuple[str, ...]
    ignores: frozenset[str]
    any_rank: bool


class PaddleOp:
    """Methods that take several names use the first one that the op has."""

    def __init__(
        self, operation: Operation, signature: Signature, scope: Scope, builder: Builder
    ) -> None:
        self.operation = operation
        self.signature = signature
        self.scope = scope
        self._g = builder
        self.is_pir = scope.program.dialect == "pir"
        self.type = operation.type.removesuffix("_") if self.is_pir else operation.type
        self.version = scope.program.version
        self.decisive: set[str] = set()  # the attributes that were read and not at their default
        self._attrs = {spelling(name): value for name, value in operation.attrs.items()}
        self._slots = {self._slot_name(slot): names for slot, names in operation.inputs.items()}
        self._asked = {spelling(name) for name in signature.ignores}
        for name, value in list(self._attrs.items()):
            if isinstance(value, VariableAttribute):
                self._slots[name] = value.names
                del self._attrs[name]

    def _slot_name(self, slot: str) -> str:
        named = self.is_pir and int(slot) < len(self.signature.operands)
        return spelling(self.signature.operands[int(slot)] if named else slot)

    def _ask(self, names: tuple[str, ...]) -> list[str]:
        keys = list(map(spelling, names))
        self._asked.update(keys)
        return keys

    def _held(self, names: tuple[str, ...]) -> list[str]:
        """The names that refer to real variables. An optional input may be empty or undeclared."""
        declared, read = self.scope.declaration, self.scope.read
        return [name for name in names if name != _NO_NAME and (declared(name) or read(name))]

    def names(self, *slots: str) -> list[str]:
        """The variables in an input slot; none if it is absent."""
        found = (self._held(self._slots.get(key, ())) for key in self._ask(slots))
        return next(filter(None, found), [])

    def tensors(self, *slots: str) -> list[LodValue]:
        """Everything in an input slot, with LoD; nothing if it is absent."""
        tensors: list[LodValue] = []
        for name in self.names(*slots):
            binding = self.scope.read(name)
            if binding is None:
                raise ModelError(f"input {slots[0]} is {name}, which nothing has written")
            tensors += binding if isinstance(binding, list) else [self._ranked(name, binding)]
        return tensors

    def _ranked(self, name: str, tensor: LodValue) -> LodValue:
        tensor = readable(self._g, name, tensor)
        if tensor.value.type.dims is not None or self.signature.any_rank:
            return tensor
        declared = self.scope.declaration(name)
        if declared is None or declared.dims is None:
            return tensor
        return tensor._replace(value=self._g.emit(ExpectRank(len(declared.dims)), tensor.value))

    def inputs(self, *slots: str) -> list[Value]:
        return [tensor.value for tensor in self.tensors(*slots)]

    def optional_tensor(self, *slots: str) -> LodValue | None:
        tensors = self.tensors(*slots)
        if len(tensors) > 1:
            raise ModelError(f"input {slots[0]} takes one tensor, got {len(tensors)}")
        return tensors[0] if tensors else None

    def tensor(self, *slots: str) -> LodValue:
        tensor = self.optional_tensor(*slots)
        if tensor is None:
            raise ModelError(f"input {slots[0]} is missing")
        return tensor

    def optional(self, *slots: str) -> Value | None:
        tensor = self.optional_tensor(*slots)
        return None if tensor is None else tensor.value

    def input(self, *slots: str) -> Value:
        return self.tensor(*slots).value

    def attr(self, names: str | tuple[str, ...], default: Any = _REQUIRED) -> Any:
        spellings = (names,) if isinstance(names, str) else names
        for key in self._ask(spellings):
            if key in self._attrs:
                if self._attrs[key] != default:
                    self.decisive.add(key)
                return self._attrs[key]
        if default is _REQUIRED:
            raise ModelError(f"attribute {spellings[0]} is missing")
        return default

    def choice(self, name: str, meanings: dict[Any, Any], default: Any = _REQUIRED) -> Any:
        """What an attribute's value maps to. Any other value is refused."""
        value = self.attr(name, default)
        if value not in meanings:
            raise self.unsupported(name, value)
        return meanings[value]

    def dtype(self, names: str | tuple[str, ...] = "dtype", default: Any = _REQUIRED) -> DType:
        """A dtype attribute; `default` also applies when it says "unset"."""
        code = self.attr(names, -1)
        if code == -1 or str(code).startswith("Undefined"):
            if default is _REQUIRED:
                raise ModelError(f"attribute {names} is missing")
            usual: DType = np.dtype(default)
            return usual
        if code in (BFLOAT16_CODE, "bfloat16") and is_bfloat16(self.declared()):
            return FLOAT32  # The driver rounds a result that is declared so.
        dtype = _DTYPE_NAMES.get(code) if isinstance(code, str) else DTYPES.get(code)
        if dtype is None:
            raise self.unsupported(str(names), code)
        return dtype

    def ints(self, *names: str, default: Any = _REQUIRED) -> Value:
        """A 1-D int64 tensor, from a tensor, a list of tensors or an attribute, in that order."""
        listed = self.attr(names, None)
        if given := self.inputs(*names):
            return self._g.ints(self._counted(given, self.names(*names)))
        listed = self.attr(names, default) if listed is None else listed
        return self._g.ints(listed if isinstance(listed, list | tuple) else [listed])

    def _counted(self, given: list[Value], names: list[str]) -> list[Value]:
        """Give a dynamic list of integers its declared length, since that often decides a rank."""
        declared = self.scope.declaration(names[0])
        if len(given) > 1 or (declared and declared.kind == "list"):
            count = 1
        elif declared and declared.dims is not None and -1 not in declared.dims:
            count = math.prod(declared.dims)
        else:
            return given
        return [self._g.reshape(x, [count]) if x.type.size is None else x for x in given]

    def static_ints(self, *names: str, default: Any = _REQUIRED) -> list[int]:
        """As `ints`, where the numbers must be known before the run."""
        numbers: list[int] = self._static(self.ints(*names, default=default), names[0]).tolist()
        return numbers

    def scalar(self, *names: str, dtype: DTypeLike, default: Any = _REQUIRED) -> Value:
        """A 0-D tensor, from a tensor of one element or an attribute, in that order."""
        self._ask(names)
        if given := self.optional(*names):
            return self._g.cast(self._g.scalar(given), dtype)
        return self._g.constant(self.attr(names, default), dtype)

    def number(self, *names: str, default: Any = _REQUIRED) -> Any:
        """As `scalar`, where the number must be known before the run."""
        self._ask(names)
        if given := self.optional(*names):
            return self._static(self._g.scalar(given), names[0]).item()
        return self.attr(names, default)

    def _static(self, value: Value, name: str) -> Any:
        if value.constant is None:
            raise UnsupportedError(f"{name} is only supported as a constant")
        return value.constant

    def unsupported(self, name: str, value: Any) -> UnsupportedError:
        return UnsupportedError(f"{name} = {value!r} is not supported")

    def output_slots(self) -> tuple[str, ...]:
        """The op's output slots, in the order that the rule returns results."""
        if self.is_pir:
            return tuple(self.operation.outputs)
        present = (slot for slot in _MAIN_OUTPUTS if self.operation.outputs.get(slot))
        return self.signature.outputs or (next(present, "Out"),)

    def output_names(self, slot: str | int = 0) -> list[str]:
        """The variables in an output slot, given by position or by legacy name."""
        if isinstance(slot, str) and self.is_pir:
            slot = self.signature.outputs.index(slot)
        if isinstance(slot, int):
            slots = self.output_slots()
            slot = slots[slot] if slot < len(slots) else ""
        return [name for name in self.operation.outputs.get(slot, ()) if name != _NO_NAME]

    def declared(self, slot: str | int = 0) -> Variable | None:
        """What the file says of an output. Trust its dtype and rank, never its sizes."""
        names = self.output_names(slot)
        return self.scope.declaration(names[0]) if names else None

    def predates(self, *release: int) -> bool:
        """Whether a Paddle older than `release` wrote the file."""
        # A build from source states no version; the map of op versions came with 2.0.
        return self.version < release if self.version else not self.scope.program.op_versions

    def as_written(self, result: Value, slot: str | int = 0) -> Value:
        """A 0-D result in the rank that the file's release gave it: shape [1] before Paddle 2.5."""
        if self.is_pir or result.type.dims != ():
            return result
        declared = self.declared(slot)
        dims = declared.dims if declared else None
        # A dynamic axis may have been squeezed out of the operand, and then says nothing.
        had_one_axis = self.predates(2, 5) if dims in (None, (-1,)) else len(dims or ()) == 1
        return self._g.unsqueeze(result, [0]) if had_one_axis else result

    def declared_dims(self, slot: str) -> tuple[int, ...] | None:
        """What the file says of an input's sizes. Check any use of them during the run."""
        declared = self.scope.declaration(self.names(slot)[0])
        return declared.dims if declared else None

    def declared_dtype(self, default: DTypeLike, slot: str | int = 0) -> DType:
        declared = self.declared(slot)
        if declared is None or declared.dtype is None:
            return np.dtype(default)
        return core_dtype(declared.dtype)

    def unread_slots(self) -> list[str]:
        return [s for s, names in self._slots.items() if s not in self._asked and self._held(names)]

    def unread_attributes(self) -> dict[str, Any]:
        attrs = self.operation.attrs
        return {name: attrs[name] for name in attrs if spelling(name) not in self._asked}
