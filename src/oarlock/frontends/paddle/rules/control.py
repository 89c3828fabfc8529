"""Scalar conditions and loops."""

from __future__ import annotations

from functools import partial

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.elementwise import Cast
from oarlock.core.types import BOOL, INT64
from oarlock.errors import ModelError
from oarlock.formats.program import Block
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle.driver import lower_block
from oarlock.frontends.paddle.guards import ASSERTED, after_assertions, readable
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.regions.branch import as_condition, branch, choose
from oarlock.frontends.paddle.regions.loop import repeat
from oarlock.frontends.paddle.registry import lowers
from oarlock.frontends.paddle.scope import Scope, State

MEMORY_HINT = "skip_eager_deletion_vars"


def blocks(op: PaddleOp, count: int) -> tuple[Block, ...]:
    if len(op.operation.blocks) != count:
        raise ModelError(f"expected {count} nested blocks, got {len(op.operation.blocks)}")
    return op.operation.blocks


def _run(block: Block, outer: Scope, g: Builder) -> Scope:
    inner = outer.child(block)
    lower_block(inner, g)
    return inner


def _condition(scope: Scope, g: Builder, name: str) -> Value:
    tensor = scope.variable(name)
    if tensor is None:
        raise ModelError(f"the condition is {name}, which nothing has written")
    return readable(g, name, tensor).value


def _by_name(results: tuple[str, ...], scope: Scope, names: list[str]) -> State:
    if len(results) != len(names):
        raise ModelError(f"a block yields {len(results)} values, expected {len(names)}")
    return {name: scope.variable(result) for name, result in zip(names, results)}


def _result_names(op: PaddleOp) -> list[str]:
    return [name for names in op.operation.outputs.values() for name in names]


@lowers(
    "conditional_block",
    "conditional_block_infer",
    ignores=["cond", "input", MEMORY_HINT],
    any_rank=True,
)
def conditional_block(op: PaddleOp, g: Builder) -> None:
    (block,) = blocks(op, 1)
    is_scalar = op.attr("is_scalar_condition", False)
    condition = op.input("cond") if is_scalar else _all_filled(op, g)
    scope = op.scope
    scope.update(
        branch(g, condition, lambda: _run(block, scope, g).outer_writes(), dict, scope.variable)
    )


def _all_filled(op: PaddleOp, g: Builder) -> Value:
    """One side of a row-wise IfElse runs if it was given any rows."""
    tests = []
    for name in op.names("input"):
        tensor = op.scope.variable(name)
        if tensor is None:
            return g.constant(False)
        if not tensor.value.type.is_list:
            tests.append(g.apply("greater", g.shape(tensor.value), 0))
        if tensor.written is not None:
            tests.append(g.flatten(tensor.written))
    open_tests = [t for t in tests if t.constant is None or not t.constant.all()]
    return g.reduce("all", g.concat(open_tests, 0)) if open_tests else g.constant(True)


def _mask_tests(op: PaddleOp, g: Builder, count: int) -> list[Value]:
    """For each of `count` choices, whether Mask picks it."""
    mask = g.scalar(given := op.input("mask"))
    made_by = given.producer
    from_bool = made_by and isinstance(made_by.op, Cast) and made_by.inputs[0].dtype == BOOL
    if count == 2 and made_by and from_bool:
        return [g.apply("not", made_by.inputs[0]), made_by.inputs[0]]
    mask = g.cast(mask, INT64)
    fits = g.apply("and", g.apply("greater_equal", mask, 0), g.apply("less", mask, count))
    mask = require(g, mask, fits, f"Mask is out of range for {count} choices")
    return [g.apply("equal", mask, index) for index in range(count)]


@lowers("select_input", pir="select_input(mask, false, true)", any_rank=True)
def select_input(op: PaddleOp, g: Builder) -> None:
    names = op.names("x") or op.names("false") + op.names("true")
    if not names:
        raise ModelError("input X is missing")
    chosen = op.scope.variable(names[0])
    for name, test in zip(names[1:], _mask_tests(op, g, len(names))[1:]):
        chosen = choose(g, test, partial(op.scope.variable, name), partial(_itself, chosen))
    op.scope.update(dict.fromkeys(op.output_names(), chosen))


def _itself(tensor: LodValue | None) -> LodValue | None:
    return tensor


@lowers("select_output", any_rank=True)
def select_output(op: PaddleOp, g: Builder) -> None:
    x, names = op.tensor("x"), op.output_names()
    for name, test in zip(names, _mask_tests(op, g, len(names))):
        op.scope.write(name, choose(g, test, lambda: x, partial(op.scope.variable, name)))


@lowers("while", ignores=["x", "is_test", MEMORY_HINT], any_rank=True)
def while_block(op: PaddleOp, g: Builder) -> None:
    (block,) = blocks(op, 1)
    condition, (name,) = op.input("condition"), op.names("condition")

    def step(entry: Scope) -> tuple[Value, State]:
        inner = _run(block, entry, g)
        return _condition(inner, g, name), inner.outer_writes()

    op.scope.update(repeat(g, op.scope, block, condition, {}, step))


@lowers(pir="if(condition)", any_rank=True)
def if_regions(op: PaddleOp, g: Builder) -> None:
    def side(block: Block) -> State:
        inner = _run(block, op.scope, g)
        return inner.outer_writes() | _by_name(block.results, inner, _result_names(op))

    then, otherwise = (partial(side, block) for block in blocks(op, 2))
    op.scope.update(branch(g, op.input("condition"), then, otherwise, op.scope.variable))


@lowers(pir="while(condition)", any_rank=True)
def while_region(op: PaddleOp, g: Builder) -> None:
    (block,) = blocks(op, 1)
    arguments = list(block.arguments)
    operands = tuple(name for slot in list(op.operation.inputs)[1:] for name in op.names(slot))
    if not block.results or not len(operands) == len(arguments) == len(_result_names(op)):
        raise ModelError("its operands, arguments and results do not match")

    def step(entry: Scope) -> tuple[Value, State]:
        inner = _run(block, entry, g)
        yielded = _by_name(block.results[1:], inner, arguments)
        return _condition(inner, g, block.results[0]), inner.outer_writes() | yielded

    first = _by_name(operands, op.scope, arguments)
    final = repeat(g, op.scope, block, op.input("condition"), first, step)
    results = {name: final[argument] for name, argument in zip(_result_names(op), arguments)}
    op.scope.update({name: final[name] for name in final if name not in first} | results)


@lowers("assert", pir="assert(cond, data)", ignores=["data", "summarize"], any_rank=True)
def assertion(op: PaddleOp, g: Builder) -> None:
    holds = after_assertions(g, op.scope, LodValue(as_condition(g, op.input("cond")))).value
    op.scope.write(ASSERTED, LodValue(require(g, holds, holds, "the model's assertion failed")))
