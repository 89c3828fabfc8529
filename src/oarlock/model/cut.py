"""A program that ends at inner tensors."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from oarlock.errors import InputError
from oarlock.formats import AnyProgram
from oarlock.formats.onnx.graph import OnnxProgram
from oarlock.formats.program import Operation, Port, Program, Variable


def cut(program: AnyProgram, names: Sequence[str]) -> AnyProgram:
    """Drops the ops and inputs that those tensors do not need, supported or not."""
    return (
        _cut_paddle(program, names) if isinstance(program, Program) else _cut_onnx(program, names)
    )


def _check_known(names: Sequence[str], known: Mapping[str, Variable]) -> None:
    for name in names:
        if name not in known or known[name].kind != "tensor":
            near = difflib.get_close_matches(name, [other for other in known if other != name])
            hint = f"; did you mean {' or '.join(map(repr, near))}?" if near else ""
            raise InputError(
                f"the model computes no tensor {name!r} outside branches and loops{hint}"
            )


def _cut_onnx(program: OnnxProgram, names: Sequence[str]) -> OnnxProgram:
    nodes = program.graph.nodes
    writers = {name: n for n, node in enumerate(nodes) for name in node.outputs if name}
    known = {name: program.graph.declared.get(name, Variable(name)) for name in writers}
    known |= {port.name: port.variable for port in (*program.inputs, *program.outputs)}
    _check_known(names, known)
    needed, waiting = set(names), list(names)
    while waiting:
        if (writer := writers.get(waiting.pop())) is not None:
            waiting += nodes[writer].reads() - needed
            needed |= nodes[writer].reads()
    kept = [node for node in nodes if needed.intersection(node.outputs)]
    return replace(
        program,
        graph=replace(program.graph, nodes=kept),
        inputs=[port for port in program.inputs if port.name in needed],
        outputs=[Port(name, known[name]) for name in names],
    )


def _cut_paddle(program: Program, names: Sequence[str]) -> Program:
    block = program.block
    written = (name for op in block.operations for name in op.writes())
    known = {name: block.variables.get(name, Variable(name)) for name in written}
    known |= {port.name: port.variable for port in (*program.inputs, *program.outputs)}
    _check_known(names, known)
    needed, kept = {known[name].name for name in names}, []
    for operation in reversed(block.operations):
        parts = [operation, *(op for inner in operation.blocks for op in inner.walk())]
        if any(name in needed for op in parts for name in _changes(op, program)):
            kept.append(operation)
            needed.update(name for op in parts for name in _reads(op))
    return replace(
        program,
        block=replace(block, operations=kept[::-1]),
        inputs=[port for port in program.inputs if port.variable.name in needed],
        outputs=[Port(name, known[name]) for name in names],
    )


def _changes(operation: Operation, program: Program) -> list[str]:
    in_place = operation.type.endswith("_") or not operation.outputs
    return operation.writes() + (_reads(operation) if program.dialect == "pir" and in_place else [])


def _reads(operation: Operation) -> list[str]:
    return operation.reads() + [name for block in operation.blocks for name in block.results]
