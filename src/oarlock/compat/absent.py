"""Placeholders for the rest of Paddle: they can be imported, subclassed and built, but not run."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

from oarlock.compat.decorators import DECORATORS
from oarlock.errors import UnsupportedError

_ADVICE = (
    "Oarlock does inference only, on exported models. Training and running layers need the real "
    "Paddle. There, export the network with paddle.jit.save or the toolkit's export script; then "
    "run the files here with oarlock.load or paddle.jit.load."
)
_TRAINING = ("optimizer", "hapi", "Model")


def inference_only(name: str) -> UnsupportedError:
    return UnsupportedError(f"{name} is not available: {_ADVICE}")


class _NoAttributeError(UnsupportedError, AttributeError):
    """Also an AttributeError, so that `hasattr` still works."""


class Partial:
    """A shim that has only some of the attributes of Paddle's class."""

    def __getattr__(self, name: str) -> Any:
        raise _NoAttributeError(f"{type(self).__name__}.{name} is not available: {_ADVICE}")


class _Inert(Partial):
    """Toolkits build initializers and layers while they are imported. Only using one fails."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise inference_only(f"running {type(self).__name__}")

    __getitem__ = __call__  # which a loop over it also reaches


def _refusal(name: str) -> Callable[..., NoReturn]:
    def refuse(self: object, *_: Any, **__: Any) -> NoReturn:
        raise inference_only(f"{type(self).__name__}.{name}")

    return refuse


class Layer(_Inert):
    """`paddle.nn.Layer`: a network can be defined and assembled, but not run."""

    def add_sublayer(self, name: str, sublayer: Any) -> Any:
        setattr(self, name, sublayer)
        return sublayer

    add_parameter = add_sublayer

    def create_parameter(self, *_: Any, **__: Any) -> Any:
        return absent("paddle.Parameter")()

    def register_buffer(self, name: str, tensor: Any, persistable: bool = True) -> None:
        setattr(self, name, tensor)

    def append(self, sublayer: Any) -> Layer:
        return self

    def eval(self) -> Layer:
        return self

    forward = _Inert.__call__
    # Subclasses reach these through the class or through `super()`.
    state_dict, set_state_dict = _refusal("state_dict"), _refusal("set_state_dict")
    train, to = _refusal("train"), _refusal("to")


class _Absent:
    """A name that may be a function, a flag, a module or a class.

    It is no class itself, since its metaclass would clash with those that toolkits give their
    subclasses. A plain class takes its place among the bases.
    """

    def __init__(self, name: str) -> None:
        self._name, parts = name, name.split(".")
        self.__module__, _, self.__name__ = name.rpartition(".")
        self._can_be_built = parts[-1][0].isupper() and not any(p in _TRAINING for p in parts)
        is_layer = parts[1] == "nn" and "initializer" not in parts
        self.__bases__ = (Layer if is_layer else _Inert,)  # which `issubclass` reads
        self._class = type(self.__name__, self.__bases__, {"__module__": self.__module__})

    def __call__(self, *_: Any, **__: Any) -> Any:
        return self._class() if self._can_be_built else self._refuse()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return absent(f"{self._name}.{name}")

    def __bool__(self) -> bool:
        return self._can_be_built or self._refuse()  # Of a flag, either answer would be a guess.

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type]:
        return (self._class,)

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, self._class)

    def __subclasscheck__(self, subclass: Any) -> bool:
        return subclass is self or issubclass(subclass, self._class)

    def _annotation(self, _: Any) -> _Absent:
        return self

    def _refuse(self) -> NoReturn:
        raise inference_only(self._name)

    __or__ = __ror__ = __getitem__ = _annotation
    __iter__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return absent, (self._name,)

    def __repr__(self) -> str:
        return f"<{self._name}, which Oarlock lacks>"


# Releases keep each of these in several modules.
_BY_LAST_NAME = {**DECORATORS, "Layer": Layer}


@cache
def absent(name: str) -> Any:
    """The placeholder for a dotted name. A class can be instantiated, unless it is for training."""
    return _BY_LAST_NAME.get(name.rpartition(".")[2]) or _Absent(name)
