"""What stands for the rest of Paddle: names that can be imported and subclassed, but not used."""

from __future__ import annotations

from functools import cache
from typing import Any, NoReturn

from oarlock.errors import UnsupportedError


def inference_only(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"{name} is not available: Oarlock does inference only, on exported models. "
        "Training, building a network and Paddle's tensor maths need the real Paddle."
    )


class _Absent(type):
    _paddle_name: str

    def __call__(cls, *_: Any, **__: Any) -> NoReturn:
        raise inference_only(cls._paddle_name)

    def __bool__(cls) -> bool:
        # The name may be a flag, and either answer would be a guess.
        if "_paddle_name" in vars(cls):
            raise inference_only(cls._paddle_name)
        return True

    def __getattr__(cls, name: str) -> type:
        if name.startswith("_") or "_paddle_name" not in vars(cls):
            raise AttributeError(name)
        return absent(f"{cls._paddle_name}.{name}")


@cache
def absent(name: str) -> type:
    module, _, last = name.rpartition(".")
    return _Absent(last, (), {"_paddle_name": name, "__module__": module})
