"""Which rule lowers which ONNX op."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


class OnnxRule(NamedTuple):
    function: Callable[..., Any]
    ignores: tuple[str, ...]
    any_rank: bool


_RULES: dict[str, OnnxRule] = {}


def lowers_onnx(
    *op_types: str, ignores: Sequence[str] = (), any_rank: bool = False
) -> Callable[[_Function], _Function]:
    """Register `function(node, g)`, which gives a Value, or one for each output in order.

    An attribute that it neither reads nor `ignores` must have its default, or the load fails.
    With `any_rank`, it takes operands of dynamic rank.
    """

    def register(function: _Function) -> _Function:
        for op_type in op_types:
            if op_type in _RULES:
                raise ValueError(f"{op_type} already has a rule")
            _RULES[op_type] = OnnxRule(function, tuple(ignores), any_rank)
        return function

    return register


@cache
def onnx_rules() -> Mapping[str, OnnxRule]:
    package = importlib.import_module("oarlock.frontends.onnx.rules")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
    return _RULES
