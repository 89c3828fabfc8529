"""One fused op of a file, while it is decomposed into a sequence of plain ops."""

from __future__ import annotations

from typing import Any

from oarlock.errors import ModelError, UnsupportedError
from oarlock.formats.program import Block, Operation, Program, Variable

_REQUIRED: Any = object()
_RESULT_SLOTS = ("Out", "Output", "Y")


class OpSequence:
    def __init__(self, operation: Operation, block: Block, program: Program) -> None:
        self.head = operation  # the op itself, less whatever has been taken out of it
        self.program = program
        self.operations = [operation]
        self._block = block

    def take(self, name: str, default: Any = _REQUIRED) -> Any:
        """Remove an attribute from the op, and return it."""
        value = self.head.attrs.pop(name, default)
        if value is _REQUIRED:
            raise ModelError(f"attribute {name} is missing")
        return value

    def take_choice(self, name: str, allowed: Any, default: str = "") -> str:
        value = self.take(name, default)
        if not isinstance(value, str) or (value and value not in allowed):
            raise UnsupportedError(f"{name} = {value!r} is not supported")
        return value

    def operand(self, slot: str) -> str:
        names = self.head.inputs.get(slot, ())
        if len(names) != 1:
            raise ModelError(f"input {slot} takes one tensor, got {len(names)}")
        return names[0]

    def take_operand(self, slot: str) -> tuple[str]:
        name = self.operand(slot)
        del self.head.inputs[slot]
        return (name,)

    def prepare(self, slot: str, operation: Operation) -> None:
        """Pass an operand through `operation`, whose one output slot is filled in here."""
        name = self._new_name(self.operand(slot), operation.type)
        operation.outputs = dict.fromkeys(operation.outputs, (name,))
        self.operations.insert(0, operation)
        self.head.inputs[slot] = (name,)

    def then(
        self,
        op_type: str,
        attrs: dict[str, Any] | None = None,
        slot: str = "X",
        **others: tuple[str, ...],
    ) -> None:
        """Pass the result so far through one more op, which takes over the result's name."""
        last = self.operations[-1]
        result_slot = next((s for s in _RESULT_SLOTS if len(last.outputs.get(s, ())) == 1), None)
        if result_slot is None:
            raise ModelError("expected one output")
        result = last.outputs[result_slot]
        between = last.outputs[result_slot] = (self._new_name(result[0], last.type),)
        inputs = {slot: between, **others}
        self.operations.append(Operation(op_type, inputs, {"Out": result}, attrs or {}))

    def declare_result(self, dims: tuple[int, ...]) -> None:
        """Declare the op's result under a name of its own, since Lite reuses names."""
        self.then("assign")
        (name,) = self.operations[-1].inputs["X"]
        self._block.variables[name] = Variable(name, dims=dims, lod_level=None)

    def _new_name(self, stem: str, op_type: str) -> str:
        variables = self._block.variables
        name = f"{stem}/{op_type}"
        if name in variables:
            name = f"{name}.{len(variables)}"
        variables[name] = Variable(name, lod_level=None)
        return name
