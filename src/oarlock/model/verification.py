"""Runs an exported file beside the reference engine."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from oarlock import limits
from oarlock.core.interpreter import Interpreter
from oarlock.core.types import Array, DType, Shape
from oarlock.engines import Options
from oarlock.engines.onnxruntime import Session, import_runtime, newest_loadable_opset
from oarlock.errors import InputError, LimitError, OperandError, UnsupportedError
from oarlock.export.convert import DEFAULT_OPSET
from oarlock.formats import AnyProgram
from oarlock.lower.boundary import Lod, Lowered
from oarlock.lower.programs import lower_program
from oarlock.model.inputs import prepare
from oarlock.model.tensors import TensorInfo

# An error is relative to the output's largest magnitude; for integers, the share that differ.
_TOLERANCE = 1e-3
_HALF_TOLERANCE = 5e-2
# The share by which inputs and weights are moved, to see what rounding alone does to the outputs.
_NUDGE = 1e-5
_HALF_NUDGE = 2e-3
_FREE_SIZES = (64, 224, 128, 8, 320, 3, 1)
_LARGE_INPUT = 100_000  # elements; from here a second sample is not worth its time
_GENERATED_SECONDS = 60  # A loop may never end on made-up input.
_DRAWN_BYTES = 8  # NumPy draws each random number at this width.
_ADVICE = "To verify it, give `oarlock convert` a typical input with --input."


@dataclass(frozen=True)
class Verdict:
    verified: bool
    summary: str


def verify(
    program: AnyProgram,
    draft: bytes | Path,
    opset: int,
    shapes: Mapping[str, Shape],
    inputs: Mapping[str, Any] | None = None,
    fp16: bool = False,
) -> Verdict:
    """Raises an error if the file does not load, does not run or gives other results."""
    if import_runtime() is None:
        return Verdict(False, "not run, because onnxruntime is not installed")
    if opset > DEFAULT_OPSET and opset > (newest := newest_loadable_opset()):
        return Verdict(False, f"not run, because this onnxruntime stops at opset {newest}")
    session, lowered = Session(draft, Options(threads=1)), lower_program(program)
    reference = Interpreter(lowered.graph)
    if inputs is not None:
        fed = _given(program, lowered, shapes, inputs)
        expected = reference.run(fed)
    else:
        found = _generate(program, lowered, shapes, reference)
        if isinstance(found, str):
            return Verdict(False, f"loaded but not run, because {found}. {_ADVICE}")
        fed, expected = found
    source = "generated" if inputs is None else "the given"
    listed = ", ".join(f"{n}={list(x.shape)}" for n, x in zip(lowered.input_names, fed))
    setting = f"on {source} input {listed}".rstrip()
    try:
        results = session.run(fed)
    except OperandError as failure:
        raise UnsupportedError(f"the converted model fails {setting}: {failure}") from None
    if not all(node.op.deterministic for node in lowered.graph.walk()):
        return Verdict(False, f"ran {setting}, but random results cannot be compared")
    errors = list(map(relative_error, results, expected))
    worst, tolerance = max(errors, default=0), _HALF_TOLERANCE if fp16 else _TOLERANCE
    if worst <= tolerance:
        if lack := _nothing_to_compare(lowered.output_names, expected):
            return Verdict(False, f"ran {setting}, but {lack}. {_ADVICE}")
        return Verdict(True, f"largest relative error {worst:.1e} {setting}")
    nudged = _nudged_results(program, fed, _HALF_NUDGE if fp16 else _NUDGE)
    for name, error, *pair in zip(lowered.output_names, errors, nudged, expected):
        if error > tolerance and error > 10 * relative_error(*pair):
            raise UnsupportedError(
                f"the converted model disagrees with the original {setting}: output {name!r} has "
                f"a relative error of {error:.1e}, and {tolerance:g} is allowed"
            )
    return Verdict(
        False,
        f"relative error {worst:.1e} {setting}, but there rounding alone moves the original's "
        "results about as much",
    )


def _nothing_to_compare(names: Sequence[str], outputs: Sequence[Array]) -> str | None:
    """Why a wrong conversion could give these outputs just as well, if it could."""
    for name, output in zip(names, outputs):
        is_float = output.dtype.kind == "f"
        # Some of Paddle's NMS ops tell that they found nothing by the result [[-1]].
        if output.size == 0 or (is_float and output.shape == (1, 1) and output.item() == -1):
            return f"output {name!r} was empty"
        if is_float and not np.isfinite(output).any():
            return f"output {name!r} held no finite number"
    return None if any(output.any() for output in outputs) else "the outputs held only zeros"


def relative_error(got: Array, expected: Array) -> float:
    if got.size == expected.size == 0:
        return 0
    if got.shape != expected.shape or got.dtype != expected.dtype:
        return math.inf
    if expected.dtype.kind != "f":
        return float(np.mean(got != expected))
    finite = np.isfinite(expected)
    if not np.array_equal(got[~finite], expected[~finite], equal_nan=True):
        return math.inf
    gap = float(np.abs(got[finite].astype(np.float64) - expected[finite]).max(initial=0))
    return math.inf if math.isnan(gap) else gap / float(np.abs(expected[finite]).max(initial=1e-3))


def _given(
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


def _generate(
    program: AnyProgram, lowered: Lowered, shapes: Mapping[str, Shape], reference: Interpreter
) -> tuple[list[Array], list[Array]] | str:
    """The first made-up input that the model takes, with the results; or why there is none."""
    deadline = time.monotonic() + _GENERATED_SECONDS
    random = np.random.default_rng(0)
    fixed = sum(math.prod(n or 1 for n in dims) for dims in shapes.values())
    reasons = []
    for batch, free in product((2, 1) if fixed < _LARGE_INPUT else (1, 2), _FREE_SIZES):
        try:
            fed = _candidate(program, lowered, shapes, random, batch, free)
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
    free: int,
) -> list[Array]:
    arrays: list[Array] = []
    lods: list[Lod] = []
    for port, x in zip(program.inputs, lowered.graph.inputs):
        depth = port.variable.lod_level or 0
        dims = [free if size is None else size for size in shapes[port.name]]
        if dims and shapes[port.name][0] is None:
            dims[0] = 5 if depth else batch
        limits.check_tensor(math.prod(dims) * _DRAWN_BYTES, f"input {port.name!r}")
        arrays.append(_made_up(random, x.dtype, dims))
        lods.append([[0, 1, 2]] * (depth - 1) + [[0, dims[0] // 2, dims[0]]] if depth else [])
    return lowered.feed(arrays, lods)


def _made_up(random: np.random.Generator, dtype: DType, dims: Sequence[int]) -> Array:
    """0 and 1 are valid ids. A tensor of few elements may hold sizes or scales, so is positive."""
    is_few = math.prod(dims) <= 4
    if dtype.kind == "f":
        return np.asarray(random.uniform(0.5 if is_few else -1, 1, dims), dtype)
    return np.asarray(random.integers(int(is_few), 2, dims), dtype)


def _nudged_results(program: AnyProgram, fed: Sequence[Array], share: float) -> list[Array]:
    random = np.random.default_rng(1)

    def nudge(array: Array) -> Array:
        if array.dtype.kind != "f":
            return array
        return np.asarray(array * (1 + share * random.uniform(-1, 1, array.shape)), array.dtype)

    weights = {name: nudge(w) if w.ndim > 1 else w for name, w in program.weights.items()}
    graph = lower_program(replace(program, weights=weights)).graph
    return Interpreter(graph).run(list(map(nudge, fed)))
