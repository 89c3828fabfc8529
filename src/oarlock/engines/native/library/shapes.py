"""The shapes that a library's inputs may have."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from oarlock.core.types import DType

_DENSE_START = 256  # A long range is tried at every size only at its start.


class InputRanges(NamedTuple):
    name: str
    dtype: DType
    sizes: Sequence[range]  # for each axis


def show_sizes(sizes: range) -> str:
    """As a user types it, such as 16..3200."""
    return str(sizes[0]) if len(sizes) == 1 else f"{sizes[0]}..{sizes[-1]}"


def rules_of(inputs: Sequence[InputRanges], taken: Sequence[Sequence[Sequence[int]]]) -> list[str]:
    """What the model asks of each axis beyond its range, from the sizes that it took."""
    rules = []
    for each, axes in zip(inputs, taken):
        for axis, (allowed, sizes) in enumerate(zip(each.sizes, axes)):
            subject, step = f"on axis {axis}, input {each.name!r} takes", math.gcd(*sizes)
            ends = range(sizes[0], sizes[-1] + 1)
            is_dense = sizes[:_DENSE_START] == list(ends[:_DENSE_START])
            if step > 1 and not is_dense:
                rules.append(f"{subject} multiples of {step}")
            elif not is_dense:
                rules.append(f"{subject} only some sizes: {', '.join(map(str, sizes[:12]))}, ...")
            elif ends != allowed:
                rules.append(f"{subject} only {show_sizes(ends)}")
    return rules
