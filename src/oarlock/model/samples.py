"""The input on which a written file is verified: the user's, or a random one."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from oarlock import limits
from oarlock.core.interpreter import Interpreter
from oarlock.core.types import Array, DType, Shape
from oarlock.errors import InputError, LimitError, OperandError
from oarlock.formats.read import AnyProgram
from oarlock.frontends.common.boundary import Lod, Lowered
from oarlock.model.inputs import prepare
from oarlock.model.tensors import TensorInfo

_DYNAMIC_SIZES = (64, 224, 128, 8, 320, 3, 1)
_LARGE_INPUT = 100_000  # elements; from here a second sample is not worth its time
_GENERATED_SECONDS = 60  # A loop may never end on random input.
_DRAWN_BYTES = 8  # NumPy draws each random number at this width.


def given_sample(
    program: AnyProgram, lowered: Lowered, shapes: Mapping[str, Shape], inputs: Mapping[str, Any]
) -> list[Array]:
    infos = [
        TensorInfo(port.name, x.dtype, tuple(-1 if n is None else n for n in shapes[port.name]), 0)
        for port, x in zip(program.inputs, lowered.graph.inputs)
    ]
    arrays, lods = prepare(infos, inputs)
    for info, array in zip(infos, arrays):
        if any(size not in (-1, n) for size, n in zip(info.dims or (), array.shape)):
            raise InputError(
                f"input {info.name!r} has shape {list(array.shape)}, but is converted for "
                f"{list(info.dims or ())}"
            )
    return lowered.feed(arrays, lods)


def generated_sample(
    program: AnyProgram, lowered: Lowered, shapes: Mapping[str, Shape], reference: Interpreter
) -> tuple[list[Array], list[Array]] | str:
    """The first random input that the model accepts, with its outputs; or why there is none."""
    deadline = time.monotonic() + _GENERATED_SECONDS
    random = np.random.default_rng(0)
    fixed = sum(math.prod(n or 1 for n in dims) for dims in shapes.values())
    reasons = []
    for batch, dynamic in product((2, 1) if fixed < _LARGE_INPUT else (1, 2), _DYNAMIC_SIZES):
        try:
            fed = _candidate(program, lowered, shapes, random, batch, dynamic)
            return fed, reference.run(fed, deadline=deadline)
        except OperandError as error:
            reasons.append(f"the model refused generated input ({error})")
        except MemoryError:
            reasons.append("the reference engine ran out of memory on generated input")
        except LimitError as error:
            if time.monotonic() > deadline:
                return (
                    "the reference engine needed more than the "
                    f"{_GENERATED_SECONDS:g} s that it is given for generated input"
                )
            reasons.append(f"generated input went past one of Oarlock's limits ({error})")
    return reasons[0]


def _candidate(
    program: AnyProgram,
    lowered: Lowered,
    shapes: Mapping[str, Shape],
    random: np.random.Generator,
    batch: int,
    dynamic: int,
) -> list[Array]:
    arrays: list[Array] = []
    lods: list[Lod] = []
    for port, x in zip(program.inputs, lowered.graph.inputs):
        depth = port.variable.lod_level or 0
        dims = [dynamic if size is None else size for size in shapes[port.name]]
        if dims and shapes[port.name][0] is None:
            dims[0] = 5 if depth else batch
        limits.check_tensor(math.prod(dims) * _DRAWN_BYTES, f"input {port.name!r}")
        arrays.append(_random_array(random, x.dtype, dims))
        lods.append([[0, 1, 2]] * (depth - 1) + [[0, dims[0] // 2, dims[0]]] if depth else [])
    return lowered.feed(arrays, lods)


def _random_array(random: np.random.Generator, dtype: DType, dims: Sequence[int]) -> Array:
    """Integers are 0 or 1, which are valid ids. A tiny tensor may hold sizes, so is positive."""
    is_few = math.prod(dims) <= 4
    if dtype.kind == "f":
        return np.asarray(random.uniform(0.5 if is_few else -1, 1, dims), dtype)
    return np.asarray(random.integers(int(is_few), 2, dims), dtype)
