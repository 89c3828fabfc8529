"""The passes that the native engine runs."""

from __future__ import annotations

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.engines.native.planners.node import is_elementwise, planner_of
from oarlock.engines.native.stages import shape_arithmetic
from oarlock.passes import simplify
from oarlock.passes.fusion import fuse
from oarlock.passes.rewrite import Rewriter, rewrite


def prepare(graph: Graph) -> None:
    simplify(graph, keep_quantised=False)
    rewrite(graph, _split_off_bias)
    planned = shape_arithmetic(graph)

    def is_anchor(node: Node) -> bool:
        planner = planner_of(node)
        takes_shapes = bool(planner) and planned.issuperset(
            value.producer for value in node.inputs[planner.known] if value.constant is None
        )
        return takes_shapes and node not in planned and planner.fuses

    fuse(graph, lambda node: node not in planned and is_elementwise(node), is_anchor)


def _split_off_bias(node: Node, g: Rewriter) -> Value | None:
    """As an ordinary add, the bias joins the fused formula."""
    if not isinstance(node.op, Conv | ConvTranspose) or len(node.inputs) < 3:
        return None
    x, weight, bias = node.inputs
    return g.add(g.emit(node.op, x, weight), g.unsqueeze(bias, range(1, x.rank - 1)))
