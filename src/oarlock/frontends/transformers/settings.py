"""Reads a checkpoint's JSON settings, and refuses those that nothing has read."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from oarlock.errors import ModelError, UnsupportedError

_Meaning = TypeVar("_Meaning")
_LARGEST = 1 << 24
# They describe the file, or matter only in training.
_DESCRIPTIVE = """architectures auto_map model_type transformers_version torch_dtype dtype use_cache
bos_token_id eos_token_id pad_token_id initializer_range attention_dropout output_attentions
output_hidden_states return_dict max_position_embeddings"""


class Settings:
    """A null counts as a setting that is left out."""

    def __init__(self, place: str, values: Any) -> None:
        if not isinstance(values, Mapping):
            raise ModelError(f"{place} must be a JSON object, but is {values!r}")
        self._place, self._values = place, {k: v for k, v in values.items() if v is not None}
        self._read = set(_DESCRIPTIVE.split())
        self._parts: list[Settings] = []

    def has(self, name: str) -> bool:
        return name in self._values

    def get(self, name: str, default: Any = None) -> Any:
        self._read.add(name)
        return self._values.get(name, default)

    def part(self, name: str) -> Settings:
        self._parts.append(Settings(f"{name} of {self._place}", self.get(name, {})))
        return self._parts[-1]

    def count(self, name: str, default: int | None = None) -> int:
        (count,) = self._whole(name, [self.get(name, default)], 1)
        return count

    def integers(self, name: str, *default: int) -> list[int]:
        """One or a list of them, from 0 up."""
        value = self.get(name, list(default))
        return self._whole(name, value if isinstance(value, list) else [value], 0)

    def _whole(self, name: str, numbers: list[Any], least: int) -> list[int]:
        if not all(type(n) is int and least <= n <= _LARGEST for n in numbers):
            raise self.misfit(name, f"whole, from {least} to {_LARGEST:,}")
        return numbers

    def number(self, name: str, default: float | None = None) -> float:
        value = self.get(name, default)
        if type(value) not in (int, float) or not 0 < value < math.ldexp(1, 127):
            raise self.misfit(name, "a positive number")
        return float(value)

    def flag(self, name: str, default: bool) -> bool:
        return self.choice(name, {False: False, True: True}, default)

    def choice(self, name: str, meanings: Mapping[Any, _Meaning], default: Any) -> _Meaning:
        value = self.get(name, default)
        if isinstance(value, list | dict) or value not in meanings:
            raise self._unsupported(name)
        return meanings[value]

    def expect(self, **only: Any) -> None:
        """For settings of which just one value is implemented."""
        for name, value in only.items():
            if self.get(name, value) != value:
                raise self._unsupported(name)

    def ignore(self, names: Collection[str]) -> None:
        self._read.update(names)

    def refuse_unread(self) -> None:
        for name in self._values:
            if name not in self._read and not name.startswith("_"):
                raise self._unsupported(name)
        for part in self._parts:
            part.refuse_unread()

    def misfit(self, name: str, wanted: str) -> ModelError:
        found = f"is {self._values[name]!r:.80}" if self.has(name) else "is missing"
        return ModelError(f"{name} in {self._place} must be {wanted}, but {found}")

    def _unsupported(self, name: str) -> UnsupportedError:
        setting = f"{name}={self._values.get(name)!r:.80}"
        return UnsupportedError(f"the setting {setting} in {self._place} is not supported")
