"""Branches and loops."""

from __future__ import annotations

from functools import partial, reduce

from oarlock.core.graph import Value
from oarlock.core.types import INT64, check_dtypes
from oarlock.errors import ModelError
from oarlock.frontends.onnx.flow import FlowBuilder
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx


@lowers_onnx("If", any_rank=True)
def branch(node: NodeReader, g: FlowBuilder) -> list[Value]:
    sides = (partial(node.lower_graph, node.attr(f"{s}_branch"), ()) for s in ("then", "else"))
    return _counted(node, g.branch(node.input(), *sides))


@lowers_onnx("Loop", any_rank=True)
def loop(node: NodeReader, g: FlowBuilder) -> list[Value]:
    body, carried = node.attr("body"), node.any_inputs(2)
    count, condition = (x and g.scalar(x) for x in (node.optional(0), node.optional(1)))
    if len(body.inputs) < 2 or not body.outputs:
        raise ModelError("a loop's body takes a count and a condition, and gives a condition")

    def goes_on(index: Value, holds: Value | None) -> Value:
        """If the node has no condition input, the body's condition is ignored."""
        tests = [g.scalar(holds)] if condition and holds else []
        tests += [g.apply("less", index, count)] if count else []
        going = reduce(partial(g.apply, "and"), tests) if tests else g.constant(True)
        check_dtypes(going.type, kinds="b")
        return going

    def iterate(index: Value, *held: Value) -> list[Value]:
        first = zip((index, g.constant(True)), body.inputs)
        fed = [g.flatten(x) if declared.dims == (1,) else x for x, declared in first]
        holds, *given = node.lower_graph(body, [*fed, *held])
        following = g.add(index, 1)
        return [goes_on(following, holds), following, *given]

    zero = g.constant(0, INT64)
    _, *results = g.repeat(goes_on(zero, condition), [zero, *carried], iterate)
    declared = [member.dims for member in body.outputs[1 + len(carried) :]]
    scans = map(g.stacked, results[len(carried) :], declared)
    return _counted(node, [*results[: len(carried)], *scans])


def _counted(node: NodeReader, results: list[Value]) -> list[Value]:
    if len(results) < node.output_count:
        raise ModelError(f"it has {node.output_count} outputs, but its graph gives {len(results)}")
    return results
