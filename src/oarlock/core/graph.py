"""Values, nodes and graphs."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from oarlock.core.op import Op
from oarlock.core.types import Array, DType, Shape, TensorType


class Value:
    """A tensor that is assigned once. A constant has no producer and belongs to every region."""

    __slots__ = ("_producer", "name", "type")

    def __init__(self, type: TensorType, name: str = "", producer: Node | None = None) -> None:
        self.type = type
        self.name = name  # the file's name for it, if it has one; not unique
        self.producer = producer

    # Only graphs keep nodes alive. A cycle would keep a dropped graph's weights until a collection.
    @property
    def producer(self) -> Node | None:
        return self._producer() if self._producer else None

    @producer.setter
    def producer(self, node: Node | None) -> None:
        self._producer = weakref.ref(node) if node else None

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

    def __repr__(self) -> str:
        return f"Value({self.type}, {self.name!r})"


@dataclass(eq=False)
class Node:
    op: Op
    inputs: list[Value]
    outputs: list[Value]
    regions: tuple[Graph, ...] = ()
    origin: str = ""  # the file's op that it came from, for messages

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
    """Nodes in topological order. A region may use any value of the graphs around it."""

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

    def copy(self) -> Graph:
        """The same graph in new nodes and values, for rewriting. Constants share their arrays."""
        return _copied(self, {})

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


def _copied(graph: Graph, copies: dict[Value, Value]) -> Graph:
    def copy_of(value: Value) -> Value:
        if value not in copies:
            copies[value] = Value(value.type, value.name)
        return copies[value]

    copy = Graph(list(map(copy_of, graph.inputs)))
    for node in graph.nodes:
        regions = tuple(_copied(region, copies) for region in node.regions)
        inputs, outputs = list(map(copy_of, node.inputs)), list(map(copy_of, node.outputs))
        copy.nodes.append(Node(node.op, inputs, outputs, regions, node.origin))
        for value in outputs:
            value.producer = copy.nodes[-1]
    copy.outputs = list(map(copy_of, graph.outputs))
    return copy


def constant(array: Array, name: str = "") -> Value:
    return Value(TensorType.of(array), name)
