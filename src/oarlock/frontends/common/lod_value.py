"""A value together with its LoD, the offsets that make it a ragged tensor."""

from __future__ import annotations

from typing import NamedTuple

from oarlock.core.graph import Value


class LodValue(NamedTuple):
    """A value with its LoD: one int64 tensor of offsets for each level, outermost first.

    A level with no elements is one that the tensor lacks in this run. In a tensor array, the value
    and each level are lists.
    """

    value: Value
    lod: tuple[Value, ...] = ()
    origin: str = ""  # the model input whose LoD this shares, even if the file declares none
    written: Value | None = None  # a 0-D bool, if only some paths through the program write it
