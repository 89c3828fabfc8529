"""Finishes a translated program: removes dead ops, and declares each variable's type."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from oarlock.core.types import Shape, TensorType
from oarlock.formats.program import Block, Operation, Port, Program, Variable, VariableAttribute
from oarlock.frontends.common.survey import covering
from oarlock.frontends.paddle.driver import survey
from oarlock.writers.pdmodel.draft import Draft

# The slots in which an op lists the outer variables that its block reads.
_LISTS_READS = {"while": "X", "conditional_block": "Input"}


def rename(operation: Operation, reads: Mapping[str, str], writes: Mapping[str, str]) -> None:
    for slots, names in ((operation.inputs, reads), (operation.outputs, writes)):
        for slot, held in slots.items():
            slots[slot] = tuple(names.get(name, name) for name in held)
    for name, value in operation.attrs.items():
        if isinstance(value, VariableAttribute):
            operation.attrs[name] = VariableAttribute(tuple(reads.get(n, n) for n in value.names))


def separate_reused_names(d: Draft, ports: set[str]) -> None:
    """Lite gives one name to unrelated tensors. Outside loops, each gets its own again."""
    root = d.root
    shared = {n for block in root.nested()[1:] for op in block.operations for n in _touched(op)}
    shared.update(n for op in root.operations if op.blocks for n in _touched(op))
    shared.update(name for name, variable in root.variables.items() if variable.kind == "array")
    left = Counter(name for operation in root.operations for name in operation.writes())
    seen: set[str] = set()
    current: dict[str, str] = {}
    for operation in root.operations:
        seen.update(operation.reads())
        fresh = {}
        for name in operation.writes():
            left[name] -= 1
            keeps = not left[name] if name in ports else name not in seen
            if name not in shared and name not in d.weights:
                fresh[name] = name if keeps else d.variable(name)
            seen.add(name)
        rename(operation, current, fresh)
        current |= fresh


def _touched(operation: Operation) -> list[str]:
    return operation.reads() + operation.writes()


def tidy(program: Program) -> None:
    """Removes all dead code. Paddle's optimizers crash on a constant that nothing reads."""
    list_dependencies(program.block)
    count = None
    while count != (count := sum(1 for _ in program.block.walk())):
        drop_unused(program)
        list_dependencies(program.block)


def drop_unused(program: Program) -> None:
    """Removes ops whose results nothing reads, then the variables and weights that no op names."""
    blocks = program.block.nested()
    uses = Counter(name for operation in program.block.walk() for name in operation.reads())
    uses.update(port.name for port in program.outputs)
    for operation in program.block.walk():
        if operation.type == "recurrent":  # It takes its block's results by their names.
            uses.update(operation.attrs["states"] + operation.writes())
    for block in reversed(blocks):
        kept = []
        for operation in reversed(block.operations):
            results = set(operation.writes()) - program.weights.keys()
            is_empty = operation.type == "conditional_block" and not operation.blocks[0].operations
            is_needed = operation.blocks or not results or any(uses[name] for name in results)
            if is_needed and not is_empty:  # Lite aborts on an empty branch.
                kept.append(operation)
            else:
                uses.subtract(operation.reads())
        block.operations = kept[::-1]
    named = {name for operation in program.block.walk() for name in _touched(operation)}
    named.update(port.name for port in program.inputs)
    named.update(+uses)
    program.weights = {name: array for name, array in program.weights.items() if name in named}
    for block in blocks:
        block.variables = {
            name: replace(variable, persistable=False)
            for name, variable in block.variables.items()
            if name in named and name not in program.weights
        }
    for name, array in program.weights.items():
        program.block.variables[name] = Variable(name, "tensor", array.dtype, array.shape, 0, True)


def list_dependencies(root: Block) -> None:
    """Lists what each branch and loop reads and writes. Paddle schedules and frees by that."""
    for operation in reversed(list(root.walk())):
        if operation.type not in _LISTS_READS:
            continue
        (block,) = operation.blocks
        reads = (name for op in block.operations for name in op.reads())
        writes = (name for op in block.operations for name in op.writes())
        outer_reads, outer_writes = (
            tuple(name for name in dict.fromkeys(names) if name not in block.variables)
            for names in (reads, writes)
        )
        operation.outputs["Out"] = outer_writes
        if operation.type == "while":
            operation.inputs["X"] = tuple(dict.fromkeys(outer_reads + outer_writes))
        elif operation.attrs["is_scalar_condition"]:  # Otherwise its inputs are its condition.
            operation.inputs["Input"] = outer_reads


def declare(program: Program, shapes: Mapping[str, Shape]) -> None:
    """Declare what each variable holds for inputs of these shapes. Optimizers rely on it."""
    _, found = survey(program, shapes)
    types: dict[str, TensorType] = {}
    for operation in program.block.walk():
        seen = found.of(operation)
        for name, (known,) in (*seen.operands.items(), *seen.results.items()) if seen else ():
            types[name] = covering(types.get(name, known), known)
    for port in program.inputs:
        assert port.variable.dtype is not None
        types[port.name] = TensorType(port.variable.dtype, shapes[port.name])
    for block in program.block.nested():
        for name, variable in block.variables.items():
            if name in types and not variable.persistable:
                block.variables[name] = _declared(variable, types[name])
    variables = program.block.variables
    program.inputs = [Port(port.name, variables[port.name]) for port in program.inputs]
    program.outputs = [Port(port.name, variables[port.name]) for port in program.outputs]


def _declared(variable: Variable, known: TensorType) -> Variable:
    dims = variable.dims and (-1,) * len(variable.dims)
    if known.dims is not None:
        dims = tuple(-1 if size is None else size for size in known.dims)
    kind = "array" if known.is_list else variable.kind
    return replace(
        variable, kind=kind, dtype=known.dtype, dims=dims, lod_level=variable.lod_level or 0
    )
