"""Values for the paths through a branch or loop that produce none."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.lists import EmptyList
from oarlock.core.types import TensorType


def placeholder(g: Builder, like: TensorType) -> Value:
    """The smallest value of this type: an empty list, or zeros, which as a flag mean False."""
    if like.is_list:
        return g.emit(EmptyList(like.dtype, like.dims))
    return g.full([n or 0 for n in like.dims or ()], 0, like.dtype)
