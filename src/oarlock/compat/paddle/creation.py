"""Paddle's functions that make a tensor, on NumPy arrays. See `maths.py`."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.compat.paddle.dtypes import BY_NAME, FLOAT32, INT64, as_dtype
from oarlock.compat.paddle.maths import Function, integers
from oarlock.core.types import Array

# The numbers have Paddle's distributions, but are not those that Paddle draws.
_random = np.random.RandomState()


def seed(seed: int) -> None:
    _random.seed(int(seed) % 2**32)


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    usual = BY_NAME["bool"] if isinstance(fill_value, bool) else FLOAT32
    return np.full(integers(shape), np.asarray(fill_value).item()).astype(as_dtype(dtype, usual))


def full_like(x: Array, fill_value: Any, dtype: Any = None) -> Array:
    return full(x.shape, fill_value, as_dtype(dtype, x.dtype))


def arange(start: Any = 0, end: Any = None, step: Any = 1, dtype: Any = None) -> Array:
    bounds = (0, start, step) if end is None else (start, end, step)
    numbers = [np.asarray(bound).item() for bound in bounds]
    usual = FLOAT32 if any(isinstance(number, float) for number in numbers) else INT64
    return np.arange(*numbers).astype(as_dtype(dtype, usual))


def linspace(start: float, stop: float, num: int, dtype: Any = None) -> Array:
    first, last = np.asarray(start).item(), np.asarray(stop).item()
    return np.linspace(first, last, int(num)).astype(as_dtype(dtype))


def randn(shape: Any, dtype: Any = None) -> Array:
    return _random.standard_normal(integers(shape)).astype(as_dtype(dtype))


def uniform(shape: Any, dtype: Any = None, min: float = -1.0, max: float = 1.0) -> Array:
    return _random.uniform(min, max, integers(shape)).astype(as_dtype(dtype))


def randint(low: int = 0, high: int | None = None, shape: Any = (1,), dtype: Any = None) -> Array:
    return _random.randint(low, high, integers(shape)).astype(as_dtype(dtype, INT64))


CREATION: dict[str, Function] = {
    **{f.__name__: f for f in (full, full_like, arange, linspace, randn, uniform, randint)},
    "zeros": lambda shape, dtype=None: full(shape, 0, dtype),
    "ones": lambda shape, dtype=None: full(shape, 1, dtype),
    "zeros_like": lambda x, dtype=None: full_like(x, 0, dtype),
    "ones_like": lambda x, dtype=None: full_like(x, 1, dtype),
    "rand": lambda shape, dtype=None: uniform(shape, dtype, 0, 1),
    "shape": lambda input: np.array(input.shape, INT64),
}
