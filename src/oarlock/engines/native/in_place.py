"""Lets a loop update a carried buffer in place, where each iteration would copy all of it."""

from __future__ import annotations

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.liveness import needed_by
from oarlock.core.ops.control import Loop
from oarlock.core.ops.elementwise import Cast, Elementwise, Where
from oarlock.core.ops.fused import Fused
from oarlock.core.ops.indexing import Gather
from oarlock.core.ops.kv_cache import CachedAttention, Reserve
from oarlock.core.ops.matmul import MatMul
from oarlock.core.ops.reduction import ArgReduce, Reduce, Softmax
from oarlock.core.ops.shape import ShapeOf
from oarlock.engines.native.selection.movement import SetRange, SetRangeInPlace

# Their results never share memory with an operand. Any other op's may.
_COPYING = (
    *(ArgReduce, CachedAttention, Cast, Elementwise, Fused, Gather, MatMul, Reduce),
    *(ShapeOf, Softmax, Where),
)


def write_in_place(graph: Graph) -> None:
    for node in graph.walk():
        if isinstance(node.op, Loop):
            (body,) = node.regions
            for carried, following in zip(body.inputs, body.outputs[1:]):
                writes = _writes_between(carried, following, body)
                if writes and _is_private(writes, body):
                    for write in writes:
                        write.op = SetRangeInPlace(**vars(write.op))


def written_places(body: Graph) -> list[int]:
    """The positions of the carried values that the body overwrites. The loop copies those first."""
    writes = (node for node in body.nodes if type(node.op) is SetRangeInPlace)
    written = {_before_growing(node.inputs[0]) for node in writes}
    return [place for place, value in enumerate(body.inputs) if value in written]


def _writes_between(carried: Value, following: Value, body: Graph) -> list[Node]:
    """The slice writes, in order, if they alone turn `carried` into its next value."""
    writes: list[Node] = []
    while (node := following.producer) and type(node.op) is SetRange and node in body.nodes:
        writes.insert(0, node)
        following = node.inputs[0]
    if following is carried:
        return writes
    readers = sum(node.reads().count(carried) for node in body.nodes) + body.outputs.count(carried)
    return writes if readers == 1 and _before_growing(following) is carried else []


def _before_growing(buffer: Value) -> Value:
    """`Reserve` gives the very buffer that it was given, or else a copy of its own."""
    node = buffer.producer
    is_reserved = node is not None and isinstance(node.op, Reserve)
    return node.inputs[1 + node.outputs.index(buffer)] if node and is_reserved else buffer


def _is_private(writes: list[Node], body: Graph) -> bool:
    """Whether writing in place is safe: nothing reads the old contents after a write."""
    for write in writes:
        views, readers = _sharing(write.inputs[0], body, besides=write)
        earlier = needed_by(body, write.inputs[1:])
        if not views.isdisjoint([*body.outputs, *write.inputs[1:]]):
            return False
        if not all(isinstance(n.op, ShapeOf) or earlier.issuperset(n.outputs) for n in readers):
            return False
    views, _ = _sharing(writes[-1].output, body, besides=None)
    return sum(value in views for value in body.outputs) == 1


def _sharing(buffer: Value, body: Graph, besides: Node | None) -> tuple[set[Value], list[Node]]:
    """The values that may share the buffer's memory, and the nodes that read them."""
    views, readers = {buffer}, []
    for node in body.nodes:
        if node is not besides and not views.isdisjoint(node.reads()):
            readers.append(node)
            if not isinstance(node.op, _COPYING):
                views.update(node.outputs)
    return views, readers
