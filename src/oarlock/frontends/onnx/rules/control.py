"""Branches and loops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from oarlock.core.graph import Value
from oarlock.core.types import INT64, check_dtypes
from oarlock.errors import ModelError
from oarlock.frontends.common.axes import flipped
from oarlock.frontends.common.checks import require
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


@lowers_onnx("Scan")
def scan(node: NodeReader, g: FlowBuilder) -> list[Value]:
    if node.version > 8:
        return _counted(node, _scanned(node, g, node.inputs()))
    # At opset 8, every operand has a batch axis first.
    node.refuse_inputs(0, "sequence_lens")
    operands = node.any_inputs(1)

    def one_sequence(index: Value) -> list[Value]:
        return _scanned(node, g, [g.gather(x, index) for x in operands])

    return _counted(node, list(map(g.stacked, g.count_up(g.dim(operands[0], 0), [], one_sequence))))


def _scanned(node: NodeReader, g: FlowBuilder, operands: Sequence[Value]) -> list[Value]:
    body, count = node.attr("body"), node.attr("num_scan_inputs")
    if not 0 < count <= len(operands):
        raise node.unsupported("num_scan_inputs")
    states, members = operands[:-count], body.outputs[len(operands) - count :]
    axes = node.attr("scan_input_axes") or [0] * count
    reversals = node.attr("scan_input_directions") or node.attr("directions") or [0] * count
    sequences = [
        flipped(g, g.move_axis(x, axis, 0), [0] * bool(is_reversed))
        for x, axis, is_reversed in zip(operands[-count:], axes, reversals, strict=True)
    ]
    steps = g.dim(sequences[0], 0)
    alike = g.apply("equal", g.ints([g.dim(x, 0) for x in sequences]), steps)
    steps = require(g, steps, alike, "the scanned inputs differ in length")

    def iterate(index: Value, *held: Value) -> list[Value]:
        return node.lower_graph(body, [*held, *(g.gather(x, index) for x in sequences)])

    results = g.count_up(steps, states, iterate)
    axes = node.attr("scan_output_axes") or [0] * len(members)
    reversals = node.attr("scan_output_directions") or [0] * len(members)
    forms = zip(results[len(states) :], members, axes, reversals, strict=True)
    return results[: len(states)] + [
        g.move_axis(flipped(g, g.stacked(items, member.dims), [0] * bool(is_reversed)), 0, axis)
        for items, member, axis, is_reversed in forms
    ]


def _counted(node: NodeReader, results: list[Value]) -> list[Value]:
    if len(results) < node.output_count:
        raise ModelError(f"it has {node.output_count} outputs, but its graph gives {len(results)}")
    return results
