"""Which mapper writes which core op in ONNX."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from oarlock.core.op import Op

LOWEST_OPSET = 7

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class Mapper:
    function: Callable[..., Any]
    since: int


_MAPPERS: dict[type[Op], Mapper] = {}


def maps(*ops: type[Op], since: int = LOWEST_OPSET) -> Callable[[_Function], _Function]:
    """Register `function(op, g, *operands)`, which gives a Value or a sequence of them.

    `g` is an `OnnxBuilder`: the function may emit ONNX nodes, other core ops, or both. Its results
    take the types of the op's shape rule. The mapper of a region op gets `regions=` too.
    `since` is the lowest opset at which any use of the op can be written.
    """

    def register(function: _Function) -> _Function:
        for op in ops:
            if op in _MAPPERS:
                raise ValueError(f"{op.__name__} already has a mapper")
            _MAPPERS[op] = Mapper(function, since)
        return function

    return register


@cache
def mappers() -> Mapping[type[Op], Mapper]:
    package = importlib.import_module("oarlock.writers.onnx.mappers")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
    return _MAPPERS
