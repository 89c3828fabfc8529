"""The slots and attributes that Paddle 2.6 expects of each op.

`tools/recording/op_definitions.py` records them in definitions.json. There `?` marks an optional
slot, `*` one that takes a list, and `~` an attribute that a tensor may supply.
"""

from __future__ import annotations

import json
from enum import IntEnum
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

from oarlock.frontends.paddle.op import spelling

RELEASE = (2, 6, 2)


class Width(IntEnum):
    """Paddle's numbers for the types of attributes."""

    INT = 0
    FLOAT = 1
    STRING = 2
    INTS = 3
    FLOATS = 4
    STRINGS = 5
    BOOL = 6
    BOOLS = 7
    BLOCK = 8
    LONG = 9
    LONGS = 11
    DOUBLES = 12
    VAR = 13
    VARS = 14
    DOUBLE = 15
    SCALAR = 16
    SCALARS = 17


class SlotDefinition(NamedTuple):
    name: str
    is_optional: bool
    is_list: bool


class AttributeDefinition(NamedTuple):
    name: str
    width: Width
    default: Any  # None if it must be given
    takes_tensor: bool


class OpDefinition(NamedTuple):
    """An op's slots and attributes, keyed by their `spelling`."""

    inputs: dict[str, SlotDefinition]
    outputs: dict[str, SlotDefinition]
    version: int
    attrs: dict[str, AttributeDefinition]

    @property
    def main_output(self) -> str:
        usual = (key for key in ("out", "output", "y", "hidden") if key in self.outputs)
        return next(usual, None) or next(iter(self.outputs), "")


@cache
def definitions() -> dict[str, OpDefinition]:
    table = json.loads(
        resources.files("oarlock.writers.pdmodel").joinpath("definitions.json").read_bytes()
    )
    return {
        op_type: OpDefinition(_slots(inputs), _slots(outputs), version, _attributes(attrs))
        for op_type, (inputs, outputs, version, attrs) in table.items()
    }


def _slots(text: str) -> dict[str, SlotDefinition]:
    slots = (SlotDefinition(word.rstrip("?*"), "?" in word, "*" in word) for word in text.split())
    return {spelling(slot.name): slot for slot in slots}


def _attributes(table: dict[str, Any]) -> dict[str, AttributeDefinition]:
    attrs = (
        AttributeDefinition(word.rstrip("~"), Width(width), default, "~" in word)
        for word, (width, default) in table.items()
    )
    return {spelling(attr.name): attr for attr in attrs}
