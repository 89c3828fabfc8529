"""The shapes that a library's inputs may have."""

from __future__ import annotations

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
            subject, ends = (
                f"on axis {axis}, input {each.name!r} takes",
                range(sizes[0], sizes[-1] + 1),
            )
            if sizes[:_DENSE_START] != list(ends[:_DENSE_START]):
                rules.append(f"{subject} {_pattern(sizes)}")
            elif ends != allowed:
                rules.append(f"{subject} only {show_sizes(ends)}")
    return rules


def _pattern(sizes: Sequence[int]) -> str:
    start = set(sizes[:_DENSE_START])
    for step in (2**power for power in range(1, 9)):
        multiples = set(range(sizes[0] + -sizes[0] % step, max(start) + 1, step))
        if multiples and multiples <= start:
            return f"multiples of {step}" + ", and only some other sizes" * (multiples != start)
    return f"only some sizes, such as {', '.join(map(str, sizes[:8]))}"
