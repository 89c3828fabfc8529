"""An ONNX model as its file states it, in plain Python values and arrays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from oarlock.formats.program import Port, Variable
from oarlock.formats.snapshot import Snapshot


@dataclass(slots=True)
class OnnxNode:
    """An empty name is an optional input or output that was left out."""

    type: str  # outside the standard domain, "domain.Type"
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: dict[str, Any]

    def graphs(self) -> list[OnnxGraph]:
        return [value for value in self.attrs.values() if isinstance(value, OnnxGraph)]

    def reads(self) -> set[str]:
        """Its inputs, and the outer names that its graphs use."""
        return set(filter(None, self.inputs)).union(*(graph.captures() for graph in self.graphs()))


@dataclass(slots=True)
class OnnxGraph:
    """`weights` holds the initializers and the values of the Constant nodes."""

    inputs: list[Variable]
    outputs: list[Variable]
    weights: dict[str, NDArray[Any]]
    nodes: list[OnnxNode]
    declared: dict[str, Variable]  # what the file says of other values, which nothing enforces
    refused: dict[str, str]  # why a value cannot be held, by its name

    def captures(self) -> set[str]:
        used = {y.name for y in self.outputs}.union(*(node.reads() for node in self.nodes))
        written = (name for node in self.nodes for name in node.outputs)
        return used.difference(written, self.weights, (x.name for x in self.inputs))

    def walk(self) -> Iterator[OnnxNode]:
        """Every node in this graph and the graphs inside it."""
        for node in self.nodes:
            yield node
            for graph in node.graphs():
                yield from graph.walk()


@dataclass(slots=True)
class OnnxProgram:
    """A whole model. `inputs`, `outputs` and `weights` take the place of the graph's own."""

    format: str  # for people
    opset: int
    graph: OnnxGraph
    inputs: list[Port]
    outputs: list[Port]
    weights: dict[str, NDArray[Any]]
    metadata: dict[str, str]
    description: dict[str, Any]  # the model's doc_string, domain and model_version
    tool: str  # that wrote the file
    tool_version: str
    graph_name: str
    graph_description: str
    axis_names: dict[str, tuple[str, ...]]  # of each port; empty for an axis with no name
    side_files: dict[str, bytes] = field(default_factory=dict)
    files: Snapshot | None = field(default=None, compare=False)
    sources: tuple[Path, ...] = field(default=(), compare=False)  # files that it comes from

    @property
    def producer(self) -> str | None:
        return f"{self.tool} {self.tool_version}".strip() or None

    def op_types(self) -> Iterator[str]:
        return (node.type for node in self.graph.walk())
