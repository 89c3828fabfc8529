"""Writes one op of the source as one op of Paddle 2.6."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from oarlock.core.types import FLOAT32, DType, TensorType
from oarlock.formats.program import Block, Dialect, VariableAttribute, code_of
from oarlock.frontends.paddle.op import spelling
from oarlock.writers.pdmodel.definitions import (
    RELEASE,
    AttributeDefinition,
    OpDefinition,
    SlotDefinition,
    Width,
    definitions,
)
from oarlock.writers.pdmodel.draft import Draft, NoLegacyForm
from oarlock.writers.pdmodel.encode import LISTS

_WHOLE_NUMBERS = (Width.INT, Width.LONG, Width.INTS, Width.LONGS)
# Slots that stand in for an attribute without being named after it.
_ODD_SLOTS = {"expandshapestensor": "shape", "repeatstensor": "repeats"}


@dataclass
class PendingOp:
    """An op of the source while it is adapted to Paddle 2.6. Its dicts are keyed by `spelling`."""

    type: str
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]  # "" is the main result, whatever its slot
    attrs: dict[str, Any]
    decisive: set[str]  # the attributes and slots that must not be lost
    result: TensorType | None  # of the first output
    source_type: str = ""
    dialect: Dialect = "pir"
    release: tuple[int, int, int] = RELEASE  # whose meaning the op has
    blocks: tuple[Block, ...] = ()

    @property
    def is_pir(self) -> bool:
        return self.dialect == "pir"

    @property
    def dtype(self) -> DType:
        """The first result's dtype."""
        if self.result is None:
            raise NoLegacyForm("its result is missing")
        return self.result.dtype

    def operand(self, slot: str) -> str:
        return self.inputs[spelling(slot)][0]

    def take(self, name: str, default: Any = None) -> Any:
        return self.attrs.pop(spelling(name), default)

    def set(self, **attrs: Any) -> None:
        self.attrs.update((spelling(name), value) for name, value in attrs.items())

    def rename(self, old: str, new: str) -> None:
        """Renames an operand or an attribute, if the op has it."""
        old, new = spelling(old), spelling(new)
        tables: list[dict[str, Any]] = [self.inputs, self.attrs]
        for table in tables:
            if old in table:
                table[new] = table.pop(old)
        if old in self.decisive:
            self.decisive.add(new)


Form = Callable[[PendingOp, Draft], str | None]


def write_whole(op: PendingOp, d: Draft) -> None:
    defined = definitions().get(op.type)
    if defined is None:
        raise NoLegacyForm("Paddle 2.6 has no such op")
    inputs: dict[str, list[str]] = {}
    attrs: dict[str, Any] = {}
    for key, value in op.attrs.items():
        if key in defined.attrs:
            attrs[key] = _attribute(defined.attrs[key], value)
        elif key in op.decisive:
            raise NoLegacyForm(f"Paddle 2.6 has no attribute for {key} = {value!r}")
    for key, names in op.inputs.items():
        if op.is_pir and key in defined.attrs:
            _place_setting(defined, key, names, inputs, attrs, d)
        elif key in defined.inputs:
            inputs[key] = names
        elif key in op.decisive:
            raise NoLegacyForm(f"Paddle 2.6 has no input for {key}")
    outputs = {key or defined.main_output: names for key, names in op.outputs.items()}
    if lost := op.decisive.intersection(outputs) - defined.outputs.keys():
        raise NoLegacyForm(f"Paddle 2.6 has no output for {min(lost)}")
    outputs = {key: names for key, names in outputs.items() if key in defined.outputs}
    d.add(op.type, inputs, outputs, attrs, op.blocks)


def write_into_new(op: PendingOp, d: Draft, known: TensorType | None = None) -> str:
    """As `write_whole`, with the main result in a new variable, for more ops to follow."""
    main = definitions()[op.type].main_output if op.type in definitions() else ""
    result = d.variable(op.type, known or op.result)
    op.outputs = {key: names for key, names in op.outputs.items() if key not in ("", main)}
    op.outputs[""] = [result]
    write_whole(op, d)
    return result


def _attribute(attr: AttributeDefinition, value: Any) -> Any:
    if attr.width == Width.INT and isinstance(value, str):  # PIR names its dtypes
        return -1 if value.startswith("Undefined") else code_of(np.dtype(value))
    if isinstance(value, list) and attr.width not in LISTS and len(value) != 1:
        raise NoLegacyForm(f"Paddle 2.6 takes one number for {attr.name}")
    return value


def _place_setting(
    defined: OpDefinition,
    key: str,
    names: list[str],
    inputs: dict[str, list[str]],
    attrs: dict[str, Any],
    d: Draft,
) -> None:
    """PIR made operands of many attributes. A constant goes back there, and a tensor to a slot."""
    attr = defined.attrs[key]
    is_whole = attr.width in _WHOLE_NUMBERS
    slots = [
        slot
        for name, slot in defined.inputs.items()
        if name in (key, f"{key}tensor", f"{key}tensorlist") or _ODD_SLOTS.get(name) == key
    ]
    numbers = _numbers(names, d)
    if None not in numbers and (is_whole or _fits_float32(numbers) or not slots):
        attrs[key] = numbers if attr.width in LISTS else _attribute(attr, numbers)[0]
    elif not slots and attr.takes_tensor:
        attrs[key] = VariableAttribute(tuple(names))
    elif not slots:
        raise NoLegacyForm(f"Paddle 2.6 takes {attr.name} only as a constant")
    elif is_whole:
        slot, parts = _sizes_slot(slots, names, d)
        inputs[spelling(slot.name)] = parts
        if attr.width in LISTS:  # Readers take the count from here, and some the known sizes too.
            attrs[key] = [-1 if number is None else number for number in numbers]
    else:
        inputs[spelling(slots[0].name)] = [d.vector(names[0])]
        attrs[key] = attr.default or 0


def _numbers(names: list[str], d: Draft) -> list[Any]:
    """The elements of an operand, with None for those that are not constant."""
    numbers: list[Any] = []
    for piece in (piece for name in names for piece in d.pieces.get(name, [name])):
        known = d.contents(piece)
        numbers += [None] * (d.types[piece].size or 1) if known is None else known.ravel().tolist()
    return numbers


def _fits_float32(numbers: list[Any]) -> bool:
    with np.errstate(over="ignore"):
        return bool(np.array(numbers, FLOAT32).tolist() == numbers)


def _sizes_slot(
    slots: list[SlotDefinition], names: list[str], d: Draft
) -> tuple[SlotDefinition, list[str]]:
    """A slot for a list of single numbers, or one for a vector: whichever is less work."""
    is_in_pieces = len(names) > 1 or names[0] in d.pieces
    slot = max(slots, key=lambda slot: slot.is_list == is_in_pieces)
    if slot.is_list:
        return slot, d.sizes(names if len(names) > 1 else d.elements(names[0]))
    parts = d.sizes(names)
    return slot, parts if len(parts) == 1 else [d.op("concat", X=parts)]
