"""What a segment's plans depend on: its inputs' sizes, and the contents of some."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from oarlock.core.types import INT32, INT64, Array

_MAX_TRACED_NUMBERS = 1025


class InputForm(NamedTuple):
    """What a template takes for granted about an input. The rest are sizes that a trace reads."""

    rank: int
    is_strided: bool = False  # if not, it is row-major and its strides follow from its shape
    shape: tuple[int, ...] | None = None  # of a known input
    contents: bytes | None = None  # of a known input whose elements cannot be traced as sizes


class SegmentPorts(NamedTuple):
    """All that a run needs to know of a segment, if a template serves its sizes."""

    number: int
    name: str  # of its first op
    is_known: tuple[bool, ...]  # for each input, whether plans depend on its contents
    is_in_loop: bool

    def sizes_of(self, arrays: Sequence[Array]) -> tuple[list[int], tuple[InputForm, ...]]:
        """The sizes that a trace takes as inputs, and the preconditions for reusing it."""
        sizes: list[int] = []
        forms = []
        for array, is_known in zip(arrays, self.is_known):
            if not is_known:
                forms.append(InputForm(array.ndim, not array.flags.c_contiguous))
                sizes += array.shape + (array.strides if forms[-1].is_strided else ())
            elif is_traceable(array):
                forms.append(InputForm(array.ndim, shape=array.shape))
                sizes += array.ravel().tolist()
            else:
                forms.append(InputForm(array.ndim, shape=array.shape, contents=array.tobytes()))
        return sizes, tuple(forms)


def is_traceable(array: Array) -> bool:
    """Whether a trace can treat the elements as sizes. Its arithmetic does not wrap around."""
    is_small = array.dtype in (INT32, INT64) and array.size <= _MAX_TRACED_NUMBERS
    return is_small and all(-(2**31) <= n < 2**31 for n in array.ravel().tolist())
