"""A Paddle model as its file states it, in one representation for every file format."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from oarlock.formats.snapshot import Snapshot

Dialect = Literal["legacy", "pir", "lite"]
# "array" is a tensor array, "list" is PIR's pack of operands, "other" holds no tensor data.
VariableKind = Literal["tensor", "array", "list", "other"]

# The attribute in which Lite names an op's kernel, as op/alias/target/precision/layout.
LITE_KERNEL = "__@kernel_type_attr@__"

# Paddle's numbers for element types, as descriptors and `dtype` attributes hold them.
DTYPES: dict[int, np.dtype[Any]] = {
    code: np.dtype(name)
    for code, name in {
        0: "bool",
        1: "int16",
        2: "int32",
        3: "int64",
        4: "float16",
        5: "float32",
        6: "float64",
        19: "uint64",
        20: "uint8",
        21: "int8",
        23: "complex64",
        24: "complex128",
        36: "uint16",
        37: "uint32",
        38: "uint64",
    }.items()
}
BFLOAT16_CODE = 22


def dtype_of(code: int) -> np.dtype[Any] | None:
    """The element type that a descriptor names, or None if no array can hold it."""
    if code != BFLOAT16_CODE:
        return DTYPES.get(code)
    import ml_dtypes  # few models need it

    bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return bfloat16


def code_of(dtype: np.dtype[Any]) -> int:
    """The reverse of `dtype_of`."""
    codes = [code for code, known in DTYPES.items() if known == dtype]
    return codes[0] if codes else BFLOAT16_CODE


@dataclass(frozen=True, slots=True)
class Variable:
    """What a file declares about a name. None stands for whatever it leaves unsaid."""

    name: str
    kind: VariableKind = "tensor"
    dtype: np.dtype[Any] | None = None
    dims: tuple[int, ...] | None = None  # -1 is an unknown size
    lod_level: int | None = 0
    persistable: bool = False
    members: int = 0  # how many tensors a list holds


@dataclass(frozen=True, slots=True)
class VariableAttribute:
    """An attribute whose value the named variables supply at run time."""

    names: tuple[str, ...]


@dataclass(slots=True)
class Operation:
    """One op. Slots map to variable names; PIR's positional slots are "0", "1" and so on.

    An omitted PIR operand is an empty slot. Attributes are plain Python values and lists.
    """

    type: str
    inputs: dict[str, tuple[str, ...]]
    outputs: dict[str, tuple[str, ...]]
    attrs: dict[str, Any]
    blocks: tuple[Block, ...] = ()

    def reads(self) -> list[str]:
        """The variables in its input slots and its attributes."""
        held = (value for value in self.attrs.values() if isinstance(value, VariableAttribute))
        groups = (*self.inputs.values(), *(value.names for value in held))
        return [name for names in groups for name in names]

    def writes(self) -> list[str]:
        return [name for names in self.outputs.values() for name in names]

    def describe(self) -> str:
        return f"{self.type} ({next(iter(self.writes()), '')})"


@dataclass(slots=True)
class Block:
    """A scope and its ops. Only PIR blocks have `arguments` and `results` (what they yield)."""

    variables: dict[str, Variable] = field(default_factory=dict)
    operations: list[Operation] = field(default_factory=list)
    arguments: tuple[str, ...] = ()
    results: tuple[str, ...] = ()

    def walk(self) -> Iterator[Operation]:
        """Every op in this block and the blocks inside it."""
        for operation in self.operations:
            yield operation
            for block in operation.blocks:
                yield from block.walk()

    def nested(self) -> list[Block]:
        """This block and all the blocks inside it, outer ones first."""
        return [self, *(block for operation in self.walk() for block in operation.blocks)]


@dataclass(frozen=True, slots=True)
class Port:
    """A model input or output: the name users know, and the variable behind it."""

    name: str
    variable: Variable


@dataclass(slots=True)
class Program:
    """A whole model. Feed, fetch and parameter ops are now `inputs`, `outputs` and `weights`."""

    format: str  # for people, such as "pdmodel" or "PIR JSON 4"
    dialect: Dialect
    version: tuple[int, int, int] | None  # the Paddle or Lite release that wrote the file
    block: Block
    inputs: list[Port]
    outputs: list[Port]
    weights: dict[str, NDArray[Any]]
    op_versions: dict[str, int] = field(default_factory=dict)
    side_files: dict[str, bytes] = field(default_factory=dict)  # such as inference.yml, unparsed
    files: Snapshot | None = field(default=None, compare=False)  # what it was read from
    sources: tuple[Path, ...] = field(default=(), compare=False)  # files that it comes from

    @property
    def producer(self) -> str | None:
        return ".".join(map(str, self.version)) if self.version else None

    def op_types(self) -> Iterator[str]:
        return (operation.type for operation in self.block.walk())
