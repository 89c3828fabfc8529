"""Validates users' inputs, and converts them to the arrays that engines take."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oarlock.core.types import Array, DType
from oarlock.errors import InputError, OarlockError, OperandError
from oarlock.frontends.common.boundary import Lod
from oarlock.model.tensors import LoDTensor, TensorInfo, as_array, as_offsets


def prepare(
    infos: Sequence[TensorInfo], inputs: Mapping[str, Any]
) -> tuple[list[Array], list[Lod]]:
    """The inputs in the model's order, and the checked offsets of each.

    The arrays are aligned, native-endian and C-contiguous, of the declared dtype and rank.
    """
    if not isinstance(inputs, (dict, Mapping)) or len(inputs) != len(infos):
        raise _wrong_names(infos, inputs)
    arrays: list[Array] = []
    lods: list[Lod] = []
    for info in infos:
        if info.name not in inputs:
            raise _wrong_names(infos, inputs)
        given = inputs[info.name]
        array = given if _is_ready(info, given) else _conform(info, given)
        arrays.append(array)
        lods.append(_offsets(info, given, array) if isinstance(given, LoDTensor) else ())
    return arrays, lods


def check_fixed_sizes(infos: Sequence[TensorInfo], arrays: Sequence[Array]) -> None:
    for info, array in zip(infos, arrays):
        if info.dims is not None and not _fits(info.dims, array.shape):
            raise InputError(
                f"input {info.name!r} has shape {list(array.shape)}, but the model is fixed to "
                f"{list(info.dims)}.{_cure(info.dims, array.shape)}"
            )


def explained(
    error: OperandError, infos: Sequence[TensorInfo], arrays: Sequence[Array]
) -> OarlockError:
    """An op's error, extended with the input shapes that most likely caused it."""
    advice = []
    for info, array in zip(infos, arrays):
        if info.dims is not None and not _fits(info.dims, array.shape):
            advice.append(
                f"Input {info.name!r} has shape {list(array.shape)}, but the model declares "
                f"{list(info.dims)}.{_cure(info.dims, array.shape)}"
            )
        elif not array.size:
            advice.append(f"Input {info.name!r} is empty, with shape {list(array.shape)}.")
    if advice:
        return InputError(" ".join([f"{error}.", *advice]))
    shapes = ", ".join(f"{info.name!r} {list(array.shape)}" for info, array in zip(infos, arrays))
    return OperandError(f"{error} (inputs: {shapes or 'none'})")


def _wrong_names(infos: Sequence[TensorInfo], inputs: Any) -> InputError:
    names = [info.name for info in infos]
    if not isinstance(inputs, Mapping):
        example = ", ".join(f"{name!r}: array" for name in names)
        return InputError(f"expected inputs by name, as {{{example}}}, got {type(inputs).__name__}")
    faults = [f"input {name!r} is missing" for name in names if name not in inputs]
    faults += [f"there is no input {name!r}" for name in inputs if name not in names]
    return InputError(f"{', and '.join(faults)}; the model's inputs are {names}")


def _is_ready(info: TensorInfo, given: Any) -> bool:
    return (
        type(given) is np.ndarray
        and given.dtype == info.dtype
        and (info.dims is None or given.ndim == len(info.dims))
        and (flags := given.flags).c_contiguous
        and flags.aligned
    )


def _conform(info: TensorInfo, given: Any) -> Array:
    array = as_array(given, f"input {info.name!r}")
    if array.dtype.kind not in "biufc":
        found = f"an array of {array.dtype}" if array.ndim else type(given).__name__
        raise InputError(f"input {info.name!r} takes {info.dtype} numbers, but got {found}")
    if info.dims is not None and array.ndim != len(info.dims):
        # Before Paddle had rank 0 it wrote a scalar as [1], and programs still mix the two.
        if {array.shape, info.dims} != {(), (1,)}:
            raise InputError(
                f"input {info.name!r} takes rank {len(info.dims)}, as {list(info.dims)}, but got "
                f"rank {array.ndim}, as {list(array.shape)}.{_cure(info.dims, array.shape)}"
            )
        array = array.reshape(info.dims)
    if array.dtype != info.dtype:
        array = _convert(array, info.dtype, info.name)
    return np.require(array, requirements=["C", "A"])


def _convert(array: Array, dtype: DType, name: str) -> Array:
    """The array as `dtype`. Floats may be rounded; no other value may change."""
    if array.dtype.kind == "c" and dtype.kind != "c":
        raise InputError(f"input {name!r} takes {dtype}, but got {array.dtype}")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype, order="C")
        if np.can_cast(array.dtype, dtype) and (array.dtype.kind not in "iu" or array.itemsize < 8):
            return converted
        if array.dtype.kind in "fc" and dtype.kind in "fc":
            changed = np.isinf(converted)
            if changed.any():
                changed = changed & np.isfinite(array)
        else:
            # Comparing directly misses a rounded integer; going back misses a wrapped sign.
            changed = (converted != array) | (converted.real.astype(array.dtype) != array)
    if changed.any():
        raise InputError(
            f"input {name!r} takes {dtype}, but got {array.dtype.name} with the value "
            f"{array[changed].flat[0]}, which {dtype} cannot hold"
        )
    return converted


def _offsets(info: TensorInfo, given: LoDTensor, array: Array) -> list[Array]:
    subject = f"input {info.name!r}"
    levels = as_offsets(given.lod, subject)
    if levels and not array.ndim:
        raise InputError(f"{subject} is ragged, so it needs an axis of rows, but got a scalar")
    for depth, level in enumerate(levels):
        is_last = depth == len(levels) - 1
        end = len(array) if is_last else len(levels[depth + 1]) - 1
        if not len(level) or level[0] != 0:
            fault = "start at 0 (they are positions, not lengths)"
        elif (level[1:] < level[:-1]).any():
            fault = "never decrease"
        elif level[-1] != end:
            fault = f"end at {end}, the number of {'rows' if is_last else 'inner sequences'}"
        else:
            continue
        shown = np.array2string(level, separator=", ", threshold=12)
        raise InputError(f"{subject}: the offsets of level {depth} must {fault}, but are {shown}")
    return levels


def _fits(dims: Sequence[int], shape: Sequence[int]) -> bool:
    return len(dims) == len(shape) and all(d < 0 or d == n for d, n in zip(dims, shape))


def _cure(dims: tuple[int, ...], shape: tuple[int, ...]) -> str:
    if len(shape) == len(dims) - 1 and _fits(dims[1:], shape):
        return " Add the batch axis: array[None]."
    if dims[-1:] == (1,) and _fits(dims[:-1], shape):
        return " Add the last axis: array[..., None]."
    if len(dims) != 4 or len(shape) not in (3, 4):
        return ""
    batched = "array" if len(shape) == 4 else "array[None]"
    if shape[-1] == dims[1] != shape[-3]:
        return f" It looks channels-last; pass {batched}.transpose(0, 3, 1, 2)."
    if shape[-3] == dims[3] != shape[-1] and dims[3] <= 4:
        return f" It looks channels-first; pass {batched}.transpose(0, 2, 3, 1)."
    if len(shape) == 4 and 0 < dims[1] <= 4 and shape[1] != dims[1]:
        return f" The model takes {dims[1]} channels, not {shape[1]}."
    return ""
