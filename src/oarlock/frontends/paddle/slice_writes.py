"""Gives one rank to a tensor that a Paddle 2 loop fills slice by slice.

For `h[:, i] = y`, to_static writes the result to a new variable, copies that back to `h`, and
reads the new one after the loop. It starts as a scalar 0, so its rank depends on whether the loop
ran. Starting it as `h` differs only where the loop makes no iteration.
"""

from __future__ import annotations

from dataclasses import replace

from oarlock.formats.program import Block, Operation, Program

NOTICE = (
    "where a loop that writes slices of a tensor makes no iteration, the file gives that tensor "
    "unchanged, and Paddle 2 a single 0"
)


def with_fixed_ranks(program: Program) -> Program:
    """The program itself, if it has no such loop."""
    block = _rewritten(program.block)
    return program if block == program.block else replace(program, block=block)


def _rewritten(block: Block) -> Block:
    operations: list[Operation] = []
    zeros: set[str] = set()  # variables that still hold their scalar 0
    for operation in block.operations:
        if operation.type == "while":
            operations += (
                Operation("assign", {"X": (tensor,)}, {"Out": (result,)}, {})
                for result, tensor in _copied_back(operation).items()
                if result in zeros
            )
        zeros.difference_update(operation.writes())
        if _is_scalar_zero(operation):
            zeros.update(operation.writes())
        operations.append(replace(operation, blocks=tuple(map(_rewritten, operation.blocks))))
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
