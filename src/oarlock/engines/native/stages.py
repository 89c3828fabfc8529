"""Split a graph into segments of native code and the nodes that Python runs between them."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.ops.fused import Fused
from oarlock.core.ops.indexing import NonZero
from oarlock.core.ops.shape import ShapeOf
from oarlock.engines.native.selection.launcher import find_launcher
from oarlock.engines.native.selection.node import is_elementwise


class EngineStage(NamedTuple):
    """A segment if `is_native`, and otherwise nodes that Python runs one by one."""

    nodes: list[Node]
    is_native: bool


def shape_arithmetic(graph: Graph, is_standalone: bool = False) -> set[Node]:
    """The nodes that depend only on shapes and constants. They are evaluated while planning.

    A standalone plan has no NumPy, so kernels take those whose results are only data.
    """
    found: set[Node] = set()
    for region in [graph, *(region for node in graph.walk() for region in node.regions)]:
        own: set[Node] = set()
        for node in region.nodes:
            if node.regions or not node.op.deterministic:
                continue
            if any(value.type.is_list for value in (*node.inputs, *node.outputs)):
                continue
            if isinstance(node.op, NonZero) and node.inputs[0].type.size is None:
                continue  # No trace can follow its result's size.
            if isinstance(node.op, ShapeOf) or all(
                value.constant is not None or value.producer in own for value in node.inputs
            ):
                own.add(node)
        found |= own - _computing_data(region, own) if is_standalone else own
    return found


def _computing_data(graph: Graph, shape_nodes: set[Node]) -> set[Node]:
    """The shape nodes that depend on a size and have kernels, and that no plan has to read."""
    sized: set[Node | None] = set()
    for node in filter(shape_nodes.__contains__, graph.nodes):
        if isinstance(node.op, ShapeOf) or any(value.producer in sized for value in node.inputs):
            sized.add(node)
    found, read = set(), set[Value]()
    for node in reversed(graph.nodes):
        known = [] if is_elementwise(node) else known_operands(node)
        if node in sized and known is not None and read.isdisjoint(node.outputs):
            found.add(node)
        elif node in shape_nodes and not isinstance(node.op, ShapeOf):
            known = node.inputs
        read.update(known or ())
    return found


def known_operands(node: Node) -> list[Value] | None:
    """The operands whose contents a plan for this node depends on; None if it has no kernels."""
    op, inputs = node.op, node.inputs
    if isinstance(op, Fused):
        op, places = op.parts[0]
        inputs = [node.inputs[place] for place in places]
    launcher = find_launcher(op, [value.type for value in inputs])
    if launcher:
        return inputs[launcher.known]
    return [] if isinstance(node.op, Fused) else None


def split(graph: Graph, shape_nodes: set[Node], varying: set[Value]) -> list[EngineStage]:
    """Put each node into the earliest stage that can take it, which gives the fewest segments.

    `varying` holds the values that change with each iteration of a loop, and this graph's are added
    to it. A node whose plan would depend on one runs in Python, so the loop is planned once.
    """
    levels: dict[Value, int] = {}  # native stages are even
    stages: dict[int, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        reads = node.reads()
        level = max((levels.get(value, 0) for value in reads), default=0)
        known = [] if node in shape_nodes else known_operands(node)
        if known is None or not varying.isdisjoint(known):
            level |= 1
        else:
            computed = (v for v in known if v in levels and v.producer not in shape_nodes)
            level = max([level, *(levels[value] + 1 for value in computed)])
            level += level % 2
        if node not in shape_nodes and not varying.isdisjoint(reads):
            varying.update(node.outputs)
        levels.update(dict.fromkeys(node.outputs, level))
        stages[level].append(node)
    return [EngineStage(stages[level], level % 2 == 0) for level in sorted(stages)]
