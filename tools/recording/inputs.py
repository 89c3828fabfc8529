"""Describes a case's inputs.

    f32(2, 3)                   declared [2, 3], drawn from -2 to 2
    f32((1, 4), 3, low=0)       declared [-1, 3]; two samples, of 1 and of 4 rows
    i64(5, high=10)             whole numbers from 0 to 9
    f32(ROWS, 4, lod=[[[2, 1]], [[3, 1, 1]]])    for each sample, the lengths at each level
    given([1, 2], [3, 0, 1], dtype="int64")      exact samples; dims that differ are dynamic
    weight(f32(3, 3))           a parameter of the model instead of an input

A case has as many samples as its most varied input; the other inputs start their samples again.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Callable

import numpy as np

from recording.archive import Tensor

ROWS = "rows"  # as a dim: however many rows the LoD describes


@dataclass(frozen=True)
class Input:
    dtype: str
    dims: list[int]
    samples: int
    draw: Callable[[np.random.RandomState, int], np.ndarray]
    lengths: list | None = None
    is_weight: bool = False

    @property
    def lod_level(self) -> int:
        return len(self.lengths[0]) if self.lengths else 0

    def sample(self, random: np.random.RandomState, index: int) -> Tensor:
        levels = _pick(self.lengths, index) if self.lengths else []
        offsets = [np.cumsum([0, *lengths]).tolist() for lengths in levels]
        return Tensor(np.array(self.draw(random, index), self.dtype), offsets)


def drawn(dtype: str, *dims, low=None, high=None, lod=None) -> Input:
    """Uniform values from `low` up to, but not including, `high`."""
    kind = np.dtype(dtype).kind
    default_low, default_high = {"f": (-2, 2), "c": (-2, 2), "b": (0, 2)}.get(kind, (0, 5))
    low, high = default_low if low is None else low, default_high if high is None else high
    if lod:
        dims = [tuple(sum(levels[-1]) for levels in lod) if d == ROWS else d for d in dims]

    def draw(random, index):
        shape = [_pick(d, index) if isinstance(d, tuple) else d for d in dims]
        if kind == "f":
            # Short mantissas halve the archives, and leave ties rare.
            return np.array(random.uniform(low, high, shape), np.float16)
        if kind == "c":
            return random.uniform(low, high, shape) + 1j * random.uniform(low, high, shape)
        return random.randint(low, high, shape)

    samples = max([len(lod or "1")] + [len(d) for d in dims if isinstance(d, tuple)])
    return Input(dtype, [-1 if isinstance(d, tuple) else d for d in dims], samples, draw, lod)


def given(*samples, dtype="float32", dims=None, lod=None) -> Input:
    arrays = [np.array(sample, dtype) for sample in samples]
    if dims is None:
        dims = [s[0] if len(set(s)) == 1 else -1 for s in zip(*(a.shape for a in arrays))]
        if lod:
            dims[0] = -1
    count = max(len(arrays), len(lod or []))
    return Input(dtype, list(dims), count, lambda _, index: _pick(arrays, index), lod)


def weight(values: Input) -> Input:
    return replace(values, is_weight=True)


def _pick(choices, index):
    return choices[index % len(choices)]


f16, f32, f64 = (partial(drawn, f"float{bits}") for bits in (16, 32, 64))
i8, i16, i32, i64 = (partial(drawn, f"int{bits}") for bits in (8, 16, 32, 64))
u8, boolean, c64 = (partial(drawn, dtype) for dtype in ("uint8", "bool", "complex64"))
