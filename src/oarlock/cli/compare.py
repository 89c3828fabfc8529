"""`oarlock compare`."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from oarlock.analysis.compare.layers import Comparison, compare
from oarlock.analysis.compare.page import render_page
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
    parse_figures,
    parse_precision,
    parse_shapes,
    parse_size,
    settle_precision,
)
from oarlock.cli._terminal import complain, say, say_table
from oarlock.errors import InputError
from oarlock.model import Model, load
from oarlock.pipeline.choices import Choices
from oarlock.pipeline.paths import writing
from oarlock.pipeline.plan import plan_stages, read_inputs
from oarlock.pipeline.sources import find_samples


def command(
    model: ModelPath,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[INPUT]...",
            help="Pictures, .npy or .npz files, folders, globs, or NAME=FILE. Default: made up.",
        ),
    ] = None,
    engine: EngineName = "native",
    tolerance: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="ERROR",
            help="The default is 0.001, 0.05 for bfloat16, or 0.25 for zynqmp.",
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
) -> None:
    """Compare an engine with the reference engine, layer by layer."""
    if inputs and shape:
        raise InputError("--shape is for made-up inputs; give it or INPUT, not both")
    if tolerance is not None and not math.isfinite(tolerance):
        raise InputError(f"--tolerance takes a finite number, got {tolerance}")
    precision = parse_precision(precision, engine)
    choices = Choices(
        parse_size(size), parse_figures("--mean", mean), parse_figures("--std", std), bgr, raw=True
    )
    if not inputs and choices != Choices(raw=True):
        raise InputError("--size, --mean, --std and --bgr are for pictures, but none is given")
    loaded = load(model, params)
    if inputs:
        samples = _read_samples(loaded, inputs, choices, page)
    else:
        names = [info.name for info in loaded.inputs]
        samples = iter([made_up_inputs(loaded, parse_shapes(shape, names))])
        complain("the inputs are made up; real ones may give other ranges and errors", "note")
    comparison = compare(loaded, samples, engine, threads, tolerance, settle_precision(precision))
    if page is not None:
        with writing(page):
            page.write_text(render_page(comparison, Path(model).resolve().name), "utf-8")
    if as_json:
        wrong = comparison.first_wrong
        print(json.dumps({"first_wrong": wrong and wrong.name, **asdict(comparison)}, indent=2))
    else:
        _print(comparison)


def _read_samples(
    model: Model, arguments: Sequence[str], choices: Choices, page: Path | None
) -> Iterator[dict[str, Any]]:
    names = [info.name for info in model.inputs]
    samples = find_samples(arguments, names, [page] if page else [])
    (stage,) = plan_stages(model, None, choices, any(sample.is_picture for sample in samples))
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
