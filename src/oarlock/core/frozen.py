"""Frozen dataclasses that share their methods.

`dataclass(frozen=True)` compiles six functions for each class. Over all the core's ops, that would
be a sixth of the time from the start of a process to its first result.
"""

from __future__ import annotations

from dataclasses import MISSING, FrozenInstanceError, dataclass, fields
from typing import TYPE_CHECKING, Any, TypeVar

_Class = TypeVar("_Class", bound=type)


class Frozen:
    """The base of classes that are decorated with `frozen`."""

    def __init__(self, *given: Any, **named: Any) -> None:
        declared, own = fields(self), vars(self)  # type: ignore[arg-type]
        own.update(zip((field.name for field in declared), given))
        for field in declared[len(given) :]:
            if (value := named.pop(field.name, field.default)) is MISSING:
                raise TypeError(f"{type(self).__name__} needs {field.name}")
            own[field.name] = value
        if named or len(given) > len(declared):
            raise TypeError(f"{type(self).__name__} was given too much")

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(name)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({listed})"


if TYPE_CHECKING:
    from typing_extensions import dataclass_transform

    @dataclass_transform(frozen_default=True)
    def frozen(cls: _Class) -> _Class: ...

else:
    frozen = dataclass(init=False, repr=False, eq=False)
