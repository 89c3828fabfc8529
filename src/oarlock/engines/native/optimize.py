"""The passes that the native engine runs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.op import Op
from oarlock.core.ops.control import If, Require
from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.core.ops.elementwise import Elementwise
from oarlock.core.ops.integer import Saturate
from oarlock.core.ops.quantize import Quantize
from oarlock.core.ops.recurrent import Lstm
from oarlock.core.ops.shape import ExpectRank
from oarlock.core.ops.slicing import SetSlice
from oarlock.core.types import TensorType
from oarlock.engines.native.base.target import Capability, InstructionSet, Target
from oarlock.engines.native.codegen.vector_math import INTEGER_DIVISIONS
from oarlock.engines.native.in_place import write_in_place
from oarlock.engines.native.selection.dynamic_quantize import int8_format, is_faster_in_int8
from oarlock.engines.native.selection.launcher import find_launcher
from oarlock.engines.native.selection.movement import SetRange
from oarlock.engines.native.selection.nms import split_nms
from oarlock.engines.native.selection.node import is_elementwise, launcher_of
from oarlock.engines.native.selection.recurrent import keep_bytes
from oarlock.engines.native.selection.sequences import split_sized
from oarlock.engines.native.stages import shape_arithmetic
from oarlock.passes import simplify
from oarlock.passes.branches import merge_branches
from oarlock.passes.centering import center_products
from oarlock.passes.constants import fold_weights
from oarlock.passes.ctc_head import fuse_ctc_head
from oarlock.passes.dynamic_quantization import quantize_dynamically
from oarlock.passes.fusion import fuse
from oarlock.passes.hoisting import hoist_invariants
from oarlock.passes.quantization import use_integers
from oarlock.passes.rewrite import Rewriter, rewrite
from oarlock.passes.rotated_quantization import quantize_rotated
from oarlock.passes.upsampling import convolve_before_upsampling
from oarlock.passes.volumes import split_volumes


def optimized(
    graph: Graph, target: Target, precision: str = "float32", is_standalone: bool = False
) -> Graph:
    """A copy of the graph after every pass, ready to be split into segments."""
    graph = graph.copy()
    fold_weights(graph)
    simplify(graph)
    merge_branches(graph)
    if any(isinstance(node.op, Lstm) for node in graph.walk()):
        rewrite(graph, keep_bytes)
    use_integers(graph, _suits_unsigned(graph, target.isa), _has_kernels)
    center_products(graph)
    fuse_ctc_head(graph)
    convolve_before_upsampling(graph)
    split_volumes(graph)
    hoist_invariants(graph)
    rewrite(graph, _native_form)
    if precision == "int8":
        quantize_dynamically(graph, int8_format(target), partial(is_faster_in_int8, target))
        quantize_rotated(graph, int8_format(target))
    if is_standalone:
        _copy_given_outputs(graph)
    rewrite(graph, partial(_with_checked_divisor, shape_arithmetic(graph, is_standalone)))
    shape_nodes = shape_arithmetic(graph, is_standalone)

    def is_anchor(node: Node) -> bool:
        launcher = launcher_of(node)
        if launcher is None or not launcher.fuses or node in shape_nodes:
            return False
        known = node.inputs[launcher.known]
        return all(value.constant is not None or value.producer in shape_nodes for value in known)

    fuse(graph, lambda node: node not in shape_nodes and is_elementwise(node), is_anchor)
    write_in_place(graph)
    return graph


def _has_kernels(op: Op, operands: Sequence[TensorType]) -> bool:
    """Tells the int8 pass which layers the kernels take, so that the rule is stated only there."""
    return find_launcher(op, operands) is not None


def _suits_unsigned(graph: Graph, isa: InstructionSet) -> bool:
    """Whether to hold int8 activations as uint8, which VNNI and pmaddubsw take.

    Without VNNI few weights qualify, so it only pays where the model has zero points anyway.
    """
    quantizers = (node.op for node in graph.walk() if isinstance(node.op, Quantize | Saturate))
    has_zero_points = any(op.zero_point for op in quantizers)
    return isa.has(Capability.VNNI) or (isa.has(Capability.PAIRS) and has_zero_points)


def _copy_given_outputs(graph: Graph) -> None:
    """A result or a condition that is not computed goes through a segment, which copies it."""

    def computed(value: Value, place: int) -> Value:
        if value.producer or value.type.is_list:
            return value
        copy = Value(TensorType(value.dtype, value.type.dims))
        copy.producer = node = Node(ExpectRank(value.rank), [value], [copy])
        graph.nodes.insert(place, node)
        return copy

    for node in [node for node in graph.nodes if isinstance(node.op, If)]:
        node.inputs[0] = computed(node.inputs[0], graph.nodes.index(node))
        for branch in node.regions:
            _copy_given_outputs(branch)
    graph.outputs = [computed(value, len(graph.nodes)) for value in graph.outputs]


def _with_checked_divisor(shape_nodes: set[Node], node: Node, g: Rewriter) -> Value | None:
    """An epilogue can report no error, so an integer division by zero is looked for before it."""
    divides = isinstance(node.op, Elementwise) and node.op.function in INTEGER_DIVISIONS
    if not divides or node.output.dtype.kind != "i" or node in shape_nodes:
        return None
    x, y = node.inputs
    if not is_elementwise(node) or (y.constant is not None and y.constant.all()):
        return None
    holds = g.apply("or", g.apply("not_equal", y, 0), g.apply("less", x, x))  # An empty x passes.
    return g.emit(node.op, x, g.emit(Require("integer division by zero"), y, holds))


def _native_form(node: Node, g: Rewriter) -> Value | Sequence[Value] | None:
    """Swap in this engine's own version of an op, and split the bias off a convolution."""
    if replacement := split_nms(node, g) or split_sized(node, g):
        return replacement
    if type(node.op) is SetSlice and SetRange.suits(node.op, [x.type for x in node.inputs]):
        node.op = SetRange(node.op.axes)
    if not isinstance(node.op, Conv | ConvTranspose) or len(node.inputs) < 3:
        return None
    # As an ordinary add, the bias joins the fused epilogue.
    x, weight, bias = node.inputs
    return g.add(g.emit(node.op, x, weight), g.unsqueeze(bias, range(1, x.rank - 1)))
