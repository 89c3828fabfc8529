"""The names and shapes that a user asks for in a written file."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from oarlock.core.types import Shape
from oarlock.errors import InputError
from oarlock.formats.checkpoint import Checkpoint
from oarlock.formats.read import AnyProgram

Shapes = Mapping[str, Sequence[int]]
Renaming = Sequence[str] | Mapping[str, str]  # every output's name in order, or new names by old


def renamed(program: AnyProgram, renaming: Renaming) -> AnyProgram:
    old = [port.name for port in program.outputs]
    if isinstance(renaming, Mapping):
        if unknown := [name for name in renaming if name not in old]:
            raise InputError(f"there is no output {unknown[0]!r}; the model's outputs are {old}")
        new = [renaming.get(name, name) for name in old]
    else:
        new = list(renaming)
    if len(new) != len(old) or not all(name and isinstance(name, str) for name in new):
        raise InputError(f"expected a name for each of the outputs {old}, got {new}")
    if garbled := [name for name in new if re.search("[\\ud800-\\udfff]", name)]:
        raise InputError(f"the output name {garbled[0]!r} is not valid UTF-8, which the file needs")
    taken = [port.name for port in program.inputs] + new
    if clashes := [name for name, was in zip(new, old) if name != was and taken.count(name) > 1]:
        raise InputError(f"the name {clashes[0]!r} would belong to two inputs or outputs")
    outputs = [replace(port, name=name) for port, name in zip(program.outputs, new)]
    return replace(program, outputs=outputs)


def fixed_shapes(program: AnyProgram, asked: Shapes | None) -> dict[str, Shape]:
    """Each input's dims in the export: those asked for, or else those declared."""
    if isinstance(program, Checkpoint):
        raise program.unwritable()
    declared = {port.name: port.variable.dims for port in program.inputs}
    asked = {} if asked is None else asked
    if not isinstance(asked, Mapping):
        raise InputError(f"expected input shapes by name, for {list(declared)}, got {asked!r}")
    for name in asked:
        if name not in declared:
            raise InputError(f"there is no input {name!r}; the model's inputs are {list(declared)}")
    shapes = {}
    for name, dims in declared.items():
        chosen = _checked(name, asked[name], dims) if name in asked else dims
        if chosen is None:
            raise InputError(
                f"input {name!r} has no declared rank, which the file needs: give its shape"
            )
        shapes[name] = tuple(None if size < 0 else size for size in chosen)
    return shapes


def _checked(name: str, asked: Any, declared: Sequence[int] | None) -> list[int]:
    listed = hasattr(asked, "__len__")
    sizes: list[Any] = [-1 if n is None else n for n in asked] if listed else []
    if not listed or not all(isinstance(n, Integral) and -1 <= int(n) < 2**63 for n in sizes):
        raise InputError(
            f"input {name!r} needs a list of sizes, -1 for a dynamic one, got {asked!r}"
        )
    if declared is not None and len(sizes) != len(declared):
        raise InputError(
            f"input {name!r} has rank {len(declared)}, as {list(declared)}, got {sizes}"
        )
    return [int(n) for n in sizes]
