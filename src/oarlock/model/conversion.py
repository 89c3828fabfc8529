"""A Program's way to ONNX."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from oarlock.core.types import Shape
from oarlock.errors import InputError
from oarlock.export.convert import DEFAULT_OPSET, Exported, export_graph
from oarlock.formats.program import Program
from oarlock.lower.driver import lower


def convert(
    program: Program,
    opset: int | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    *,
    strict_opset: bool = False,
) -> Exported:
    lowered = lower(program, fixed_shapes(program, input_shapes or {}))
    return export_graph(
        lowered.graph,
        lowered.output_names,
        DEFAULT_OPSET if opset is None else opset,
        strict_opset=strict_opset,
        declared_dims=[port.variable.dims for port in program.outputs],
    )


def fixed_shapes(program: Program, asked: Mapping[str, Sequence[int]]) -> dict[str, Shape]:
    """Each input's dims in the export: those asked for, or else those declared."""
    declared = {port.name: port.variable.dims for port in program.inputs}
    for name in asked:
        if name not in declared:
            raise InputError(f"there is no input {name!r}; the model's inputs are {list(declared)}")
    shapes = {}
    for name, dims in declared.items():
        chosen = _checked(name, asked[name], dims) if name in asked else dims
        if chosen is None:
            raise InputError(
                f"input {name!r} has no declared rank, which ONNX needs: give its shape"
            )
        shapes[name] = tuple(None if size < 0 else size for size in chosen)
    return shapes


def _checked(name: str, asked: Any, declared: Sequence[int] | None) -> list[int]:
    listed = hasattr(asked, "__len__")
    sizes: list[Any] = [-1 if n is None else n for n in asked] if listed else []
    if not listed or not all(isinstance(n, Integral) and -1 <= int(n) < 2**63 for n in sizes):
        raise InputError(f"input {name!r} needs a list of sizes, -1 for a free one, got {asked!r}")
    if declared is not None and len(sizes) != len(declared):
        raise InputError(
            f"input {name!r} has rank {len(declared)}, as {list(declared)}, got {sizes}"
        )
    return [int(n) for n in sizes]
