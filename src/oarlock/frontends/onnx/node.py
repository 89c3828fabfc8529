"""A node as a rule sees it: its operands as core values, and its checked attributes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import check_dtypes
from oarlock.errors import ModelError, UnsupportedError
from oarlock.formats.onnx.graph import OnnxGraph, OnnxNode
from oarlock.frontends.onnx.definitions import definition_of

_Meaning = TypeVar("_Meaning")
GraphLowerer = Callable[[OnnxGraph, Sequence[Value]], list[Value]]


class NodeReader:
    def __init__(
        self,
        node: OnnxNode,
        opset: int,
        operands: Sequence[Value | None],
        lower_graph: GraphLowerer,
    ) -> None:
        self._definition = definition = definition_of(node.type, opset)
        self._node, self._operands = node, operands
        self._read: set[str] = set()
        self.type, self.version = node.type, definition.version
        self.output_count = len(node.outputs)
        self.lower_graph = lower_graph  # for a graph in an attribute, given its inputs
        if len(operands) not in definition.inputs or len(node.outputs) not in definition.outputs:
            raise ModelError(
                f"it cannot have {len(operands)} inputs and {len(node.outputs)} outputs"
            )
        for name, value in node.attrs.items():
            if name not in definition.attributes:
                raise UnsupportedError(f"it has no attribute {name} at opset {opset}")
            if not definition.attributes[name].admits(value):
                wanted = definition.attributes[name].type_name
                raise ModelError(f"the attribute {name} must be of type {wanted}")
        for name, attribute in definition.attributes.items():
            if attribute.is_required and name not in node.attrs:
                raise ModelError(f"the attribute {name} is missing")

    def optional(self, index: int) -> Value | None:
        operand = self._operands[index] if index < len(self._operands) else None
        if operand and operand.type.is_list:
            raise ModelError(f"input {index} is a sequence, where a tensor is expected")
        return operand

    def input(self, index: int = 0) -> Value:
        if (operand := self.optional(index)) is None:
            raise ModelError(f"input {index} is missing")
        return operand

    def inputs(self) -> list[Value]:
        return [self.input(index) for index in range(len(self._operands))]

    def any_inputs(self, start: int = 0) -> list[Value]:
        """The inputs from `start` on, which may be tensors or sequences."""
        return [x or self.input(n) for n, x in enumerate(self._operands) if n >= start]

    def sequence(self) -> Value:
        items = self._operands[0]
        if items is None or not items.type.is_list:
            raise ModelError("input 0 must be a sequence")
        return items

    def wants(self, index: int) -> bool:
        """Whether the node names that output."""
        return index < self.output_count and bool(self._node.outputs[index])

    def attr(self, name: str, default: Any = None) -> Any:
        """The node's value, or the standard's default, or else `default`."""
        self._read.add(name)
        known = self._definition.attributes.get(name)
        value = self._node.attrs.get(name, known and known.default)
        return default if value is None else value

    def choice(self, name: str, meanings: Mapping[Any, _Meaning], default: Any = None) -> _Meaning:
        value = self.attr(name, default)
        if value not in meanings:
            raise self.unsupported(name)
        return meanings[value]

    def word(self, name: str, allowed: str, default: str | None = None) -> Any:
        """An attribute that must be one of the `allowed` words."""
        return self.choice(name, {word: word for word in allowed.split()}, default)

    def ints(self, g: Builder, name: str, index: int) -> Value | None:
        """Integers that earlier opsets have as the attribute `name`, and later ones as an input."""
        if (listed := self.attr(name)) is not None:
            return g.ints(listed if isinstance(listed, tuple) else [listed])
        operand = self.optional(index)
        if operand:
            check_dtypes(operand.type, kinds="iu")
        return operand and g.ints(operand)

    def unsupported(self, name: str) -> UnsupportedError:
        return UnsupportedError(f"{name}={self.attr(name)!r} is not supported")

    def refuse_inputs(self, first: int, *names: str) -> None:
        """Of the optional inputs with these names, from number `first` on."""
        for index, name in enumerate(names, first):
            if self.optional(index):
                raise UnsupportedError(f"the input {name} is not supported")

    def refuse_unread(self, ignored: Sequence[str]) -> None:
        for name, value in self._node.attrs.items():
            is_read = name in self._read or name in ignored
            if not is_read and value != self._definition.attributes[name].default:
                raise self.unsupported(name)
