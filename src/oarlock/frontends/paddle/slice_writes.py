"""Gives one rank to a tensor that a Paddle 2 loop fills slice by slice.

For `h[:, i] = y`, to_static writes the result to a new variable, copies that back to `h`, and
reads the new one after the loop. It starts as a scalar 0, so its rank depends on whether the loop
ran. Starting it as `h` differs only where the loop makes no iteration.

That is done for a loop over a tensor's size. Where an input's value sets the number of iterations,
zero is an ordinary request, so the file keeps Paddle's answer to it and both ranks.
"""

from __future__ import annotations

from dataclasses import replace

from oarlock.formats.program import Block, Operation, Program

NOTICE = (
    "where an axis is so short that a loop over it makes no iteration, the file gives the tensor "
    "that the loop writes to unchanged, and Paddle 2 a single 0"
)


def with_fixed_ranks(program: Program) -> Program:
    """The program itself, if it has no such loop."""
    block = _rewritten(program.block, set(program.weights))
    return program if block == program.block else replace(program, block=block)


def _rewritten(block: Block, from_shapes: set[str]) -> Block:
    """`from_shapes` names the variables that are computed from shapes and constants alone."""
    operations: list[Operation] = []
    zeros: set[str] = set()  # variables that still hold their scalar 0
    counted: set[str] = set()  # ranges whose length is an input's value, and so is no shape
    for operation in block.operations:
        reads, writes = set(operation.reads()), set(operation.writes())
        condition = operation.inputs.get("Condition")  # PIR's loops have no such slot.
        if operation.type == "while" and condition and from_shapes.issuperset(condition):
            operations += (
                Operation("assign", {"X": (tensor,)}, {"Out": (result,)}, {})
                for result, tensor in _copied_back(operation).items()
                if result in zeros
            )
        blocks = tuple(_rewritten(inner, from_shapes - writes) for inner in operation.blocks)
        operations.append(replace(operation, blocks=blocks))
        is_shape = operation.type == "shape" and reads.isdisjoint(counted)
        is_from_shapes = is_shape or (reads <= from_shapes and not blocks)
        from_shapes -= writes
        zeros -= writes
        if is_from_shapes:
            from_shapes |= writes
        elif operation.type == "range":
            counted |= writes
        if _is_scalar_zero(operation):
            zeros |= writes
    return replace(block, operations=operations)


def _is_scalar_zero(operation: Operation) -> bool:
    is_constant = operation.type == "fill_constant" and not operation.reads()
    return is_constant and not operation.attrs.get("shape") and operation.attrs.get("value") == 0


def _copied_back(loop: Operation) -> dict[str, str]:
    """For each result of a slice write, the loop's variable that receives it."""
    inner = [operation for body in loop.blocks for operation in body.walk()]
    results = {name for op in inner if op.type == "set_value" for name in op.writes()}
    carried = set(loop.reads()).intersection(loop.writes())
    copies = (zip(op.reads(), op.writes()) for op in inner if op.type == "assign")
    return {x: y for pairs in copies for x, y in pairs if x in results and y in carried}
