"""`oarlock compare`."""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from oarlock.analysis.compare.layers import CompareSettings, Comparison, compare
from oarlock.analysis.compare.page import render_page
from oarlock.analysis.compare.saved import by_name, compare_with_saved, tensor_of
from oarlock.analysis.compare.table import ALIGNMENT, HEADINGS, cells
from oarlock.analysis.timing import made_up_inputs
from oarlock.cli._options import (
    AsJson,
    Bgr,
    EngineName,
    Mean,
    ModelPath,
    Params,
    Precision,
    Shapes,
    Size,
    Std,
    Threads,
    parse_precision,
    parse_shapes,
    preprocessing_options,
    settle_precision,
)
from oarlock.cli._terminal import complain, say, say_table
from oarlock.errors import InputError
from oarlock.model import Model, load
from oarlock.model.model import program_of
from oarlock.model.write_guard import WriteGuard
from oarlock.pipeline.inputs.paths import writing
from oarlock.pipeline.inputs.sources import Sample, Samples, find_samples, read_arrays
from oarlock.pipeline.options import PipelineOptions
from oarlock.pipeline.runners.plan import plan_stage, read_inputs


def command(
    model: ModelPath,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[INPUT]...",
            help="Images, .npy or .npz files, folders, globs, or NAME=FILE. Default: made up.",
        ),
    ] = None,
    engine: EngineName = "native",
    tolerance: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="ERROR",
            help="The default is 0.001, 0.05 for bfloat16, or 0.25 for int8 and zynqmp.",
        ),
    ] = None,
    as_json: AsJson = False,
    page: Annotated[
        Path | None, typer.Option("--html", metavar="FILE", help="Also write a page with plots.")
    ] = None,
    shape: Shapes = None,
    size: Size = None,
    mean: Mean = None,
    std: Std = None,
    bgr: Bgr = None,
    params: Params = None,
    threads: Threads = None,
    precision: Precision = "float32",
    expected: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Compare with the tensors in this .npz file, saved from another runtime.",
        ),
    ] = None,
) -> None:
    """Compare an engine with the reference engine or with saved values, layer by layer."""
    if expected is not None and shape:
        raise InputError("--shape is for made-up inputs, but --expected needs the real ones")
    if inputs and shape:
        raise InputError("--shape is for made-up inputs; give it or INPUT, not both")
    if tolerance is not None and not math.isfinite(tolerance):
        raise InputError(f"--tolerance takes a finite number, got {tolerance}")
    precision = parse_precision(precision, engine)
    options = preprocessing_options(size, mean, std, bgr)
    if not inputs and options.given("preprocessing"):
        raise InputError("--size, --mean, --std and --bgr are for images, but none is given")
    loaded = load(model, params)
    settings = CompareSettings(engine, threads, tolerance, settle_precision(precision))
    names = [info.name for info in loaded.inputs]
    found = find_samples(inputs, names) if inputs else Samples([])
    if page is not None:
        WriteGuard([program_of(loaded)], [*found.paths, expected]).check(page)
    samples = _read_samples(loaded, found, options) if inputs else None
    if expected is not None:
        comparison = _compare_with_file(loaded, expected, samples, settings)
    else:
        comparison = compare(loaded, samples or [_made_up(loaded, shape)], settings)
    if page is not None:
        with writing(page):
            page.write_text(render_page(comparison, Path(model).resolve().name), "utf-8")
    if as_json:
        wrong = comparison.first_wrong
        print(json.dumps({"first_wrong": wrong and wrong.name, **asdict(comparison)}, indent=2))
    else:
        _print(comparison)
    if expected is not None and comparison.first_wrong:
        raise typer.Exit(1)


def _made_up(model: Model, shape: list[str] | None) -> dict[str, Any]:
    inputs = made_up_inputs(model, parse_shapes(shape, [info.name for info in model.inputs]))
    complain("the inputs are made up; real ones may give other ranges and errors", "note")
    return inputs


def _compare_with_file(
    model: Model, path: str, samples: Iterator[dict[str, Any]] | None, settings: CompareSettings
) -> Comparison:
    file, names = Sample((path,)), [info.name for info in model.inputs]
    try:
        contents = file.read()
        saved = by_name(model, read_arrays(file, contents, ["arr_0"]))
    except InputError as error:
        raise InputError(f"--expected {file.label}: {error}") from None
    if samples is not None:
        inputs, *others = islice(samples, 2)
        if others:
            raise InputError("--expected holds the results of one run, so give one INPUT")
    elif lacking := [name for name in names if name not in saved]:
        raise InputError(
            f"{file.label} lacks the input {lacking[0]!r}: save it there, or give INPUT"
        )
    else:
        arrays = read_arrays(file, contents, names)
        inputs = {name: arrays[name] for name in names}
        saved = {key: array for key, array in saved.items() if tensor_of(key, saved) not in names}
    if not saved:
        raise InputError(f"{file.label} holds no output or inner tensor to compare with")
    if unchecked := [info.name for info in model.outputs if info.name not in saved]:
        complain(f"not in the file, so not checked: {', '.join(unchecked)}", "note")
    return compare_with_saved(model, inputs, saved, settings)


def _read_samples(
    model: Model, samples: Samples, options: PipelineOptions
) -> Iterator[dict[str, Any]]:
    stage = plan_stage(model, options, any(sample.is_image for sample in samples))
    for sample in samples:
        try:
            yield read_inputs(stage, sample)
        except InputError as error:
            raise InputError(f"{sample.label}: {error}") from None


def _print(comparison: Comparison) -> None:
    layers = (*comparison.layers, *comparison.outputs)
    say_table([HEADINGS, *(cells(layer, comparison.tolerance) for layer in layers)], ALIGNMENT)
    say()
    for warning, (first, *others) in comparison.warnings().items():
        say(f"{first}{f' and {len(others)} more' if others else ''}: {warning}")
    for line in comparison.verdict():
        say(line)
