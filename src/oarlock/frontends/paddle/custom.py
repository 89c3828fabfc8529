"""Ops that users define with NumPy."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.custom import Custom
from oarlock.core.types import Array, TensorType
from oarlock.errors import InputError, ModelError, UnsupportedError
from oarlock.frontends.common.bfloat16 import core_dtype
from oarlock.frontends.paddle.op import PaddleOp, Signature
from oarlock.frontends.paddle.registry import Rule, add_custom_rule

# What Paddle's framework attaches to any op.
BOOKKEEPING = frozenset({
    "op_callstack", "op_device", "op_namescope", "op_role", "op_role_var", "with_quant_attr",
    "persistable", "stop_gradient", "struct_name", "op_name",
})  # fmt: skip
_LIST, _OPTIONAL = "@VECTOR", "@OPTIONAL"


def register_op(
    name: str,
    function: Callable[..., Any],
    *,
    inputs: Sequence[str] = ("X",),
    outputs: Sequence[str] = ("Out",),
) -> None:
    """Define a custom Paddle op, for the models that this process loads afterwards.

    `inputs` and `outputs` are the slots that the op's `PD_BUILD_OP` declares, in its order. Write
    `paddle::Vec("X")` as "X@VECTOR" and `paddle::Optional("X")` as "X@OPTIONAL".

    `function` is called with an array for each input (a list for a vector, None for an absent
    one) and with the op's attributes as keywords. It returns an array for each output, of the
    dtype and rank that the model declares.
    """
    if isinstance(inputs, str) or isinstance(outputs, str) or not outputs:
        raise InputError(f"{name}: inputs and outputs are lists of slot names, such as ['Out']")
    if lists := [slot for slot in outputs if _LIST in slot]:
        raise UnsupportedError(f"{name}: the output {lists[0]} is a list, which is not supported")
    slots, count = tuple(inputs), len(outputs)

    def lower(op: PaddleOp, g: Builder) -> tuple[Value, ...]:
        groups = [_operands(op, slot) for slot in slots]
        sizes = [len(group) for group in groups]
        attrs = {k: op.attr(k) for k in op.operation.attrs if k not in BOOKKEEPING}
        _check_call(function, len(slots), attrs)

        def call(*arrays: Array) -> Any:
            remaining = iter(arrays)
            taken = ([next(remaining) for _ in range(size)] for size in sizes)
            arguments = (x if _LIST in s else next(iter(x), None) for s, x in zip(slots, taken))
            return function(*arguments, **attrs)

        results = tuple(_declared_type(op, index, outputs[index]) for index in range(count))
        operands = (value for group in groups for value in group)
        return tuple(g.emit_all(Custom(name, call, results), *operands))

    add_custom_rule(name, Rule(lower, Signature(slots, tuple(outputs), frozenset(), any_rank=True)))


def _operands(op: PaddleOp, slot: str) -> list[Value]:
    return op.inputs(slot) if _LIST in slot or _OPTIONAL in slot else [op.input(slot)]


def _check_call(function: Callable[..., Any], count: int, attrs: dict[str, Any]) -> None:
    try:
        inspect.signature(function).bind(*[None] * count, **attrs)
    except ValueError:  # Some functions written in C have no signature.
        return
    except TypeError as error:
        wanted = f"{count} inputs and the attributes {sorted(attrs)}"
        raise InputError(f"the registered function cannot take {wanted}: {error}") from None


def _declared_type(op: PaddleOp, index: int, slot: str) -> TensorType:
    declared = op.declared(index)
    if declared is None or declared.dtype is None:
        raise ModelError(f"the model declares no output {slot}")
    dims = None if declared.dims is None else (None,) * len(declared.dims)
    return TensorType(core_dtype(declared.dtype), dims)
