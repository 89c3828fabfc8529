"""Cuts a program, so that intermediate tensors become its outputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from oarlock.errors import InputError
from oarlock.formats.checkpoint import Checkpoint
from oarlock.formats.onnx.graph import OnnxProgram
from oarlock.formats.program import Operation, Port, Program
from oarlock.formats.read import AnyProgram
from oarlock.model.names import check_names, named_tensors


def cut(program: AnyProgram, names: Sequence[str]) -> AnyProgram:
    """Drops the ops and inputs that those tensors do not need, supported or not."""
    check_names(program, names)
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"the tensor {twice[0]!r} is named twice as an output")
    known = named_tensors(program)
    outputs = [Port(name, known[name]) for name in names]
    if isinstance(program, Program):
        return _cut_paddle(program, outputs)
    if isinstance(program, Checkpoint):
        inputs = [x for x in program.inputs if x.name != "max_new_tokens" or "tokens" in names]
        return replace(program, inputs=inputs, outputs=outputs)
    return _cut_onnx(program, outputs)


def _cut_onnx(program: OnnxProgram, outputs: list[Port]) -> OnnxProgram:
    nodes = program.graph.nodes
    writers = {name: n for n, node in enumerate(nodes) for name in node.outputs if name}
    waiting = [port.name for port in outputs]
    needed = set(waiting)
    while waiting:
        if (writer := writers.get(waiting.pop())) is not None:
            waiting += nodes[writer].reads() - needed
            needed |= nodes[writer].reads()
    kept = [node for node in nodes if needed.intersection(node.outputs)]
    return replace(
        program,
        graph=replace(program.graph, nodes=kept),
        inputs=[port for port in program.inputs if port.name in needed],
        outputs=outputs,
    )


def _cut_paddle(program: Program, outputs: list[Port]) -> Program:
    block = program.block
    needed, kept = {port.variable.name for port in outputs}, []
    for operation in reversed(block.operations):
        parts = [operation, *(op for inner in operation.blocks for op in inner.walk())]
        if any(name in needed for op in parts for name in _changes(op, program)):
            kept.append(operation)
            needed.update(name for op in parts for name in _reads(op))
    return replace(
        program,
        block=replace(block, operations=kept[::-1]),
        inputs=[port for port in program.inputs if port.variable.name in needed],
        outputs=outputs,
    )


def _changes(operation: Operation, program: Program) -> list[str]:
    in_place = operation.type.endswith("_") or not operation.outputs
    return operation.writes() + (_reads(operation) if program.dialect == "pir" and in_place else [])


def _reads(operation: Operation) -> list[str]:
    return operation.reads() + [name for block in operation.blocks for name in block.results]
