"""Which rule lowers which Paddle op."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from oarlock.core.builder import Builder
from oarlock.errors import InputError
from oarlock.formats.program import Dialect
from oarlock.frontends.paddle.op import PaddleOp, Signature

RuleFunction = Callable[[PaddleOp, Builder], Any]
_Function = TypeVar("_Function", bound=RuleFunction)


@dataclass(frozen=True, slots=True)
class Rule:
    function: RuleFunction
    signature: Signature


_LEGACY: dict[str, Rule] = {}
_PIR: dict[str, Rule] = {}
_CUSTOM: dict[str, Rule] = {}
_PREFERRED: ContextVar[Mapping[str, Rule] | None] = ContextVar("preferred rules", default=None)
# Most models need no others, and importing them all would slow every start.
_USUAL_FAMILIES = (
    *("activations", "arithmetic", "concat", "conv", "creation", "norm", "packs", "pool"),
    *("products", "reductions", "reshaping", "resize", "slicing", "squeezing", "unary"),
)


def lowers(
    *legacy: str,
    pir: str | Iterable[str] = (),
    outputs: Sequence[str] = (),
    ignores: Iterable[str] = (),
    any_rank: bool = False,
) -> Callable[[_Function], _Function]:
    """Register a rule for the `legacy` op types and for `pir` signatures like "add(x, y)".

    A rule returns one result, a sequence of them in PIR's order, or a dict by legacy slot. A result
    is a Value, a `LodValue`, a list of those for a slot that holds several,
    or None for one that inference never reads. `outputs` names the legacy slots in PIR's order;
    without it, the one result goes to Out, Output or Y.

    `ignores` names the attributes and input slots that cannot change an inference result.
    Without `any_rank`, an operand of unknown rank is held to the rank that the file declares.
    """

    def register(function: _Function) -> _Function:
        def add(table: dict[str, Rule], name: str, operands: Sequence[str]) -> None:
            if name in table:
                raise ValueError(f"{name} already has a rule")
            signature = Signature(tuple(operands), tuple(outputs), frozenset(ignores), any_rank)
            table[name] = Rule(function, signature)

        for name in legacy:
            add(_LEGACY, name, ())
        for text in [pir] if isinstance(pir, str) else pir:
            name, _, operands = text.removesuffix(")").partition("(")
            add(_PIR, name, operands.replace(",", " ").split())
        return function

    return register


@cache
def _import_rules(families: tuple[str, ...] | None = None) -> None:
    package = importlib.import_module("oarlock.frontends.paddle.rules")
    for family in families or (module.name for module in pkgutil.iter_modules(package.__path__)):
        importlib.import_module(f"{package.__name__}.{family}")


def rules(dialect: Dialect) -> Mapping[str, Rule]:
    _import_rules()
    return _PIR if dialect == "pir" else _LEGACY


def find_rule(dialect: Dialect, op_type: str) -> Rule | None:
    """An in-place PIR op shares the rule of its plain form, unless it has its own beside that."""
    if rule := (_PREFERRED.get() or {}).get(op_type) or _CUSTOM.get(op_type):
        return rule
    table = _PIR if dialect == "pir" else _LEGACY
    plain = op_type.removesuffix("_") if dialect == "pir" else op_type
    for families in (_USUAL_FAMILIES, None):
        _import_rules(families)
        if rule := table.get(op_type) or table.get(plain):
            return rule
    return None


@contextmanager
def preferring(preferred: Mapping[str, Rule]) -> Iterator[None]:
    """Inside this, and in this thread alone, these rules go before all others."""
    token = _PREFERRED.set(preferred)
    try:
        yield
    finally:
        _PREFERRED.reset(token)


def add_custom_rule(op_type: str, rule: Rule) -> None:
    """A later rule of the same name replaces an earlier one."""
    if op_type in rules("legacy") or op_type in rules("pir"):
        raise InputError(f"{op_type} is a built-in op, which cannot be replaced")
    _CUSTOM[op_type] = rule
