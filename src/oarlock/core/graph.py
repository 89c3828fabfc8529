"""Values, nodes and graphs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from oarlock.core.op import Op
from oarlock.core.types import Array, DType, Shape, TensorType


@dataclass(eq=False, slots=True)
class Value:
    """A tensor that is assigned once. A constant has no producer and belongs to every region."""

    type: TensorType
    name: str = ""  # Paddle's name for it, if it has one; not unique
    producer: Node | None = field(default=None, repr=False)

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return self.type.rank

    @property
    def constant(self) -> Array | None:
        return self.type.constant

    def own(self) -> None:
        """Copy a constant that is a view, so that it does not depend on a mapped file."""
        if self.constant is not None and not self.constant.flags.owndata:
            self.type = TensorType.of(np.array(self.constant))


@dataclass(eq=False, slots=True)
class Node:
    op: Op
    inputs: list[Value]
    outputs: list[Value]
    regions: tuple[Graph, ...] = ()
    origin: str = ""  # the Paddle op that it came from, for messages

    @property
    def output(self) -> Value:
        return self.outputs[0]

    def reads(self) -> list[Value]:
        """The operands, and the outer values that the regions use."""
        if not self.regions:
            return self.inputs
        return self.inputs + [value for region in self.regions for value in region.captures()]

    def describe(self) -> str:
        return self.origin or self.op.name


@dataclass(eq=False, slots=True)
class Graph:
    """Nodes in an order that can be run. A region may use any value of the graphs around it."""

    inputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)

    def captures(self) -> list[Value]:
        """The values, constants aside, that this graph uses and does not define."""
        defined = {*self.inputs, *(value for node in self.nodes for value in node.outputs)}
        used = [value for node in self.nodes for value in node.reads()] + self.outputs
        return list(dict.fromkeys(v for v in used if v not in defined and v.constant is None))

    def walk(self) -> Iterator[Node]:
        """Every node, with those in regions."""
        for node in self.nodes:
            yield node
            for region in node.regions:
                yield from region.walk()

    def own_constants(self) -> None:
        for graph in (self, *(region for node in self.walk() for region in node.regions)):
            for value in (*graph.outputs, *(v for node in graph.nodes for v in node.inputs)):
                value.own()

    def __str__(self) -> str:
        numbers: dict[Value, int] = {}

        def label(values: list[Value]) -> str:
            return ", ".join(
                f"%{numbers.setdefault(v, len(numbers))}"
                if v.constant is None
                else str(v.constant.tolist() if v.constant.size <= 8 else v.type)
                for v in values
            )

        def lines(graph: Graph, indent: str) -> Iterator[str]:
            yield f"{indent}takes {label(graph.inputs)}"
            for node in graph.nodes:
                results = ", ".join(f"{v.name} {v.type}" for v in node.outputs)
                yield f"{indent}{label(node.outputs)} = {node.op}({label(node.inputs)})  {results}"
                for region in node.regions:
                    yield from lines(region, indent + "    ")
            yield f"{indent}gives {label(graph.outputs)}"

        return "\n".join(lines(self, ""))


def constant(array: Array, name: str = "") -> Value:
    return Value(TensorType.of(array), name)
