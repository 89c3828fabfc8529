"""Walk a Program and apply each op's rule."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial

from oarlock import limits
from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import INT64, Shape, TensorType
from oarlock.errors import NAMED_ERRORS, ModelError, OarlockError, UnsupportedError, error_at
from oarlock.formats.program import Operation, Port, Program
from oarlock.frontends.common.bfloat16 import is_bfloat16, rounded
from oarlock.frontends.common.boundary import Lowered, close, offsets_name
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.common.refusal import refuse_ops
from oarlock.frontends.common.survey import Expansion, Seen, Survey, Types
from oarlock.frontends.paddle.aliases import find_aliases
from oarlock.frontends.paddle.array_forms import lower_array_form
from oarlock.frontends.paddle.dynamic_ranks import lower_at_each_rank
from oarlock.frontends.paddle.guards import ASSERTED, after_assertions, readable
from oarlock.frontends.paddle.lod import inherit, lod_source
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import Rule, find_rule
from oarlock.frontends.paddle.rewrite import REWRITTEN_TYPES, plain_program
from oarlock.frontends.paddle.scope import Scope

# Optimizers hide extra work behind ordinary op names, in attributes that start like these.
_FUSION_FLAGS = ("fuse_", "fused_", "with_act", "activation_type", "enable_int8")


def unsupported_ops(program: Program) -> Counter[str]:
    counts = Counter(operation.type for operation in program.block.walk())
    known = REWRITTEN_TYPES if program.dialect == "lite" else frozenset()
    missing = (t for t in counts if t not in known and not find_rule(program.dialect, t))
    return Counter({op_type: counts[op_type] for op_type in missing})


def lower(program: Program, input_shapes: Mapping[str, Shape] | None = None) -> Lowered:
    """The program as a core graph.

    Paddle does not enforce declared input sizes, so only the ranks are taken as given, and
    whatever sizes `input_shapes` fixes.
    """
    refuse_ops(unsupported_ops(program))
    return _lower_plain(plain_program(program), input_shapes or {}, surveys=False)[0]


def survey(
    program: Program, input_shapes: Mapping[str, Shape] | None = None
) -> tuple[Program, Survey]:
    """The program with fused ops decomposed, and the types that lowering infers for each op."""
    refuse_ops(unsupported_ops(program))
    plain = plain_program(program)
    found = _lower_plain(plain, input_shapes or {}, surveys=True)[1]
    assert found is not None
    return plain, found


def _lower_plain(
    program: Program, shapes: Mapping[str, Shape], surveys: bool
) -> tuple[Lowered, Survey | None]:
    depths = {port.name: port.variable.lod_level or 0 for port in program.inputs}
    allows_dynamic_ranks = True
    while True:
        scope = Scope(program, program.block)
        scope.shared.allows_dynamic_ranks = allows_dynamic_ranks
        scope.shared.survey = Survey() if surveys else None
        try:
            return _lower_program(scope, shapes, depths), scope.shared.survey
        except OarlockError as error:
            # Files may declare less LoD than their ops need, and PIR files declare none.
            wanted = scope.shared.wanted_depths
            if isinstance(error, ModelError) and any(depths[n] < d for n, d in wanted.items()):
                depths |= wanted
            elif scope.shared.ranks:  # A loop or a list has lost track of a dynamic rank.
                allows_dynamic_ranks = False
            else:
                raise


def _lower_program(scope: Scope, shapes: Mapping[str, Shape], depths: Mapping[str, int]) -> Lowered:
    g, program = Builder(), scope.program
    scope.shared.aliases = find_aliases(program)
    scope.write(ASSERTED, LodValue(g.constant(True)))
    inputs = {port.name: _feed(port, shapes, depths[port.name]) for port in program.inputs}
    scope.update({port.variable.name: inputs[port.name] for port in program.inputs})
    lower_block(scope, g)
    outputs: list[tuple[str, LodValue]] = []
    for port in program.outputs:
        binding = scope.read(port.variable.name)
        if not isinstance(binding, LodValue):
            raise ModelError(f"output {port.name} is never written")
        g.origin = f"output {port.name}"
        tensor = readable(g, port.variable.name, binding)
        outputs.append((port.name, tensor if outputs else after_assertions(g, scope, tensor)))
    return close(g.graph, inputs, outputs)


def _feed(port: Port, shapes: Mapping[str, Shape], depth: int) -> LodValue:
    name, dtype, dims = port.name, port.variable.dtype, port.variable.dims
    if dtype is None:
        raise ModelError(f"input {name} has no dtype")
    if is_bfloat16(port.variable):
        # Paddle takes bit patterns as uint16 there, which could be mistaken for numbers.
        raise UnsupportedError(f"input {name} is bfloat16; export the model with a float32 input")
    limits.NESTING.check(depth, f"the LoD of input {name}")
    known = shapes.get(name, None if dims is None else (None,) * len(dims))
    lod = (Value(TensorType(INT64, (None,)), offsets_name(name, n, depth)) for n in range(depth))
    return LodValue(Value(TensorType(dtype, known), name), tuple(lod), name)


def lower_block(scope: Scope, g: Builder) -> None:
    outer_origin = g.origin
    scope.shared.lowered_ops += len(scope.block.operations) + 1
    limits.OPS.check(scope.shared.lowered_ops, "the program, with each pass over a loop")
    for operation in scope.block.operations:
        g.origin = origin = operation.describe()
        start = len(g.graph.nodes)
        try:
            _lower_operation(operation, scope, g)
        except NAMED_ERRORS as error:
            raise error_at(origin, error) from error
        if scope.shared.survey is not None and scope.parent is None:
            bindings = {name: scope.read(name) for name in operation.writes()}
            results = {
                name: x.value.type for name, x in bindings.items() if isinstance(x, LodValue)
            }
            scope.shared.survey.expansions.append(Expansion(results, g.graph.nodes[start:]))
    g.origin = outer_origin


def _lower_operation(operation: Operation, scope: Scope, g: Builder) -> None:
    rule = find_rule(scope.program.dialect, operation.type)
    assert rule is not None
    apply = partial(_apply_rule, operation, rule, g)
    if not lower_at_each_rank(operation, rule.signature.any_rank, scope, g, apply):
        apply(scope)


def _apply_rule(operation: Operation, rule: Rule, g: Builder, scope: Scope) -> None:
    op, found = PaddleOp(operation, rule.signature, scope, g), scope.shared.survey
    if found is None:
        _run_rule(op, rule, g)
        return
    operands = {} if operation.blocks else _types(scope, operation.reads())
    _run_rule(op, rule, g)
    results = {} if operation.blocks else _types(scope, operation.writes())
    found.add(operation, Seen(operands, results, op.decisive))


def _types(scope: Scope, names: Iterable[str]) -> Types:
    types: Types = {}
    for name in names:
        if (binding := scope.read(name)) is not None:
            tensors = binding if isinstance(binding, list) else [binding]
            types[name] = [tensor.value.type for tensor in tensors]
    return types


def _run_rule(op: PaddleOp, rule: Rule, g: Builder) -> None:
    if lower_array_form(op, g):
        return
    source = lod_source(op)
    results = rule.function(op, g)
    _refuse_ignored(op)
    if results is None:
        return
    if not isinstance(results, dict):
        several = isinstance(results, tuple) and not isinstance(results, LodValue)
        results = dict(enumerate(results if several else (results,)))
    for slot, result in results.items():
        if isinstance(result, list):
            _bind(op, g, slot, [inherit(op, source, part) for part in result], is_pack=op.is_pir)
        elif result is not None:
            _bind(op, g, slot, [inherit(op, source, result)], is_pack=False)


def _refuse_ignored(op: PaddleOp) -> None:
    if slots := op.unread_slots():
        raise UnsupportedError(f"input {slots[0]} is not supported")
    for name, value in op.unread_attributes().items():
        if name.startswith(_FUSION_FLAGS) and value and not isinstance(value, float):
            raise op.unsupported(name, value)


def _bind(
    op: PaddleOp, g: Builder, slot: str | int, tensors: list[LodValue], is_pack: bool
) -> None:
    names = op.output_names(slot)
    if is_pack and names:
        op.scope.write(names[0], tensors)
        return
    if names and len(names) != len(tensors):
        label = slot if isinstance(slot, str) else op.output_slots()[slot]
        raise ModelError(f"output {label} takes {len(tensors)} names, got {len(names)}")
    for name, tensor in zip(names, tensors):
        if is_bfloat16(op.scope.declaration(name)):
            tensor = tensor._replace(value=rounded(g, tensor.value, truncates=op.predates(3, 0)))
        op.scope.write(name, tensor)
