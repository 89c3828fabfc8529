"""Rewrite what optimizers fused or packed as plain Paddle ops, so that no rule need know it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from oarlock.errors import NAMED_ERRORS, error_at
from oarlock.formats.program import Block, Operation, Program
from oarlock.frontends.paddle.rewrite import fusions, integers, quirks
from oarlock.frontends.paddle.rewrite.op_sequence import OpSequence

Rewrite = Callable[[OpSequence], None]
# Each rewrite adds its ops in the order in which Lite's kernels apply them.
_LITE_REWRITES: tuple[Rewrite, ...] = (
    integers.widen_operands,
    fusions.unfuse,
    quirks.apply_quirks,
    integers.narrow_result,
)
# Op types that have no rule, since nothing is left of them.
REWRITTEN_TYPES = frozenset({*fusions.FUSED_ELEMENTWISE, "write_back"})


def plain_program(program: Program) -> Program:
    """The same model in ordinary ops. The program given is left as it is."""
    if program.dialect == "pir":
        return program
    if program.dialect == "lite":
        block = _rewrite(program.block, program, _LITE_REWRITES)
        block.operations[:0] = integers.unpack_weights(program) + quirks.pin_columns(program)
        return replace(program, block=block, version=quirks.paddle_release(program))
    if not any(map(integers.is_packed, program.block.walk())):
        return program
    program = replace(program, weights=dict(program.weights))
    block = _rewrite(program.block, program, (integers.FrozenWeights(program),))
    block.operations[:0] = integers.unpack_weights(program)
    return replace(program, block=block)


def _rewrite(block: Block, program: Program, rewrites: tuple[Rewrite, ...]) -> Block:
    rewritten = replace(block, variables=dict(block.variables), operations=[])
    for operation in block.operations:
        blocks = tuple(_rewrite(inner, program, rewrites) for inner in operation.blocks)
        copy = Operation(
            operation.type,
            dict(operation.inputs),
            dict(operation.outputs),
            dict(operation.attrs),
            blocks,
        )
        ops = OpSequence(copy, rewritten, program)
        try:
            for rewrite in rewrites:
                rewrite(ops)
        except NAMED_ERRORS as error:
            raise error_at(operation.describe(), error) from error
        rewritten.operations += ops.operations
    return rewritten
