"""The passes that the native engine runs."""

from __future__ import annotations

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.core.ops.nms import MatrixDecay, Nms
from oarlock.core.ops.slicing import SetSlice
from oarlock.engines.native.kernels.nms import NativeMatrixDecay, NativeNms
from oarlock.engines.native.planners.movement import SetRange
from oarlock.engines.native.planners.node import is_elementwise, planner_of
from oarlock.engines.native.stages import shape_arithmetic
from oarlock.passes import simplify
from oarlock.passes.fusion import fuse
from oarlock.passes.hoisting import hoist_invariants
from oarlock.passes.rewrite import Rewriter, rewrite
from oarlock.passes.upsampling import convolve_before_upsampling


def prepare(graph: Graph) -> None:
    simplify(graph, keep_quantised=False)
    convolve_before_upsampling(graph)
    hoist_invariants(graph)
    rewrite(graph, _native_form)
    planned = shape_arithmetic(graph)

    def is_anchor(node: Node) -> bool:
        planner = planner_of(node)
        if planner is None or not planner.fuses or node in planned:
            return False
        known = node.inputs[planner.known]
        return all(value.constant is not None or value.producer in planned for value in known)

    fuse(graph, lambda node: node not in planned and is_elementwise(node), is_anchor)


def _native_form(node: Node, g: Rewriter) -> Value | None:
    if type(node.op) is Nms:
        node.op = NativeNms(**vars(node.op))
    elif type(node.op) is MatrixDecay:
        node.op = NativeMatrixDecay(**vars(node.op))
    elif type(node.op) is SetSlice and SetRange.suits(node.op, [x.type for x in node.inputs]):
        node.op = SetRange(node.op.axes)
    if not isinstance(node.op, Conv | ConvTranspose) or len(node.inputs) < 3:
        return None
    # As an ordinary add, the bias joins the fused formula.
    x, weight, bias = node.inputs
    return g.add(g.emit(node.op, x, weight), g.unsqueeze(bias, range(1, x.rank - 1)))
