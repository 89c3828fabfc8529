"""Measure an engine against the tensors that another runtime gave."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from oarlock.analysis.compare.layers import CompareSettings, Comparison, LayerDifference
from oarlock.core.types import Array
from oarlock.errors import InputError
from oarlock.frontends.common.boundary import offsets_name
from oarlock.model import Model
from oarlock.model.model import program_of
from oarlock.model.names import check_names, named_tensors, op_results


def by_name(model: Model, arrays: Mapping[str, Any]) -> dict[str, Array]:
    """Checks a file's arrays. Those that NumPy numbered are the outputs, in order."""
    program = program_of(model)
    known = named_tensors(program)
    numbered = {f"arr_{index}": info.name for index, info in enumerate(model.outputs)}
    saved: dict[str, Array] = {}
    for key, array in arrays.items():
        name = key if key in known else numbered.get(key, key)
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "biufc":
            raise InputError(f"{key!r} is not an array of numbers")
        if name in saved:
            raise InputError(f"it holds {name!r} twice, by name and by number")
        if name not in known and re.fullmatch(r"arr_\d+", name):
            raise InputError(
                f"it holds {name}, but the model's outputs end at {list(numbered)[-1]}"
            )
        saved[name] = array
    check_names(program, (tensor_of(key, saved) for key in saved if key not in known))
    return saved


def tensor_of(key: str, saved: Container[str]) -> str:
    """`NAME.lod` holds the offsets of the tensor NAME."""
    name = re.sub(r"\.lod\d*$", "", key)
    return name if name in saved else key


def compare_with_saved(
    model: Model, inputs: Mapping[str, Any], saved: Mapping[str, Array], settings: CompareSettings
) -> Comparison:
    program = program_of(model)
    writers = {info.name: "input" for info in model.inputs}
    for op_type, names in op_results(program):
        for name in names:
            writers.pop(name, None)  # A name that is reused holds what was written last.
            writers[name] = op_type
    outputs = {info.name: "output" for info in model.outputs if info.name in saved}
    inner = {name: op for name, op in writers.items() if name in saved and name not in outputs}

    def measured(runner: Model, ops: Mapping[str, str]) -> list[LayerDifference]:
        dropped = {info.name for info in model.inputs} - {info.name for info in runner.inputs}
        results = _run(runner, {n: x for n, x in inputs.items() if n not in dropped}, settings)
        keys = [(key, op) for name, op in ops.items() for key in _keys_of(name, saved)]
        return [_layer(key, op, settings.engine, results.get(key), saved[key]) for key, op in keys]

    return Comparison(
        settings.engine,
        settings.precision,
        samples=1,
        tolerance=settings.tolerance_or_usual(),
        layers=measured(Model(program, list(inner)), inner) if inner else [],
        outputs=measured(model, outputs) if outputs else [],
        against="the saved values",
    )


def _keys_of(name: str, saved: Mapping[str, Array]) -> list[str]:
    return [name, *(key for key in saved if key != name and tensor_of(key, saved) == name)]


def _run(model: Model, inputs: Mapping[str, Any], settings: CompareSettings) -> dict[str, Array]:
    """The outputs and their offsets, under the names that a file has for them."""
    predictor = model.compile(settings.engine, settings.threads, precision=settings.precision)
    results = {}
    for info, result in zip(model.outputs, predictor.run(inputs)):
        results[info.name], lod = np.asarray(result), getattr(result, "lod", ())
        for level, offsets in enumerate(lod):
            results[offsets_name(info.name, level, len(lod))] = np.asarray(offsets)
    return results


def _layer(
    name: str, op_type: str, place: str, got: Array | None, expected: Array
) -> LayerDifference:
    layer = LayerDifference(name, [op_type], place)
    if got is None:
        layer.shape, layer.error, layer.fault = expected.shape, None, "no such offsets"
        return layer
    # Runtimes differ in the widths that they give, and in whether a scalar has an axis.
    if (got.dtype.kind == "f") == (expected.dtype.kind == "f"):
        common = np.result_type(got, expected)
        got, expected = got.astype(common, copy=False), expected.astype(common, copy=False)
    if {got.shape, expected.shape} == {(), (1,)}:
        got = got.reshape(expected.shape)
    layer.measure(got, expected)
    return layer
