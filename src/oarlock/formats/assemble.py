"""Steps that the readers share on the way from a file's blocks to a Program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock import limits
from oarlock.errors import ModelError, UnsupportedError
from oarlock.formats.program import Block, Operation, Port, Variable, VariableKind

# The kinds of variable that hold data, by Paddle's numbers.
VARIABLE_KINDS: dict[int, VariableKind] = {7: "tensor", 13: "array"}
_MAX_RANK = 32


def checked_dims(dims: Sequence[Any], subject: str) -> tuple[int, ...]:
    if len(dims) > _MAX_RANK or not all(type(dim) is int and dim < 1 << 63 for dim in dims):
        raise ModelError(f"{subject} has impossible dims {str(dims)[:80]}")
    return tuple([dim if dim >= 0 else -1 for dim in dims])


def nest_blocks(blocks: Sequence[Block]) -> Block:
    """Replace each op's block numbers by the blocks themselves, and return the outermost."""
    if not blocks:
        raise ModelError("the program has no blocks")
    claimed, level, depth = {0}, [blocks[0]], 0
    while level:
        limits.NESTING.check(depth, "the program's nesting")
        inner: list[Block] = []
        for operation in (operation for block in level for operation in block.operations):
            if "sub_block" not in operation.attrs:
                continue
            numbers = operation.attrs.pop("sub_block")
            numbers = numbers if isinstance(numbers, list) else [numbers]
            for number in numbers:
                if type(number) is not int or not 0 <= number < len(blocks) or number in claimed:
                    raise ModelError(
                        f"op {operation.type!r} names block {number!r}, "
                        "which is missing or belongs to another op"
                    )
                claimed.add(number)
            operation.blocks = tuple(blocks[number] for number in numbers)
            inner += operation.blocks
        level, depth = inner, depth + 1
    return blocks[0]


def take_ports(block: Block) -> tuple[list[Port], list[Port]]:
    """Remove the feed and fetch ops, and return the inputs and outputs that they stood for."""
    feeds = [operation for operation in block.operations if operation.type == "feed"]
    fetches = [operation for operation in block.operations if operation.type == "fetch"]
    block.operations = [op for op in block.operations if op.type not in ("feed", "fetch")]
    inputs = [_port(block, op, op.outputs.get("Out", ())) for op in sorted(feeds, key=_column)]
    outputs = [_port(block, op, op.inputs.get("X", ())) for op in sorted(fetches, key=_column)]
    check_ports(inputs, outputs)
    return inputs, outputs


def check_ports(inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
    if not outputs:
        raise ModelError(
            "the program has no outputs: it is cut short, or was not saved for inference"
        )
    if len({port.name for port in inputs}) < len(inputs):
        raise ModelError("the program has two inputs of one name")
    for port in inputs:
        if port.variable.kind != "tensor":
            raise UnsupportedError(f"input {port.name!r} is not a dense tensor")


def _column(operation: Operation) -> int:
    column = operation.attrs.get("col", 0)
    if type(column) is not int:
        raise ModelError(f"a {operation.type} op has the position {column!r}, not a number")
    return column


def _port(block: Block, operation: Operation, names: tuple[str, ...]) -> Port:
    if len(names) != 1:
        raise ModelError(f"a {operation.type} op names {len(names)} variables, expected 1")
    return Port(names[0], block.variables.setdefault(names[0], Variable(names[0])))
