"""The quirks of Lite's kernels, where they differ from Paddle's ops of the same name."""

from __future__ import annotations

from oarlock.formats.program import Operation, Program
from oarlock.frontends.paddle.rewrite.op_sequence import OpSequence

_COMPARISONS = ("equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal")
_FIRST_WITH_SCALARS = (2, 13, 0)


def paddle_release(program: Program) -> tuple[int, int, int]:
    """The Paddle release whose rules for ranks, 0-D or [1], this Lite release shares."""
    return (2, 6, 0) if (program.version or (0,)) >= _FIRST_WITH_SCALARS else (2, 4, 0)


def apply_quirks(ops: OpSequence) -> None:
    head = ops.head
    if head.type in _COMPARISONS and _drops_columns(ops.program):
        head.attrs["drops_column"] = True
    elif head.type in ("slice", "strided_slice") and head.attrs.get("decrease_axis"):
        ops.declare_result((1,))  # if no axis is left, even in releases that have 0-D tensors
    elif head.type == "write_back":  # an assignment whose target is listed as an input
        holder = "LoDTensorArray" if ops.take("tensor_array_copy", False) else "LoDTensor"
        head.type, head.outputs = "assign", {"Out": ops.take_operand(f"Dst_{holder}")}
        head.inputs = {"X": ops.take_operand(f"Src_{holder}")}


def pin_columns(program: Program) -> list[Operation]:
    """Ops that hold [N, 1] inputs to that width, where it decides the rank of a comparison."""
    if not _drops_columns(program) or all(
        op.type not in _COMPARISONS for op in program.block.walk()
    ):
        return []
    names = [port.name for port in program.inputs if (port.variable.dims or ())[1:] == (1,)]
    return [Operation("reshape2", {"X": (n,)}, {"Out": (n,)}, {"shape": [0, 1]}) for n in names]


def _drops_columns(program: Program) -> bool:
    return (2, 7, 0) <= (program.version or (0,)) < (2, 7, 2)
