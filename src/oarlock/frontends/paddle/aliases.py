"""PIR's in-place ops, whose result is the same variable as one of their operands."""

from __future__ import annotations

from oarlock.formats.program import Program

# The operand that the first result changes, where that is not simply the first of an op_.
_CHANGED_OPERAND: dict[str, str | None] = {
    "array_pop": "0",
    "assign_out_": "1",
    "where_": "1",
    # These only update statistics or generator states, and only in training.
    "batch_norm_": None,
    "sync_batch_norm_": None,
    "rnn_": None,
}


def find_aliases(program: Program) -> dict[str, str]:
    """For the result of each in-place op, the name under which the variable first appeared."""
    aliases: dict[str, str] = {}
    if program.dialect == "pir":
        for operation in program.block.walk():
            usual = "0" if operation.type.endswith("_") else None
            slot = _CHANGED_OPERAND.get(operation.type, usual)
            operands = operation.inputs.get(slot, ()) if slot else ()
            for result, operand in zip(operation.outputs.get("0", ()), operands):
                aliases[result] = aliases.get(operand, operand)
    return aliases
